"""The one-commit git repository that a trial starts in: built once for each starting tree."""

import hashlib
import os
import shutil
import struct
import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from governor.model.errors import FaultError
from governor.seal.store import Objects
from governor.seal.tree import FILE, LINK, walk

_CONFIG = """\
[core]
	repositoryformatversion = 0
	filemode = true
	protectNTFS = false
[user]
	name = dev
	email = dev@localhost
[index]
	version = 2
[gc]
	auto = 0
"""
# The commit holds the files' own bytes, so a conversion would make a fresh checkout look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_COMMIT = b"commit refs/heads/main\ncommitter dev <dev@localhost> 946684800 +0000\ndata 6\nStart\n"
_QUICK = ("-c", "core.compression=0", "-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none")

# An entry of a version 2 index (gitformat-index) starts with ten 32-bit fields, the mode seventh.
_BEFORE_MODE, _AFTER_MODE = struct.Struct(">6L"), struct.Struct(">3L")
_PATH_AT, _WORD = 62, 0xFFFF_FFFF


class Histories:
    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects, self._folder = objects, folder
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._built: set[str] = set()

    @contextmanager
    def installing(self, tree: str, work: Path, differs: Callable[[bytes], bool]) -> Iterator[None]:
        """Makes `work` a repository while the caller fills it.

        `differs` tells the paths that will not hold what the commit of `tree` does.
        """
        with ThreadPoolExecutor(1) as helper:
            copied = helper.submit(self._copy, tree, work)
            yield
        copied.result()
        _stamp_index(work, differs)

    def _copy(self, tree: str, work: Path) -> None:
        """Copies, never links: a trial may write to its own repository."""
        master = self._folder / tree.partition(":")[2]
        with self._locks[tree]:
            if tree not in self._built:
                self._build(tree, master)
                self._built.add(tree)
        shutil.copytree(master, work / ".git", copy_function=shutil.copyfile)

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


def _stamp_index(work: Path, differs: Callable[[bytes], bool]) -> None:
    """Gives git the status of each file that was just written from the commit, as a checkout does.

    `git update-index --refresh` would hash them all again. Sealing never reads this index.
    """
    file, root = work / ".git/index", os.fsencode(work) + b"/"
    index, at = bytearray(file.read_bytes()[:-20]), 12
    for _ in range(int.from_bytes(index[8:12])):
        path = bytes(index[at + _PATH_AT : index.index(0, at + _PATH_AT)])
        if not differs(path):
            with suppress(PermissionError):
                s = os.lstat(root + path)
                times = (*divmod(s.st_ctime_ns, 10**9), *divmod(s.st_mtime_ns, 10**9))
                _BEFORE_MODE.pack_into(index, at, *times, s.st_dev & _WORD, s.st_ino & _WORD)
                _AFTER_MODE.pack_into(index, at + 28, s.st_uid, s.st_gid, s.st_size & _WORD)
        at += (_PATH_AT + len(path) + 8) & ~7
    file.write_bytes(index + hashlib.sha1(index, usedforsecurity=False).digest())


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
