"""Reads a folder into the store as a tree."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from governor.model import limits
from governor.model.errors import InputError
from governor.seal.digests import CHUNK
from governor.seal.store import Batch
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

_SPECIAL = {stat.S_IFIFO: FIFO, stat.S_IFSOCK: SOCKET}


class Capture:
    """One pass over a folder. A subclass chooses what is left out and sees every byte.

    Links are recorded and never followed; FIFOs, sockets and devices are never opened.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._entries = 0
        self._size = 0

    def skips(self, path: bytes, is_folder: bool) -> bool:
        return False

    def contents(self, path: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
        """The bytes to store for the file at this path."""
        return chunks

    def name(self, path: bytes, name: bytes) -> bytes:
        """What to store for a name or a link target."""
        return name

    def reach(self, location: bytes, status: os.stat_result) -> None:
        """Called before a file or folder is opened."""

    def tree(self, root: Path) -> str:
        return self._folder(os.fsencode(root), b"")

    def _folder(self, location: bytes, prefix: bytes) -> str:
        if prefix.count(b"/") > limits.TREE_DEPTH:
            raise InputError(f"folders are nested over the limit of {limits.TREE_DEPTH} deep")
        node: Node = {}
        with os.scandir(location) as listing:
            found = sorted(listing, key=lambda item: item.name)
        for item in found:
            path = prefix + item.name
            if not self.skips(path, item.is_dir(follow_symlinks=False)):
                node[self.name(path, item.name)] = self.entry(item.path, path)
        return put_node(self.batch, node)

    def entry(self, location: bytes, path: bytes) -> Entry:
        status = os.lstat(location)
        form, mode = stat.S_IFMT(status.st_mode), stat.S_IMODE(status.st_mode)
        self.count(path, status.st_size if form == stat.S_IFREG else 0)
        if form == stat.S_IFLNK:
            return Entry(LINK, 0o777, target=self.name(path, os.readlink(location)))
        if form not in (stat.S_IFREG, stat.S_IFDIR):
            return Entry(_SPECIAL.get(form, DEVICE), mode)
        self.reach(location, status)
        if form == stat.S_IFDIR:
            return folder(self._folder(location, path + b"/"), mode)
        return self.file(path, mode, _read(location, path))

    def file(self, path: bytes, mode: int, chunks: Iterable[bytes]) -> Entry:
        digest, size = self.batch.put_stream(self.contents(path, chunks))
        return Entry(FILE, mode, size, digest)

    def count(self, path: bytes, size: int) -> None:
        self._entries += 1
        self._size += size
        if size > limits.OBJECT_BYTES:
            raise InputError(f"{shown(path)} is over the limit of {limits.OBJECT_BYTES:,} bytes")
        if self._entries > limits.TREE_ENTRIES or self._size > limits.TREE_BYTES:
            raise InputError(
                f"over the limit of {limits.TREE_ENTRIES:,} files or {limits.TREE_BYTES:,} bytes"
            )


def _read(location: bytes, path: bytes) -> Iterator[bytes]:
    """A file that changes meanwhile would give bytes that were never on disk together."""
    descriptor = os.open(location, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        before = os.fstat(descriptor)
        left = before.st_size if stat.S_ISREG(before.st_mode) else -1
        while left > 0 and (chunk := os.read(descriptor, min(left, CHUNK))):
            left -= len(chunk)
            yield chunk
        if left or _version(before) != _version(os.fstat(descriptor)):
            raise InputError(f"{shown(path)} changed while it was being read")
    finally:
        os.close(descriptor)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
