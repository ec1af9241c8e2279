"""The one-commit git repository that a trial starts in: built once for each starting tree."""

import os
import shutil
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from governor.model.errors import FaultError
from governor.seal.store import Objects
from governor.seal.tree import EMPTY, FILE, LINK, walk

_CONFIG = """\
[core]
	repositoryformatversion = 0
	filemode = true
	protectNTFS = false
[user]
	name = dev
	email = dev@localhost
[gc]
	auto = 0
"""
# The commit holds the files' own bytes, so a conversion would make a fresh checkout look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_COMMIT = b"commit refs/heads/main\ncommitter dev <dev@localhost> 946684800 +0000\ndata 6\nStart\n"
_QUICK = ("-c", "core.compression=0", "-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none")


class Histories:
    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects, self._folder = objects, folder
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._built: set[str] = set()

    def install(self, tree: str, work: Path) -> None:
        """Copies, never links: a trial may write to its own repository."""
        master = self._folder / tree.partition(":")[2]
        with self._locks[tree]:
            if tree not in self._built:
                self._build(tree, master)
                self._built.add(tree)
        shutil.copytree(master, work / ".git", copy_function=shutil.copyfile)
        if tree != EMPTY:
            _git(work / ".git", "update-index", "-q", "--refresh")

    def _build(self, tree: str, master: Path) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects/pack", "refs/heads", "info"):
            (master / name).mkdir(parents=True, exist_ok=True)
        (master / "HEAD").write_text("ref: refs/heads/main\n")
        (master / "config").write_text(_CONFIG)
        (master / "info/attributes").write_text(_ATTRIBUTES)
        _git(master, *_QUICK, "fast-import", "--quiet", "--depth=0", feed=self._stream(tree))
        _git(master, "read-tree", "HEAD")

    def _stream(self, tree: str) -> Iterator[bytes]:
        yield _COMMIT
        for path, entry in walk(self._objects, tree):
            quoted = path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            if entry.kind == FILE:
                mode = b"100755" if entry.mode & 0o100 else b"100644"
                yield b'M %b inline "%b"\ndata %d\n' % (mode, quoted, entry.size)
                yield from self._objects.chunks(entry.digest)
            elif entry.kind == LINK:
                yield b'M 120000 inline "%b"\ndata %d\n%b' % (
                    quoted,
                    len(entry.target),
                    entry.target,
                )


def _git(folder: Path, *arguments: str, feed: Iterable[bytes] = ()) -> None:
    """Not through GitPython, which would pass on this machine's environment and git settings."""
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_DIR": str(folder),
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    with subprocess.Popen(
        ["git", *arguments],
        cwd=folder.parent,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdin is not None
        with suppress(BrokenPipeError):
            process.stdin.writelines(feed)
        _, said = process.communicate()
    if process.returncode:
        raise FaultError(f"git could not set up the workspace: {said.decode(errors='replace')}")
