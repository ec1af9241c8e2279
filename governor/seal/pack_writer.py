"""Writes a pack, in the form that `pack.py` describes."""

import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3

from governor.model import limits
from governor.model.errors import InputError
from governor.seal.background_file import BackgroundFile
from governor.seal.digests import PREFIX, hasher
from governor.seal.files import PARTIAL
from governor.seal.pack import END, ENTRY_BYTES, HEADER_BYTES, NAME_BYTES, PACK_MEMBERS, PackMember

PACK_BYTES = 64 * limits.MIB

_LOCAL_HEADER = struct.Struct("<4s5H3L2H")
# An entry of the directory: signature, version, the local header's fields, offset and name.
_ENTRY = struct.Struct("<4sH26s10xL64s")
_VERSION = 10  # Zip 1.0.
_DATE = 0x21  # 1980-01-01, the first day that zip can say.
_COMMENT_BYTES = 64
_MEMBER_OVERHEAD = HEADER_BYTES + ENTRY_BYTES + NAME_BYTES


class PackWriter:
    """A pack under a `.partial` name, until `finish` makes it durable."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{os.urandom(12).hex()}{PARTIAL}"
        self.members: dict[str, PackMember] = {}
        self._file = BackgroundFile(self.path)
        self._size = 0
        self._readable_size = 0
        self._headers: list[bytes] = []

    def has_room(self, size: int) -> bool:
        """Return whether an object of this size still fits. The first one always does."""
        count = len(self.members)
        total = self._size + size + (count + 2) * _MEMBER_OVERHEAD
        return not count or (total < PACK_BYTES and count < PACK_MEMBERS)

    def add(self, digest: str, data: bytes) -> None:
        """Add an object that is held in memory."""
        header = self._add_member(digest, zlib.crc32(data), len(data))
        self._file.write(header, data)

    def add_stream(self, chunks: Iterable[bytes]) -> str:
        """Store the only member of this pack in one pass and bounded memory, and return its digest."""
        state = hasher()
        crc = size = 0
        self._file.write(bytes(HEADER_BYTES))
        for chunk in chunks:
            size += len(chunk)
            if size > limits.OBJECT_BYTES:
                raise InputError(f"a file is over the limit of {limits.OBJECT_BYTES:,} bytes")
            state.update(chunk)
            crc = zlib.crc32(chunk, crc)
            self._file.write(chunk)
        digest = PREFIX + state.hexdigest()
        self._file.replace_start(self._add_member(digest, crc, size))
        return digest

    def locate(self, digest: str) -> PackMember:
        """Return where a member is, once its bytes can be read there."""
        member = self.members[digest]
        if member.offset + member.size > self._readable_size:
            self._file.flush()
            self._readable_size = self._size
        return member

    def finish(self) -> dict[str, PackMember]:
        """Write the directory, give the pack its name, and return its members."""
        count = len(self.members)
        directory = b"".join(map(_directory_entry, self._headers, self.members.values()))
        end = END.pack(b"PK\5\6", 0, 0, count, count, len(directory), self._size, _COMMENT_BYTES)
        comment = blake3(b"".join([*self._headers, directory, end])).hexdigest()
        self._file.write(directory, end, comment.encode())
        self._file.close_synced()
        path = self.path.replace(self.path.with_name(f"{comment[:32]}.zip"))
        return {
            digest: PackMember(path, offset, size)
            for digest, (_, offset, size) in self.members.items()
        }

    def discard(self) -> None:
        """Remove the unfinished pack."""
        self.path.unlink(missing_ok=True)
        self._file.close()

    def _add_member(self, digest: str, crc: int, size: int) -> bytes:
        """Note the next member, and return its local header."""
        fields = _LOCAL_HEADER.pack(
            b"PK\3\4", _VERSION, 0, 0, 0, _DATE, crc, size, size, NAME_BYTES, 0
        )
        header = fields + digest[-NAME_BYTES:].encode()
        self._headers.append(header)
        self.members[digest] = PackMember(self.path, self._size + HEADER_BYTES, size)
        self._size += HEADER_BYTES + size
        return header


def _directory_entry(header: bytes, member: PackMember) -> bytes:
    header_offset = member.offset - HEADER_BYTES
    return _ENTRY.pack(b"PK\1\2", _VERSION, header[4:], header_offset, header[-NAME_BYTES:])
