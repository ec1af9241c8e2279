"""Converts the files that a packet will show, and runs the plan's views, each in a box of its own."""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from governor.agents.protocol import cut_short
from governor.agents.sandbox.box import Box
from governor.agents.sandbox.bubblewrap import Sandbox
from governor.agents.sandbox.process import Exit
from governor.model import limits
from governor.model.errors import FaultError, InputError
from governor.model.frozen import Frozen
from governor.model.plan import Review, View
from governor.packets.diffs import own_paths
from governor.packets.shown_files import (
    PICTURES,
    Chosen,
    applies,
    chosen_files,
    conversion_key,
    image_type,
    view_key,
)
from governor.seal.files import read_regular
from governor.seal.restore import restore
from governor.seal.store import Batch, Objects
from governor.seal.tree import EMPTY, Node, folder, graft, lookup, put_node
from governor.state.attempts import Trial
from governor.trial.converter.images import without_metadata
from governor.trial.sealing import Sealer

_SECONDS = 60
_FILE_BYTES = 64 * limits.MIB
_PARTS = ("text", "copy", "strings", "problem")

Parts = dict[str, bytes]


class Renderer:
    """Views get the variables `env`. `secrets` are taken out of all that is made."""

    def __init__(
        self,
        batch: Batch,
        frozen: Frozen,
        sandbox: Sandbox,
        env: Mapping[str, str],
        secrets: Mapping[str, str],
    ) -> None:
        self._batch, self._secrets, self._own = batch, secrets, own_paths(batch, frozen)
        self._views = (frozen.plan.review or Review()).views
        self._sandbox, self._env = sandbox, dict(env)

    def tree(self, trials: Iterable[Trial]) -> str | None:
        """A folder for each conversion and each view. None where there is nothing to convert."""
        node: Node = {}

        def seal(key: bytes, parts: Parts) -> None:
            sealer = Sealer(self._batch, self._secrets)
            own = {n.encode(): sealer.entry_of(n, len(data), [data]) for n, data in parts.items()}
            if {"text", "strings"} & sealer.redacted.keys():  # Packed, the copy still holds it.
                own.pop(b"copy", None)
            node[key] = folder(put_node(self._batch, own))

        for trial in trials:
            for file in chosen_files(self._batch, trial, self._own)[0]:
                if file.is_converted and (key := conversion_key(file)) not in node:
                    seal(key, convert(self._batch, self._sandbox, file))
                for view in self._views:
                    if applies(view, file) and (key := view_key(trial, file, view)) not in node:
                        seal(key, self._view(trial, file, view))
        return put_node(self._batch, node) if node else None

    def _without_own(self, tree: str) -> str:
        """A folder that only held an arm's files goes with them."""
        tree = graft(self._batch, tree, {path[:-1]: None for path in self._own})
        above = {
            path[:at] for path in self._own for at, byte in enumerate(path) if byte == ord("/")
        }
        for path in sorted(above, reverse=True):
            if (entry := lookup(self._batch, tree, path)) and entry.digest == EMPTY:
                tree = graft(self._batch, tree, {path: None})
        return tree

    def _view(self, trial: Trial, file: Chosen, view: View) -> Parts:
        """It runs in a copy of the workspace that lacks what any arm installs."""
        assert trial.after is not None
        tree = self._without_own(trial.after)
        with _box(self._sandbox) as (box, made):
            try:
                restore(self._batch, tree, box.work)
            except InputError:
                return {"problem": b"The workspace could not be copied."}
            env = {"GOVERNOR_FILE": f"./{file.path}", "GOVERNOR_VIEW": box.seen(made)}
            ended = box.shell(
                view.run, seconds=float(view.seconds), env=self._env | env, network=False
            )
            if why := _fault(ended):
                return {"problem": f"The view failed: {why}.".encode()}
            text = (_read(box.stdout) or b"").replace(os.fsencode(box.seen(box.work)), b".")
            parts, count = {"text": text}, 0
            for path in [] if made.is_symlink() else sorted(made.glob("*"), key=_in_order):
                if count <= PICTURES and (data := _read(path)) and image_type(data):
                    count += 1
                    parts[f"picture-{count}"] = without_metadata(data)
            return parts if count or text.strip() else {"problem": b"The view made nothing."}


@contextmanager
def _box(sandbox: Sandbox) -> Iterator[tuple[Box, Path]]:
    """With the folder for what the command makes."""
    with (
        tempfile.TemporaryDirectory() as above,
        Box(Path(above).resolve() / "box", sandbox, threading.Event(), limits.TEXT_BYTES) as box,
    ):
        (made := box.tools / "made").mkdir()
        yield box, made


def convert(objects: Objects, sandbox: Sandbox, file: Chosen) -> Parts:
    assert file.entry is not None
    if file.entry.size > _FILE_BYTES:
        return {"problem": b"It is too large to convert."}
    with _box(sandbox) as (box, made):
        (box.work / "file").write_bytes(objects.read(file.entry.digest, _FILE_BYTES))
        shutil.copytree(Path(__file__).with_name("converter"), box.tools / "converter")
        if file.media == "pdf":
            shutil.copytree(str(files("pypdf")), box.tools / "pypdf")
        ended = box.launch(
            [sys.executable, "-P", "-m", "converter", file.media, "file", box.seen(made)],
            seconds=_SECONDS,
            env={"PYTHONPATH": box.seen(box.tools)},
            programs=[Path(sys.executable)],
            network=False,
        )
        if ended.cause == "unlaunched":
            raise FaultError(f"the converter of files could not be launched: {ended.why}")
        if why := _fault(ended):
            return {"problem": f"Its conversion failed: {why}.".encode()}
        parts = {name: data for name in _PARTS if (data := _read(made / name)) is not None}
        if (made / "strings").exists() and "strings" not in parts:
            parts.pop("copy", None)  # What cannot be scanned is not offered.
        return parts


def _in_order(path: Path) -> tuple[int, str]:
    return len(path.name), path.name


def _fault(ended: Exit) -> str | None:
    if ended.cause in ("full", "stopped"):
        raise FaultError("the conversion of a file was cut off; repeat the step")
    if ended.cause == "unlaunched":
        return "it could not be launched"
    if cut := cut_short(ended):
        return cut[1]
    return f"exit status {ended.status}" if ended.status else None


def _read(path: Path) -> bytes | None:
    """A link could lead out of the box."""
    with suppress(OSError, ValueError):
        return None if path.is_symlink() else read_regular(path, limits.TEXT_BYTES)
    return None
