"""Writes a tree as git's pack and index, following gitformat-pack and gitformat-index.

`git fast-import` and `git update-index` give the same repository, but hash every byte several
times. Nothing here is evidence, and sealing never reads it.
"""

import hashlib
import os
import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, LINK, read_node

_COMMIT = b"tree %b\nauthor %b\ncommitter %b\n\nStart\n"
_AUTHOR = b"dev <dev@localhost> 946684800 +0000"
_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3}
_INDEX_ENTRY = struct.Struct(">10L20sH")
_WORD = 0xFFFF_FFFF
_BUFFER_BYTES = 1 << 18
_PACK_HEADER_BYTES = 12
_BLOCK_BYTES = 0xFFFF
_ZLIB_HEADER = b"\x78\x01"
_LAST_BLOCK = b"\1\0\0\xff\xff"
_NEAR = 1 << 31  # Offsets from here on are listed in a table of 64-bit numbers.


class Tracked(NamedTuple):
    """A file of the commit, with git's mode and id for it."""

    path: bytes
    mode: int
    sha: bytes


class Commit(NamedTuple):
    """A commit's id, and its files in the order of git's index."""

    sha: str
    files: list[Tracked]


def write_pack(objects: Objects, tree: str, folder: Path, without: Container[bytes]) -> Commit:
    """Write one commit of the tree, less the files `without`, as an uncompressed pack and its .idx."""
    draft = folder / "draft"
    files: list[Tracked] = []
    with draft.open("w+b", buffering=_BUFFER_BYTES) as file:
        pack = _Pack(file)
        top = pack.put(b"tree", b"".join(_listing(objects, pack, tree, b"", files, without)))
        commit = pack.put(b"commit", _COMMIT % (top.hex().encode(), _AUTHOR, _AUTHOR))
        checksum = pack.finish()
    draft.rename(folder / f"pack-{checksum.hex()}.pack")
    (folder / f"pack-{checksum.hex()}.idx").write_bytes(_with_checksum(*pack.idx(), checksum))
    return Commit(commit.hex(), files)


def write_index(work: Path, files: list[Tracked], differs: Callable[[bytes], bool]) -> None:
    """Write .git/index. As a checkout does, it notes the status of each file that equals the commit's."""
    root = os.fsencode(work) + b"/"
    parts = [b"DIRC", _words([2, len(files)])]
    for path, mode, sha in files:
        fields = (0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
        if not differs(path):
            with suppress(PermissionError):
                status = os.lstat(root + path)
                fields = (
                    *divmod(status.st_ctime_ns, 10**9),
                    *divmod(status.st_mtime_ns, 10**9),
                    status.st_dev & _WORD,
                    status.st_ino & _WORD,
                    mode,
                    status.st_uid,
                    status.st_gid,
                    status.st_size & _WORD,
                )
        padding = bytes(8 - (_INDEX_ENTRY.size + len(path)) % 8)
        parts += (_INDEX_ENTRY.pack(*fields, sha, min(len(path), 0xFFF)), path, padding)
    (work / ".git/index").write_bytes(_with_checksum(*parts))


def _listing(
    objects: Objects,
    pack: "_Pack",
    tree: str,
    prefix: bytes,
    files: list[Tracked],
    without: Container[bytes],
) -> Iterator[bytes]:
    """Yield the lines of a git tree. What they name is put into the pack, and added to `files`.

    Git has no empty folders or special files, and no path with .git.
    """
    node = read_node(objects, tree)
    for name in sorted(node, key=lambda name: name + b"/" if node[name].kind == FOLDER else name):
        entry = node[name]
        path = prefix + name
        if name.lower() == b".git" or entry.kind not in (FILE, FOLDER, LINK):
            continue
        if entry.kind == FOLDER:
            below = b"".join(_listing(objects, pack, entry.digest, path + b"/", files, without))
            if below:
                yield b"40000 %b\0%b" % (name, pack.put(b"tree", below))
            continue
        if path in without:
            continue
        if entry.kind == LINK:
            mode = 0o120000
            sha = pack.put(b"blob", entry.target)
        else:
            mode = 0o100755 if entry.mode & 0o100 else 0o100644
            sha = pack.put_stream(b"blob", entry.size, objects.chunks(entry.digest))
        files.append(Tracked(path, mode, sha))
        yield b"%o %b\0%b" % (mode, name, sha)


class _Pack:
    """A pack file that is being written."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = file.write(bytes(_PACK_HEADER_BYTES))
        self._places: dict[bytes, tuple[int, int]] = {}  # each object's offset and CRC, by its id

    def put(self, kind: bytes, data: bytes) -> bytes:
        """Add an object, and return its id."""
        return self.put_stream(kind, len(data), [data])

    def put_stream(self, kind: bytes, size: int, chunks: Iterable[bytes]) -> bytes:
        """Add an object in deflate's uncompressed blocks, and return its id."""
        hasher = hashlib.sha1(b"%b %d\0" % (kind, size), usedforsecurity=False)
        start = self._end
        adler = 1
        crc = self._write(_object_header(kind, size) + _ZLIB_HEADER, 0)
        for chunk in chunks:
            hasher.update(chunk)
            adler = zlib.adler32(chunk, adler)
            for at in range(0, len(chunk), _BLOCK_BYTES):
                block = chunk[at : at + _BLOCK_BYTES]
                crc = self._write(struct.pack("<xHH", len(block), len(block) ^ 0xFFFF) + block, crc)
        crc = self._write(_LAST_BLOCK + _words([adler]), crc)
        sha = hasher.digest()
        if sha in self._places:  # The next object overwrites this second copy.
            self._end = self._file.seek(start)
        else:
            self._places[sha] = (start, crc)
        return sha

    def _write(self, data: bytes, crc: int) -> int:
        self._end += self._file.write(data)
        return zlib.crc32(data, crc)

    def finish(self) -> bytes:
        """Write the header and the checksum, and return the checksum."""
        self._file.truncate()
        self._file.seek(0)
        self._file.write(b"PACK" + _words([2, len(self._places)]))
        self._file.seek(0)
        checksum = hashlib.sha1(usedforsecurity=False)
        while chunk := self._file.read(_BUFFER_BYTES):
            checksum.update(chunk)
        self._file.write(checksum.digest())
        return checksum.digest()

    def idx(self) -> list[bytes]:
        """Return the parts of a version 2 .idx file, up to its checksums."""
        ids = sorted(self._places)
        offsets, crcs = zip(*(self._places[sha] for sha in ids), strict=True)
        fanout = [bisect_right(ids, first, key=lambda sha: sha[0]) for first in range(256)]
        near = []
        far: list[int] = []
        for offset in offsets:
            if offset < _NEAR:
                near.append(offset)
            else:
                near.append(1 << 31 | len(far))
                far.append(offset)
        far_table = struct.pack(f">{len(far)}Q", *far)
        return [b"\xfftOc", _words([2, *fanout]), *ids, _words([*crcs, *near]), far_table]


def _object_header(kind: bytes, size: int) -> bytes:
    """Return an object's header in a Git pack.

    The first byte has the type and four bits of the size, and each further byte seven more.
    """
    header = bytearray([_TYPES[kind] << 4 | size & 15])
    rest = size >> 4
    while rest:
        header[-1] |= 128
        header.append(rest & 127)
        rest >>= 7
    return bytes(header)


def _words(numbers: list[int]) -> bytes:
    return struct.pack(f">{len(numbers)}L", *numbers)


def _with_checksum(*parts: bytes) -> bytes:
    data = b"".join(parts)
    return data + hashlib.sha1(data, usedforsecurity=False).digest()
