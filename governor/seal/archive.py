"""Evidence in a zip, read where it lies.

A zip that two programs could unpack differently, or that is unsafe to unpack, is refused whole.
"""

import errno
import io
import os
import stat
import struct
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from governor.model import limits
from governor.model.errors import EvidenceError, InputError, cause_of
from governor.model.layout import INDEX
from governor.seal.container import Container, FileReader, Reader, holds_evidence
from governor.seal.files import is_litter
from governor.seal.inflate import Blocks, Inflated

_LOCAL = struct.Struct("<4s4xH16x2H")  # signature, method, and the sizes of name and extra field
_PACKED = struct.Struct("<3Q?")  # an _Entry in a third of the memory
_ENCRYPTED, _UTF8 = 0x1, 0x800
_DESCRIPTOR_BYTES = 24  # A zip that was streamed repeats a member's sizes after it.


class _Entry(NamedTuple):
    offset: int
    stored: int
    size: int
    is_deflated: bool


class _Slice(Reader):
    def __init__(self, whole: Reader, offset: int, size: int) -> None:
        self._whole, self._offset, self.size = whole, offset, size

    def read(self, offset: int, size: int) -> bytes:
        return self._whole.read(self._offset + offset, max(0, min(size, self.size - offset)))


class _Stream(io.RawIOBase):
    """What `zipfile` reads the list of members from. It asks for that list in one piece."""

    def __init__(self, file: Reader) -> None:
        self._file, self._at = file, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        if (at := offset + (0, self._at, self._file.size)[whence]) < 0:
            raise OSError(errno.EINVAL, "it is cut short")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        if size > limits.ZIP_DIRECTORY_BYTES:
            raise EvidenceError("limit", f"its list is over {limits.ZIP_DIRECTORY_BYTES:,} bytes")
        data = self._file.read(self._at, self._file.size - self._at if size < 0 else size)
        self._at += len(data)
        return data


class _Zip:
    """`folders` has each folder, as "a/b/", with its names: a file's packed entry, or else None."""

    def __init__(self, file: Reader, most_bytes: int) -> None:
        self._file = file
        self.folders: dict[str, dict[str, bytes | None]] = {"": {}}
        with zipfile.ZipFile(_Stream(file)) as listed:
            members, directory = listed.infolist(), listed.start_dir
        if (total := sum(member.file_size for member in members)) > most_bytes:
            raise EvidenceError(
                "limit",
                f"it expands to {total:,} bytes, over the limit of {most_bytes:,} for a zip of its "
                "size; `governor export --output FILE.zip` writes one that is not compressed",
            )
        end = 0
        for member in sorted(members, key=lambda member: member.header_offset):
            _require_next(end, member.header_offset)
            entry = self._located(member)
            self._enter(member, entry)
            end = entry.offset + entry.stored
        _require_next(end, directory)
        self._blocks = Blocks(sum(member.file_size for member in members if member.compress_type))
        self._inflated: dict[str, Inflated] = {}

    def _located(self, member: zipfile.ZipInfo) -> _Entry:
        name, method = member.orig_filename, member.compress_type
        if member.flag_bits & _ENCRYPTED:
            raise ValueError(f"{name} is encrypted")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise ValueError(f"{name} is a link, or another special file")
        if method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is neither stored nor deflated; unpack the zip")
        if method == zipfile.ZIP_STORED and member.compress_size != member.file_size:
            raise ValueError(f"{name} has two sizes")
        spelled = name.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
        header = self._file.read(member.header_offset, _LOCAL.size + len(spelled))
        *found, extra = _LOCAL.unpack_from(header)
        if found != [b"PK\3\4", method, len(spelled)] or not header.endswith(spelled):
            raise ValueError(f"{name} is not where its list says")
        offset = member.header_offset + len(header) + extra
        return _Entry(offset, member.compress_size, member.file_size, bool(method))

    def _enter(self, member: zipfile.ZipInfo, entry: _Entry) -> None:
        name = member.orig_filename.replace("\\", "/")  # Windows PowerShell writes backslashes.
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or name.startswith("/") or name[1:3] == ":/" or "\0" in name:
            raise ValueError(f"the name {name} leads out of it")
        if len(parts) > limits.TREE_DEPTH or len(name) > limits.ZIP_NAME_LENGTH:
            raise EvidenceError("limit", f"the name {name[:80]}… is too long or too deep")
        folder = ""
        for depth, part in enumerate(parts, 1):
            names, is_file = self.folders[folder], depth == len(parts) and not name.endswith("/")
            if names.get(part) or (is_file and part in names):
                raise ValueError(f"it holds {folder}{part} twice")
            names[part] = _PACKED.pack(*entry) if is_file else None
            if not is_file:
                self.folders.setdefault(folder := f"{folder}{part}/", {})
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
        if (entry := self.entry(path)) is None:
            code = errno.EISDIR if f"{path}/" in self.folders else errno.ENOENT
            raise OSError(code, os.strerror(code), path)
        stored = _Slice(self._file, entry.offset, entry.stored)
        if not entry.is_deflated:
            return stored
        file = Inflated(stored, entry.size, self._blocks)
        return self._inflated.setdefault(path, file) if entry.size > self._blocks.size else file


def _require_next(end: int, start: int) -> None:
    """Overlaps make a small zip vast, and a gap could hold a member that only some programs see."""
    if not 0 <= start - end <= _DESCRIPTOR_BYTES:
        raise ValueError("its members overlap, or do not fill it")


class Archive(Container):
    """The folder of a zip whose paths begin with `prefix`."""

    def __init__(self, path: Path, whole: _Zip, prefix: str, is_top: bool = True) -> None:
        self.path, self._zip, self._prefix, self._is_top = path, whole, prefix, is_top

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
    """The experiment in a zip: at its top, in an enclosing folder, or in the one zip that it holds."""
    try:
        file = FileReader(path.resolve())
        most_bytes = limits.ZIP_FREE_BYTES + limits.ZIP_RATIO * file.size
        whole = _Zip(file, most_bytes)
        held = list(islice((name for name in whole.files() if not _in_litter(name)), 2))
        if len(held) == 1 and held[0].lower().endswith(".zip"):  # A CI artifact of an exported zip.
            whole = _Zip(whole.open(held[0]), most_bytes)
    except EvidenceError as problem:
        raise EvidenceError(problem.kind, f"{path}: {problem}") from None
    except (
        OSError,
        ValueError,
        OverflowError,
        NotImplementedError,
        struct.error,
        zipfile.BadZipFile,
    ) as error:
        cause = cause_of(error)
        raise EvidenceError("bad-zip", f"{path}: damaged or unsafe zip: {cause}") from None
    return Archive(path, whole, _root(path, whole))


def _root(path: Path, whole: _Zip) -> str:
    """Return the outermost folder with evidence. Damaged evidence is known by its names alone."""
    folders = sorted(folder for folder in whole.folders if not _in_litter(folder))
    roots = [folder for folder in folders if holds_evidence(Archive(path, whole, folder))]
    roots = roots or [
        f for f in folders if not whole.folders[f].keys().isdisjoint(("ledger", INDEX))
    ]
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
