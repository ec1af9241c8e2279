"""Reads packs: uncompressed zip files whose members are named by their BLAKE3 digests.

The names vouch for the members' bytes. The zip comment vouches for the rest: it is the BLAKE3 of
every other byte before it, so no byte of a pack can change unnoticed. A pack that another zip
tool rewrote has no comment, and stands on its members alone.

`zipfile` is not used, because a reader must refuse much that zip allows.
"""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from governor.model.errors import EvidenceError, cause_of
from governor.seal.container import Reader
from governor.seal.digests import CHUNK, PREFIX, digest_of, digest_of_stream

PACK_MEMBERS = 60_000
NAME_BYTES = 64
END = struct.Struct("<4s4H2LH")

_LOCAL = struct.Struct("<4s22x2H")  # Signature, and the sizes of the name and the extra field.
_ENTRY = struct.Struct("<4s6xH8x2L3H8xL")  # What a reader needs of an entry in the directory.
HEADER_BYTES = _LOCAL.size + NAME_BYTES
ENTRY_BYTES = _ENTRY.size


class PackMember(NamedTuple):
    """Where an object's bytes are."""

    pack: Path
    offset: int
    size: int


def read_pack(path: Path, open_pack: Callable[[Path], Reader]) -> dict[str, PackMember]:
    """Check a pack's frame and return its members. Their bytes are not read."""
    try:
        return _read_members(path, open_pack(path))
    except (OSError, ValueError, struct.error) as error:
        message = f"store/{path.name}: damaged pack: {cause_of(error)}"
        raise EvidenceError("corrupt-pack", message) from None


def digest_of_member(pack: Reader, member: PackMember) -> str:
    """Hash the bytes that the pack holds for this member."""
    if member.size <= CHUNK:
        return digest_of(pack.read(member.offset, member.size))
    return digest_of_stream(pack.chunks(member.offset, member.size))


def _read_end(pack: Reader) -> tuple[int, int, int, bytes]:
    """Return the number of members, the directory's offset and size, and the comment."""
    start = max(0, pack.size - (1 << 16) - END.size)
    tail = pack.read(start, pack.size - start)
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise ValueError("it is cut short, or is no zip file")
    *_, count, directory_size, directory_at, comment_size = END.unpack_from(tail, end)
    comment = tail[end + END.size :]
    if directory_size > PACK_MEMBERS * 256:
        raise ValueError("its directory is over the size limit")
    if len(comment) != comment_size:
        raise ValueError("bytes follow its end")
    if directory_at + directory_size != start + end:
        raise ValueError("its directory is not where its end says")
    return count, directory_at, directory_size, comment


def _read_members(path: Path, pack: Reader) -> dict[str, PackMember]:
    count, directory_at, directory_size, comment = _read_end(pack)
    directory = pack.read(directory_at, directory_size + END.size)
    members: dict[str, PackMember] = {}
    headers = []
    header_at = entry_at = 0
    while entry_at < directory_size:
        entry = _ENTRY.unpack_from(directory, entry_at)
        magic, method, stored_size, size, name_size, extra_size, note_size, offset = entry
        name_at = entry_at + ENTRY_BYTES
        name = directory[name_at : name_at + name_size]
        entry_at = name_at + name_size + extra_size + note_size
        text = name.decode(errors="replace")
        digest = PREFIX + text
        if digest in members:
            raise ValueError(f"it holds {text} twice")
        if method or stored_size != size:
            raise ValueError(f"{text} is compressed")
        header = pack.read(header_at, HEADER_BYTES)
        headers.append(header)
        local_magic, name_size, extra_size = _LOCAL.unpack_from(header)
        found = magic, local_magic, offset, name_size, header[_LOCAL.size :]
        if found != (b"PK\1\2", b"PK\3\4", header_at, NAME_BYTES, name):
            raise ValueError(f"{text} is not where the directory says, or is no digest")
        data_at = header_at + HEADER_BYTES + extra_size
        members[digest] = PackMember(path, data_at, size)
        header_at = data_at + size
    if (header_at, entry_at, len(members)) != (directory_at, directory_size, count):
        raise ValueError("its members do not fill it")
    if comment and comment != blake3(b"".join([*headers, directory])).hexdigest().encode():
        raise ValueError("its zip headers were changed")
    return members
