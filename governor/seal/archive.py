"""Evidence in a zip, read where it lies.

A zip that two programs could unpack differently, or that is unsafe to unpack, is refused whole.
`zipfile` is not used, because it needs 800 bytes for each member, and a set has 250,000 of them.
"""

import errno
import os
import stat
import struct
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from governor.model import limits
from governor.model.errors import EvidenceError, InputError, cause_of
from governor.model.layout import INDEX
from governor.seal.container import Container, FileReader, Reader, holds_evidence
from governor.seal.files import is_litter

if TYPE_CHECKING:
    from governor.seal.inflate import Blocks, Inflated

_END = struct.Struct("<12x2L2x")  # The directory's size and offset.
_END_64 = struct.Struct("<4s36x2Q4s16x")  # The same, between its signature and its locator's.
# A signature, flags, a method, two sizes, the lengths of three texts, attributes and an offset.
_LISTED = struct.Struct("<4s4x2H8x2L3H4x2L")
_LOCAL = struct.Struct("<4s4xH16x2H")  # A signature, a method, and the lengths of two texts.
_PACKED = struct.Struct("<3Q?")  # An _Entry in a third of the memory.
_ENCRYPTED = 0x1
_UTF8 = 0x800
_STORED = 0
_DEFLATED = 8
_IN_ZIP64 = 0xFFFFFFFF
_DESCRIPTOR_BYTES = 24  # A zip that was streamed repeats a member's sizes after it.


class _Entry(NamedTuple):
    """Where a member's data lies, with its size there and its own size."""

    offset: int
    stored: int
    size: int
    is_deflated: bool


class _Slice(Reader):
    def __init__(self, whole: Reader, offset: int, size: int) -> None:
        self._whole = whole
        self._offset = offset
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self._offset + offset, max(0, min(size, self.size - offset)))


def _directory(file: Reader) -> tuple[int, bytes]:
    """Return the offset and the bytes of the zip's list of members."""
    tail_start = max(0, file.size - 0xFFFF - _END.size)
    tail = file.read(tail_start, file.size - tail_start)
    found = tail.rfind(b"PK\5\6")
    if found < 0:
        raise ValueError("it is cut short, or is no zip file")
    size, offset = _END.unpack_from(tail, found)
    end = tail_start + found
    if end >= _END_64.size:
        signature, *wide, locator = _END_64.unpack(file.read(end - _END_64.size, _END_64.size))
        if (signature, locator) == (b"PK\6\6", b"PK\6\7"):
            size, offset = wide
            end -= _END_64.size
    if size > limits.ZIP_DIRECTORY_BYTES:
        raise EvidenceError("limit", f"its list is over {limits.ZIP_DIRECTORY_BYTES:,} bytes")
    if offset + size != end:
        raise ValueError("its list is not where its end says")
    return offset, file.read(offset, size)


