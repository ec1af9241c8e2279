"""What a trial changed in its workspace, as a list of artifacts and a unified diff."""

import difflib
import os
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from governor.model.calls import CheckResult
from governor.model.frozen import Frozen
from governor.model.review import Artifact
from governor.seal.store import Objects
from governor.seal.tree import (
    FILE,
    FOLDER,
    KIND_NAMES,
    LINK,
    Entry,
    changes,
    shown,
    walk,
)

CACHES = {b"__pycache__", b".pytest_cache", b".mypy_cache", b".ruff_cache"}

_FILE_BYTES = 256 * 1024
_MATCHED_LINES = 4000  # difflib takes quadratic time or worse
_ARTIFACTS = 500
_INSTALLED = {b"node_modules", b".venv", b"venv", b".git"}


class Changes(NamedTuple):
    """`cut` says that the diff or the list was shortened."""

    diff: str
    artifacts: tuple[Artifact, ...]
    cut: bool


def own_paths(objects: Objects, frozen: Frozen) -> tuple[bytes, ...]:
    """What any arm installs. It is left out of every arm's diff, so that its absence tells nothing.

    An arm's folder merges with the workspace's, so the rest of that folder is still the work.
    """
    paths = set[bytes]()
    for name, arm in frozen.plan.arms.items():
        home = frozen.plan.agent.skills_folder
        paths |= {os.fsencode(f"{home}/{skill.name}") for skill in frozen.skills(name)}
        for dest, source in arm.files.items():
            place, given = os.fsencode(os.path.normpath(dest)), frozen.input("file", source)
            inside = walk(objects, given.digest) if given.tree else ()
            files = {place + b"/" + path for path, entry in inside if entry.kind != FOLDER}
            paths |= files if given.tree else {place}
    return tuple(path + b"/" for path in sorted(paths))


def work(
    objects: Objects, before: str | None, after: str | None, leave_out: tuple[bytes, ...]
) -> Iterator[tuple[bytes, Entry | None, Entry | None]]:
    """Installed packages are listed by their folder alone, so they cannot crowd out the work."""
    for path, was, now in changes(objects, before, after) if before and after else ():
        *above, name = path.split(b"/")
        if (path + b"/").startswith(leave_out) or is_cache(path) or _INSTALLED.intersection(above):
            continue
        if name in _INSTALLED or any(entry.kind != FOLDER for entry in (was, now) if entry):
            yield path, was, now


def changed(
    objects: Objects,
    before: str | None,
    after: str | None,
    leave_out: tuple[bytes, ...],
    limit: int,
) -> Changes:
    """As a packet of format 1 has them."""
    artifacts, diff, cut = list[Artifact](), "", False
    for path, was, now in work(objects, before, after, leave_out):
        kinds = {entry.kind for entry in (was, now) if entry}
        if len(artifacts) == _ARTIFACTS:
            cut = True
            break
        kind = KIND_NAMES[(now or was or Entry(FILE, 0)).kind]
        change = "changed" if was and now else "added" if now else "removed"
        artifacts.append(Artifact(shown(path), change, kind))  # type: ignore[arg-type]
        if len(diff) <= limit and kinds != {FOLDER}:
            diff += "".join(file_diff(objects, shown(path).replace("\n", "\\n"), was, now))
    return Changes(diff[:limit], tuple(artifacts), cut or len(diff) > limit)


def text_of(objects: Objects, entry: Entry | None, limit: int = _FILE_BYTES) -> str | None:
    """None for what cannot be shown as text."""
    if entry is None or entry.kind == FOLDER:
        return ""
    if entry.kind == LINK:
        return f"link to {shown(entry.target)}\n"
    if entry.kind != FILE or entry.size > limit:
        return None
    text = objects.read(entry.digest).decode(errors="replace")
    return None if "\0" in text else text


def file_diff(objects: Objects, path: str, was: Entry | None, now: Entry | None) -> Iterator[str]:
    yield f"--- {f'a/{path}' if was else '/dev/null'}\n+++ {f'b/{path}' if now else '/dev/null'}\n"
    if was and now and was.mode != now.mode:
        yield f"\\ mode {was.mode:o} became {now.mode:o}\n"
    old, new = text_of(objects, was), text_of(objects, now)
    if old is None or new is None:
        yield "\\ not text, or too large to show\n"
        return
    sides = lines_of(old), lines_of(new)
    if min(map(len, sides)) > _MATCHED_LINES:
        yield from _one_hunk(*sides)
    else:
        yield from list(difflib.unified_diff(*sides))[2:]


def lines_of(text: str) -> list[str]:
    *whole, last = text.split("\n")
    ending = [f"{last}\n\\ No newline at end of file\n"] if last else []
    return [line + "\n" for line in whole] + ending


def _shared(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _one_hunk(old: list[str], new: list[str]) -> Iterator[str]:
    """Everything between the first and the last line that differ."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    yield f"@@ -{start + 1},{len(gone)} +{start + 1},{len(come)} @@\n"
    yield from ("-" + line for line in gone)
    yield from ("+" + line for line in come)


def check_notes(result: CheckResult, leave_out: tuple[bytes, ...]) -> list[str]:
    about = {
        "the agent had changed protected files, which were restored": result.tampered,
        "the check edited or removed files that the agent left": result.altered,
    }
    named = {
        what: [path for path in paths if not f"{path}/".encode().startswith(leave_out)]
        for what, paths in about.items()
    }
    return [f"{what}: {', '.join(paths)}" for what, paths in named.items() if paths]


def is_cache(path: bytes) -> bool:
    return not CACHES.isdisjoint(path.split(b"/"))
