"""Where the evidence's files are: a folder here, or a zip in `archive.py`.

A stranger may have made either, so no link is followed and no read is unbounded. Paths are
relative, with "/". A file that cannot be read raises OSError.
"""

import os
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from governor.model.layout import INDEX
from governor.seal.digests import CHUNK
from governor.seal.files import inside, open_descriptor, read_regular, visible

_RECORD_FILE = re.compile(r"[0-9]{6,9}-(?P<kind>[a-z0-9-]+)\.(json|dsse)")
_INDEX_KINDS = ("set", "outcome")


class Reader(ABC):
    """An open file. Any number of threads may read it."""

    size: int

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes from that offset."""

    def chunks(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield the same bytes in pieces."""
        for at in range(offset, offset + size, CHUNK):
            yield self.read(at, min(CHUNK, offset + size - at))


class FileReader(Reader):
    """A file on disk, which stays open for as long as anyone holds it."""

    def __init__(self, path: str | Path) -> None:
        self._descriptor, self.size = open_descriptor(path)
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)


class Container(ABC):
    """A folder of evidence."""

    path: Path

    @abstractmethod
    def below(self, folder: str) -> "Container":
        """Return one of its folders. An absent one is empty."""

    @abstractmethod
    def listing(self) -> list[str]:
        """Return every name at its top, in any order."""

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def open(self, path: str) -> Reader: ...

    def read(self, path: str, limit: int) -> bytes:
        """Return a whole file, unless it is over the limit."""
        file = self.open(path)
        if file.size > limit:
            raise OSError(0, f"larger than the limit of {limit:,} bytes", path)
        return file.read(0, file.size)

    def names(self) -> list[str]:
        """Return the names at its top in order, without dot files and litter."""
        return visible(self.listing())

    def beside(self) -> list[str]:
        """Return the files that travel with the evidence, but lie outside its folder."""
        return []


class Folder(Container):
    """A folder on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._prefix = f"{path}/"

    def below(self, folder: str) -> "Folder":
        return Folder(inside(self.path, folder))

    def listing(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except FileNotFoundError:
            return []

    def exists(self, path: str) -> bool:
        return os.path.lexists(self._prefix + path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self._prefix + path) and not os.path.islink(self._prefix + path)

    def open(self, path: str) -> Reader:
        return FileReader(self._place(path))

    def read(self, path: str, limit: int) -> bytes:
        return read_regular(self._place(path), limit)

    def _place(self, path: str) -> str | Path:
        # Opening refuses a link in the last step, so a bare name needs no look beforehand.
        return inside(self.path, path) if "/" in path else self._prefix + path


def holds_evidence(files: Container) -> bool:
    """Return whether this folder is an experiment or a set, by what it holds and not by a name.

    Any folder may be named "ledger" or "_index", even the one that encloses the evidence.
    """
    if files.exists("keys/operator.pem") or has_records(files):
        return True
    return any(kind in _INDEX_KINDS for kind in _kinds_in(files, f"{INDEX}/ledger"))


def has_records(files: Container) -> bool:
    """Return whether the folder's `ledger` holds a record of an experiment."""
    return any(kind not in _INDEX_KINDS for kind in _kinds_in(files, "ledger"))


def _kinds_in(files: Container, folder: str) -> Iterator[str]:
    try:
        names = files.below(folder).listing()
    except OSError:
        return
    yield from (found["kind"] for found in map(_RECORD_FILE.fullmatch, names) if found)


def is_zip(path: Path) -> bool:
    """Return whether a file is a zip: by its name, or by its first bytes where a download lost the name."""
    if not os.path.isfile(path):
        return False
    try:
        return path.suffix.lower() == ".zip" or FileReader(path.resolve()).read(0, 4) == b"PK\3\4"
    except OSError:
        return False


def open_container(path: Path) -> Container:
    """Open a folder or a zip. One that is damaged, ambiguous or too large raises EvidenceError."""
    if not is_zip(path):
        return Folder(path)
    from governor.seal.archive import open_archive  # A folder need not load `zipfile`.

    return open_archive(path)
