"""Packs: uncompressed zip files whose members are named by their BLAKE3 digests.

The names vouch for the members' bytes. The zip comment vouches for the rest: it is the BLAKE3 of
every other byte before it, so no byte of a pack can change unnoticed. A pack that another zip
tool rewrote has no comment, and stands on its members alone.

`zipfile` reads packs but does not write them, because a streamed member's name is known only
after its last byte.
"""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from blake3 import blake3

from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.seal.digests import CHUNK, PREFIX, hasher
from governor.seal.files import PARTIAL, open_regular

PACK_BYTES = 64 * limits.MIB
PACK_MEMBERS = 60_000

_NAME = 64
_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_END = struct.Struct("<4s4H2LH")
_DATE = 0x21  # 1980-01-01, the first day that zip can say
_HEADER = _LOCAL.size + _NAME
_OVERHEAD = _HEADER + _CENTRAL.size + _NAME


class Member(NamedTuple):
    """Where an object's bytes are."""

    pack: Path
    offset: int
    size: int

    def chunks(self) -> Iterator[bytes]:
        with open_regular(self.pack) as file:
            yield from _span(file, self.offset, self.size)


class PackWriter:
    """A pack under a `.partial` name, until `finish` makes it durable."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{os.urandom(12).hex()}{PARTIAL}"
        self.members: dict[str, Member] = {}
        self._file = self.path.open("xb", buffering=256 * 1024)
        self._size = 0
        self._directory: list[bytes] = []
        self._frame = blake3()

    def has_room(self, size: int) -> bool:
        count = len(self.members)
        total = self._size + size + (count + 2) * _OVERHEAD
        return not count or (total < PACK_BYTES and count < PACK_MEMBERS)

    def add(self, digest: str, data: bytes) -> None:
        self._file.write(self._enter(digest, zlib.crc32(data), len(data)))
        self._file.write(data)

    def add_stream(self, chunks: Iterable[bytes]) -> str:
        """Stores the only member of this pack, in one pass and bounded memory."""
        state, crc, size = hasher(), 0, 0
        self._file.write(bytes(_HEADER))
        for chunk in chunks:
            size += len(chunk)
            if size > limits.OBJECT_BYTES:
                raise InputError(f"a file is over the limit of {limits.OBJECT_BYTES:,} bytes")
            state.update(chunk)
            crc = zlib.crc32(chunk, crc)
            self._file.write(chunk)
        digest = PREFIX + state.hexdigest()
        self._file.seek(0)
        self._file.write(self._enter(digest, crc, size))
        self._file.seek(0, os.SEEK_END)
        return digest

    def _enter(self, digest: str, crc: int, size: int) -> bytes:
        name = digest.removeprefix(PREFIX).encode()
        shared = (10, 0, 0, 0, _DATE, crc, size, size, _NAME, 0)
        header = _LOCAL.pack(b"PK\3\4", *shared) + name
        self._directory.append(_CENTRAL.pack(b"PK\1\2", 10, *shared, 0, 0, 0, 0, self._size) + name)
        self._frame.update(header)
        self.members[digest] = Member(self.path, self._size + _HEADER, size)
        self._size += _HEADER + size
        return header

    def flush(self) -> None:
        self._file.flush()

    def finish(self) -> dict[str, Member]:
        directory, count = b"".join(self._directory), len(self.members)
        tail = directory + _END.pack(b"PK\5\6", 0, 0, count, count, len(directory), self._size, 64)
        comment = self._frame.update(tail).hexdigest()
        self._file.write(tail + comment.encode())
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        path = self.path.replace(self.path.with_name(f"{comment[:32]}.zip"))
        return {digest: Member(path, at, size) for digest, (_, at, size) in self.members.items()}

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        with suppress(OSError):  # Closing tries once more to write to a full disk.
            self._file.close()


def read_pack(path: Path) -> dict[str, Member]:
    """The members of a pack whose frame is whole. Their bytes are not read."""
    try:
        with open_regular(path) as file:
            return _members(path, file)
    except (OSError, ValueError, struct.error, zipfile.BadZipFile, NotImplementedError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise EvidenceError("corrupt-pack", f"store/{path.name}: damaged pack: {cause}") from None


def _members(path: Path, file: BinaryIO) -> dict[str, Member]:
    length, descriptor = os.fstat(file.fileno()).st_size, file.fileno()
    file.seek(max(0, length - (1 << 16) - _END.size - 20))
    tail = file.read()
    end = tail.rindex(b"PK\5\6")
    *_, directory_size, _, comment_size = _END.unpack_from(tail, end)
    if directory_size > PACK_MEMBERS * 256 or tail[:end][-20:].startswith(b"PK\6\7"):
        raise ValueError("its directory is over the size limit")
    comment = tail[end + _END.size :]
    if len(comment) != comment_size:
        raise ValueError("bytes follow its end")
    members: dict[str, Member] = {}
    frame, position = blake3(), 0
    for info in zipfile.ZipFile(file).infolist():
        digest = PREFIX + info.filename
        if digest in members:
            raise ValueError(f"it holds {info.filename} twice")
        if info.compress_type != zipfile.ZIP_STORED or info.compress_size != info.file_size:
            raise ValueError(f"{info.filename} is compressed")
        header = os.pread(descriptor, _HEADER, position)
        *_, name_size, extra_size = _LOCAL.unpack_from(header)
        if info.header_offset != position or name_size != _NAME:
            raise ValueError(f"{info.filename} is not where the directory says, or is no digest")
        frame.update(header)
        members[digest] = Member(path, position + _HEADER + extra_size, info.file_size)
        position += _HEADER + extra_size + info.file_size
    if position + directory_size + _END.size + comment_size != length:
        raise ValueError("its members do not fill it")
    frame.update(os.pread(descriptor, directory_size + _END.size, position))
    if comment and comment != frame.hexdigest().encode():
        raise ValueError("its zip headers were changed")
    return members


def damaged(path: Path, members: dict[str, Member]) -> list[str]:
    """The members whose bytes no longer have the digest that names them."""
    found = []
    with open_regular(path) as file:
        for digest, (_, offset, size) in members.items():
            state = hasher() if size > CHUNK else blake3()
            for chunk in _span(file, offset, size):
                state.update(chunk)
            if PREFIX + state.hexdigest() != digest:
                found.append(digest)
    return found


def _span(file: BinaryIO, offset: int, size: int) -> Iterator[bytes]:
    for at in range(offset, offset + size, CHUNK):
        yield os.pread(file.fileno(), min(CHUNK, offset + size - at), at)