def _members(file: Reader, directory: bytes) -> Iterator[tuple[str, int, _Entry]]:
    """Yield each member's name, the offset of its local header, and its entry."""
    position = 0
    while position < len(directory):
        fields = _LISTED.unpack_from(directory, position)
        signature, flags, method, stored, size, *lengths, attributes, start = fields
        name_at = position + _LISTED.size
        extra_at = name_at + lengths[0]
        position = name_at + sum(lengths)
        if signature != b"PK\1\2" or position > len(directory):
            raise ValueError("its list is damaged")
        if _IN_ZIP64 in (size, stored, start):
            extra = directory[extra_at : extra_at + lengths[1]]
            size, stored, start = _widened([size, stored, start], extra)
        spelled = directory[name_at:extra_at]
        name = spelled.decode("utf-8" if flags & _UTF8 else "cp437")
        if flags & _ENCRYPTED:
            raise ValueError(f"{name} is encrypted")
        if stat.S_IFMT(attributes >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise ValueError(f"{name} is a link, or another special file")
        if method not in (_STORED, _DEFLATED):
            raise ValueError(f"{name} is neither stored nor deflated; unpack the zip")
        if method == _STORED and stored != size:
            raise ValueError(f"{name} has two sizes")
        header = file.read(start, _LOCAL.size + len(spelled))
        *local, extra_length = _LOCAL.unpack_from(header)
        if local != [b"PK\3\4", method, len(spelled)] or header[_LOCAL.size :] != spelled:
            raise ValueError(f"{name} is not where its list says")
        offset = start + len(header) + extra_length
        yield name, start, _Entry(offset, stored, size, is_deflated=method == _DEFLATED)


def _widened(numbers: list[int], extra: bytes) -> list[int]:
    """Replace each number that did not fit in 32 bits with its value in the zip64 extra field."""
    tag, length = struct.unpack_from("<2H", extra)
    while tag != 1:
        extra = extra[4 + length :]
        tag, length = struct.unpack_from("<2H", extra)
    wide = list(struct.unpack_from(f"<{numbers.count(_IN_ZIP64)}Q", extra[4 : 4 + length]))
    return [wide.pop(0) if number == _IN_ZIP64 else number for number in numbers]


class _Zip:
    """A zip whose list has been checked.

    `folders` has each folder, as "a/b/", with its names: a file's packed entry, or else None.
    """

    def __init__(self, file: Reader, most_bytes: int) -> None:
        self._file = file
        self.folders: dict[str, dict[str, bytes | None]] = {"": {}}
        self._blocks: Blocks | None = None
        self._inflated: dict[str, Inflated] = {}
        self._deflated_bytes = 0
        directory_at, directory = _directory(file)
        extents = [(directory_at, directory_at)]
        total = 0
        for name, start, entry in _members(file, directory):
            self._add(name, entry)
            extents.append((start, entry.offset + entry.stored))
            total += entry.size
            self._deflated_bytes += entry.size if entry.is_deflated else 0
        if total > most_bytes:
            raise EvidenceError(
                "limit",
                f"it expands to {total:,} bytes, over the limit of {most_bytes:,} for a zip of its "
                "size; `governor export --output FILE.zip` writes one that is not compressed",
            )
        # Overlaps make a small zip vast, and a gap could hold a member that only some programs see.
        last_end = 0
        for start, end in sorted(extents):
            if not 0 <= start - last_end <= _DESCRIPTOR_BYTES or end > directory_at:
                raise ValueError("its members overlap, or do not fill it")
            last_end = end

    def _add(self, name: str, entry: _Entry) -> None:
        name = name.replace("\\", "/")  # Windows PowerShell writes backslashes.
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or name.startswith("/") or name[1:3] == ":/" or "\0" in name:
            raise ValueError(f"the name {name} leads out of it")
        if len(parts) > limits.TREE_DEPTH or len(name) > limits.ZIP_NAME_LENGTH:
            raise EvidenceError("limit", f"the name {name[:80]}… is too long or too deep")
        folder = ""
        for depth, part in enumerate(parts, 1):
            names = self.folders[folder]
            is_file = depth == len(parts) and not name.endswith("/")
            if names.get(part) or (is_file and part in names):
                raise ValueError(f"it holds {folder}{part} twice")
            names[sys.intern(part)] = _PACKED.pack(*entry) if is_file else None
            if not is_file:
                folder = f"{folder}{part}/"
                self.folders.setdefault(folder, {})
        if len(self.folders) > limits.ZIP_FOLDERS:
            raise EvidenceError("limit", f"it holds over {limits.ZIP_FOLDERS:,} folders")

    def files(self) -> Iterator[str]:
        for folder, names in self.folders.items():
            yield from (folder + name for name, entry in names.items() if entry)

    def entry(self, path: str) -> _Entry | None:
        folder, slash, name = path.rpartition("/")
        packed = self.folders.get(folder + slash, {}).get(name)
        return _Entry(*_PACKED.unpack(packed)) if packed else None

    def open(self, path: str) -> Reader:
        entry = self.entry(path)
        if entry is None:
            code = errno.EISDIR if f"{path}/" in self.folders else errno.ENOENT
            raise OSError(code, os.strerror(code), path)
        stored = _Slice(self._file, entry.offset, entry.stored)
        if not entry.is_deflated:  # As in every zip that `export` writes.
            return stored
        from governor.seal.inflate import Blocks, Inflated

        self._blocks = self._blocks or Blocks(self._deflated_bytes)
        file = Inflated(stored, entry.size, self._blocks)
        return self._inflated.setdefault(path, file) if entry.size > self._blocks.size else file


class Archive(Container):
    """The folder of a zip whose paths begin with `prefix`."""

    def __init__(self, path: Path, whole: _Zip, prefix: str, is_top: bool = True) -> None:
        self.path = path
        self._zip = whole
        self._prefix = prefix
        self._is_top = is_top

    def below(self, folder: str) -> "Archive":
        if self._zip.entry(self._prefix + folder):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
        return Archive(self.path / folder, self._zip, f"{self._prefix}{folder}/", is_top=False)

    def listing(self) -> list[str]:
        return list(self._zip.folders.get(self._prefix, ()))

    def exists(self, path: str) -> bool:
        return self._zip.entry(self._prefix + path) is not None or self.is_folder(path)

    def is_folder(self, path: str) -> bool:
        return f"{self._prefix}{path}/" in self._zip.folders

    def open(self, path: str) -> Reader:
        return self._zip.open(self._prefix + path)

    def beside(self) -> list[str]:
        if not self._is_top:  # An experiment in a set: the set accounts for the rest.
            return []
        outside = (path for path in self._zip.files() if not path.startswith(self._prefix))
        up = "../" * self._prefix.count("/")
        return sorted(up + path for path in outside if not _in_litter(path))


def open_archive(path: Path) -> Archive:
    """Return the evidence in a zip: at its top, in a folder, or in the one zip that it holds."""
    try:
        file = FileReader(path.resolve())
        most_bytes = limits.ZIP_FREE_BYTES + limits.ZIP_RATIO * file.size
        whole = _Zip(file, most_bytes)
        held = list(islice((name for name in whole.files() if not _in_litter(name)), 2))
        if len(held) == 1 and held[0].lower().endswith(".zip"):  # A CI artifact of an exported zip.
            whole = _Zip(whole.open(held[0]), most_bytes)
    except EvidenceError as problem:
        raise EvidenceError(problem.kind, f"{path}: {problem}") from None
    except (OSError, ValueError, OverflowError, struct.error) as error:
        raise EvidenceError(
            "bad-zip", f"{path}: damaged or unsafe zip: {cause_of(error)}"
        ) from None
    return Archive(path, whole, _root(path, whole))


def _root(path: Path, whole: _Zip) -> str:
    """Return the outermost folder with evidence. Damaged evidence is known by its names alone."""
    folders = sorted(folder for folder in whole.folders if not _in_litter(folder))
    roots = [folder for folder in folders if holds_evidence(Archive(path, whole, folder))]
    roots = roots or [f for f in folders if whole.folders[f].keys() & {"ledger", INDEX}]
    if not roots:
        raise InputError(f"{path}: no experiment is in this zip")
    others = [root for root in roots if not root.startswith(roots[0])]
    if others:
        raise InputError(
            f"{path} holds several experiments, such as {roots[0]} and {others[0]}; "
            "unpack it, and name one"
        )
    return roots[0]


def _in_litter(path: str) -> bool:
    return any(map(is_litter, path.split("/")))
