"""Reads a folder into the store as a tree."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from governor.model import limits
from governor.model.errors import InputError
from governor.seal.batch import Batch
from governor.seal.digests import CHUNK, digest_of_stream
from governor.seal.tree import (
    DEVICE,
    FIFO,
    FILE,
    LINK,
    SOCKET,
    Entry,
    Node,
    folder,
    put_node,
    shown,
)

# A folder that passes either of these is counted to its end before more of it is stored.
_MANY = 20_000
_MUCH = 256 * limits.MIB
_SPECIAL = {stat.S_IFIFO: FIFO, stat.S_IFSOCK: SOCKET}


class Capture:
    """One pass over a folder. A subclass chooses what is left out and sees every byte.

    Links are recorded and never followed; FIFOs, sockets and devices are never opened.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._entries = self.files = self.size = 0
        self._uncounted: bytes | None = None

    def listed(self, prefix: bytes, names: Collection[bytes]) -> None:
        """Take note of a folder's names, before any of them is looked at."""

    def skips(self, path: bytes, is_folder: bool) -> bool:
        """Return whether to leave this path out."""
        return False

    def contents(self, path: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
        """Return the bytes to store for the file at this path."""
        return chunks

    def name(self, path: bytes, name: bytes) -> bytes:
        """Return what to store for a name or a link's target. A folder's comes after its files'."""
        return name

    def node(self, node: Node) -> str:
        """Store a folder's listing, after those of the folders in it."""
        return put_node(self.batch, node)

    def reach(self, location: bytes, status: os.stat_result) -> os.stat_result:
        """Prepare a file or folder to be opened, and return its status from then on."""
        return status

    def tree(self, root: Path) -> str:
        """Store the folder, and return the digest of its tree."""
        self._uncounted = os.fsencode(root)
        return self._folder(self._uncounted, b"")

    def _names(self, location: bytes, prefix: bytes) -> Iterator[bytes]:
        require_depth(prefix)
        with os.scandir(location) as listing:
            found = {item.name: item.is_dir(follow_symlinks=False) for item in listing}
        self.listed(prefix, found)
        return (name for name in sorted(found) if not self.skips(prefix + name, found[name]))

    def _folder(self, location: bytes, prefix: bytes) -> str:
        node: Node = {}
        for name in self._names(location, prefix):
            path = prefix + name
            entry = self.entry(location + b"/" + name, path)
            node[self.name(path, name)] = entry
        return self.node(node)

    def _count_ahead(self, tally: "Capture", location: bytes, prefix: bytes) -> None:
        """Refuse a tree that is over a limit now, and not after storing all that the limit allows."""
        with suppress(OSError):  # What cannot be read is dealt with when it is stored.
            for name in self._names(location, prefix):
                inner = location + b"/" + name
                status = os.lstat(inner)
                tally.count(prefix + name, status.st_size if stat.S_ISREG(status.st_mode) else 0)
                if stat.S_ISDIR(status.st_mode):
                    self._count_ahead(tally, inner, prefix + name + b"/")

    def entry(self, location: bytes, path: bytes) -> Entry:
        """Store whatever is at `location`, and return its entry. `path` is its place in the tree."""
        status = os.lstat(location)
        form = stat.S_IFMT(status.st_mode)
        mode = stat.S_IMODE(status.st_mode)
        self.count(path, status.st_size if form == stat.S_IFREG else 0)
        if form == stat.S_IFLNK:
            return Entry(LINK, 0o777, target=self.name(path, os.readlink(location)))
        if form not in (stat.S_IFREG, stat.S_IFDIR):
            return Entry(_SPECIAL.get(form, DEVICE), mode)
        status = self.reach(location, status)
        if form == stat.S_IFDIR:
            return folder(self._folder(location, path + b"/"), mode)
        self.files += 1
        if self.batch.may_hold(status.st_size):
            digest = digest_of_stream(self.contents(path, _read(location, path, status)))
            if digest in self.batch:
                return Entry(FILE, mode, self.batch.size(digest), digest)
        return self.file(path, mode, _read(location, path, status))

    def file(self, path: bytes, mode: int, chunks: Iterable[bytes]) -> Entry:
        """Store a file's bytes, and return its entry."""
        digest, size = self.batch.put_stream(self.contents(path, chunks))
        return Entry(FILE, mode, size, digest)

    def count(self, path: bytes, size: int) -> None:
        """Count one more entry, and refuse a tree that passes a limit."""
        self._entries += 1
        self.size += size
        if size > limits.OBJECT_BYTES:
            raise InputError(f"{shown(path)} is over the limit of {limits.OBJECT_BYTES:,} bytes")
        if self._entries > limits.TREE_ENTRIES or self.size > limits.TREE_BYTES:
            raise InputError(
                f"over the limit of {limits.TREE_ENTRIES:,} files or {limits.TREE_BYTES:,} bytes"
            )
        if self._uncounted and (self._entries > _MANY or self.size > _MUCH):
            root = self._uncounted
            self._uncounted = None
            self._count_ahead(Capture(self.batch), root, b"")


def require_depth(path: bytes) -> None:
    """Refuse a path that is nested too deep for a tree."""
    if path.count(b"/") > limits.TREE_DEPTH:
        raise InputError(f"folders are nested over the limit of {limits.TREE_DEPTH} deep")


def _read(location: bytes, path: bytes, before: os.stat_result) -> Iterator[bytes]:
    """Yield a file's bytes. One that changes meanwhile is refused, as they would be a mixture."""
    descriptor = os.open(location, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        left = before.st_size
        while left > 0:
            chunk = os.read(descriptor, min(left, CHUNK))
            if not chunk:
                break
            left -= len(chunk)
            yield chunk
        if left or _version(before) != _version(os.fstat(descriptor)):
            raise InputError(f"{shown(path)} changed while it was being read")
    finally:
        os.close(descriptor)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
