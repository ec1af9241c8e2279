"""Writes a tree out as a folder, and removes such folders again."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from governor.model.errors import InputError
from governor.seal.durable import write_all
from governor.seal.store import Objects
from governor.seal.tree import FIFO, FILE, FOLDER, LINK, Extent, Survey, shown, walk

Rewrite = Callable[[bytes, Iterable[bytes]], Iterable[bytes]]


def restore(
    objects: Objects,
    tree: str,
    target: Path,
    rewrite: Rewrite | None = None,
    rename: Callable[[bytes], bytes] = bytes,
) -> Extent:
    """Write a tree into an empty folder. Sockets and devices are left out, and so are set-id bits.

    Every entry is created exclusively, so nothing is written through a link, and names that this
    file system takes for the same are refused. `rewrite` gives a file's contents or a link's target.
    `rename` gives each entry's path, and must add no slash.
    """
    extent = Survey(objects).measure(tree)
    root = os.fsencode(target) + b"/"
    folders = []
    for path, entry in walk(objects, tree):
        location = root + rename(path)
        mode = entry.mode & 0o1777
        try:
            if entry.kind == FILE:
                chunks = objects.chunks(entry.digest)
                _write(location, mode, rewrite(path, chunks) if rewrite else chunks)
            elif entry.kind == FOLDER:
                os.mkdir(location, 0o700)
                folders.append((location, mode))
            elif entry.kind == LINK:
                points_to = b"".join(rewrite(path, [entry.target])) if rewrite else entry.target
                os.symlink(points_to, location)
            elif entry.kind == FIFO:
                os.mkfifo(location)
                os.chmod(location, mode)
        except FileExistsError:
            raise InputError(f"{shown(path)} collides with another name in {target}") from None
    for location, mode in reversed(folders):
        os.chmod(location, mode)
    return extent


def _write(location: bytes, mode: int, chunks: Iterable[bytes]) -> None:
    descriptor = os.open(location, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    reader = None
    try:
        for chunk in chunks:
            write_all(descriptor, chunk)
        if mode & 0o100:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            reader = os.open(location, os.O_RDONLY)
        os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)
        if reader is not None:
            # A child that another thread is starting may still hold a copy of the descriptor, and
            # a file that is open for writing cannot be executed. The lock lasts as long as a copy.
            fcntl.flock(reader, fcntl.LOCK_SH)
            os.close(reader)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Make the folder if need be. If the block fails, remove all that was added, folders too."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    folder.mkdir(parents=True, exist_ok=True)
    found = set(folder.iterdir())
    try:
        yield
    except BaseException:
        for path in set(folder.iterdir()) - found:
            remove(path)
        for path in made:
            with suppress(OSError):
                path.rmdir()
        raise


def remove(root: Path) -> None:
    """Remove a file, or a folder whatever modes were left in it. No link is followed."""
    if root.is_symlink() or not root.is_dir():
        with suppress(OSError):
            root.unlink()
        return
    try:
        shutil.rmtree(root)
    except (OSError, RecursionError):
        if os.path.lexists(root):
            import subprocess

            # These two also cope with paths too long or deep for Python's own walk.
            for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
                subprocess.run([*command, root.absolute()], capture_output=True, check=False)
