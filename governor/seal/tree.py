"""Merkle trees: one node a directory. spec/core.md gives the byte encoding."""

import os
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.seal.batch import Batch
from governor.seal.digests import PREFIX, digest_of
from governor.seal.memory import Writable
from governor.seal.store import Objects

FILE, FOLDER, LINK, FIFO, SOCKET, DEVICE = "fdlpsc"
KIND_NAMES = {
    FILE: "file",
    FOLDER: "folder",
    LINK: "link",
    FIFO: "FIFO",
    SOCKET: "socket",
    DEVICE: "device",
}

_MAGIC = b"governor-tree/1\n"
_ENTRY = struct.Struct(">BHQHH")
EMPTY = digest_of(_MAGIC)
_CACHED_NODES, _CACHED_WIDTH = 8192, 64  # bounds the memory that decoded nodes take


class Entry(NamedTuple):
    """A file or folder has a digest, a link has a target, and only a file has a size."""

    kind: str
    mode: int
    size: int = 0
    digest: str = ""
    target: bytes = b""


Node = dict[bytes, Entry]


def folder(digest: str, mode: int = 0o755) -> Entry:
    return Entry(FOLDER, mode, 0, digest)


def shown(path: bytes) -> str:
    """A path as text, with any byte that is not UTF-8 spelled out."""
    return path.decode(errors="backslashreplace")


def encode_node(node: Node) -> bytes:
    parts = [_MAGIC]
    for name, (kind, mode, size, digest, target) in sorted(node.items()):
        ref = bytes.fromhex(digest[len(PREFIX) :]) if digest else target
        parts += (_ENTRY.pack(ord(kind), mode, size, len(name), len(ref)), name, ref)
    return b"".join(parts)


def decode_node(data: bytes) -> Node:
    """Accepts only what `encode_node` can write, so each directory has one encoding."""
    if not data.startswith(_MAGIC):
        raise ValueError("not a tree node")
    node: Node = {}
    at, last = len(_MAGIC), b""
    while at < len(data):
        if at + _ENTRY.size > len(data):
            raise ValueError("cut short")
        code, mode, size, name_size, ref_size = _ENTRY.unpack_from(data, at)
        start = at + _ENTRY.size
        at = start + name_size + ref_size
        kind, name, ref = chr(code), data[start : start + name_size], data[start + name_size : at]
        if name <= last or name in (b".", b"..") or b"/" in name or b"\0" in name:
            raise ValueError(f"the name {shown(name)!r} is unsafe or out of order")
        if at > len(data) or mode > 0o7777 or (size and kind != FILE):
            raise ValueError(f"bad entry {shown(name)!r}")
        if kind in (FILE, FOLDER) and ref_size == 32:
            node[name] = Entry(kind, mode, size, PREFIX + ref.hex())
        elif (kind == LINK and ref and b"\0" not in ref) or (
            kind in (FIFO, SOCKET, DEVICE) and not ref
        ):
            node[name] = Entry(kind, mode, target=ref)
        else:
            raise ValueError(f"bad entry {shown(name)!r}")
        last = name
    return node


def read_node(objects: Objects, digest: str) -> Node:
    """The caller's own copy."""
    if (node := objects.nodes.get(digest)) is None or digest not in objects:
        try:
            node = decode_node(objects.read(digest))
        except ValueError as error:
            raise EvidenceError("malformed", f"store: tree {digest}: {error}") from None
        if len(objects.nodes) >= _CACHED_NODES:
            objects.nodes.clear()
        if len(node) <= _CACHED_WIDTH:
            objects.nodes[digest] = node
    return dict(node)


def put_node(batch: Writable, node: Node) -> str:
    if len(data := encode_node(node)) > limits.TEXT_BYTES:
        raise InputError(
            f"a folder's list of {len(node):,} names is over the limit of {limits.TEXT_BYTES:,} bytes"
        )
    return batch.put(data)


def walk(objects: Objects, tree: str, prefix: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
    """Every path with its entry, each folder before what it holds."""
    _require_depth(prefix)
    for name, entry in read_node(objects, tree).items():
        yield prefix + name, entry
        if entry.kind == FOLDER:
            yield from walk(objects, entry.digest, prefix + name + b"/")


def changes(
    objects: Objects, before: str | None, after: str | None, prefix: bytes = b""
) -> Iterator[tuple[bytes, Entry | None, Entry | None]]:
    """Each path whose own entry differs. Equal subtrees are not read."""
    if before == after:
        return
    _require_depth(prefix)
    old, new = (read_node(objects, tree) if tree else {} for tree in (before, after))
    for name in sorted(old.keys() | new.keys()):
        was, now = old.get(name), new.get(name)
        below = [entry.digest if entry and entry.kind == FOLDER else None for entry in (was, now)]
        if was != now and not (was and now and all(below) and was.mode == now.mode):
            yield prefix + name, was, now
        yield from changes(objects, below[0], below[1], prefix + name + b"/")


def lookup(objects: Objects, tree: str, path: str | bytes) -> Entry | None:
    """Links on the way are not followed."""
    entry: Entry | None = folder(tree)
    for name in _parts(path):
        if entry is None or entry.kind != FOLDER:
            return None
        entry = read_node(objects, entry.digest).get(name)
    return entry


def graft(batch: Writable, tree: str, edits: Mapping[bytes, Entry | None]) -> str:
    """The tree with an entry put at each path, or with None removed from it."""
    node = {} if tree == EMPTY else read_node(batch, tree)
    deeper: dict[bytes, dict[bytes, Entry | None]] = {}
    for path, entry in edits.items():
        name, *rest = _parts(path)
        if rest:
            deeper.setdefault(name, {})[b"/".join(rest)] = entry
        elif entry:
            node[name] = entry
        else:
            node.pop(name, None)
    for name, below in deeper.items():
        parent = node.get(name)
        if parent is None or parent.kind != FOLDER:
            if not any(below.values()):
                continue
            parent = folder(EMPTY)
        node[name] = folder(graft(batch, parent.digest, below), parent.mode)
    return put_node(batch, node)


def overlay(batch: Batch, tree: str, top: str) -> str:
    """Both trees in one. Folders merge, and otherwise the top one wins."""
    node = read_node(batch, tree)
    for name, entry in read_node(batch, top).items():
        under = node.get(name)
        if under and under.kind == entry.kind == FOLDER:
            entry = folder(overlay(batch, under.digest, entry.digest), entry.mode)
        node[name] = entry
    return put_node(batch, node)


class Extent(NamedTuple):
    entries: int
    files: int
    size: int
    depth: int


class Survey:
    """Measures trees as they would be once expanded, reading each distinct node once.

    `blobs` gathers the file objects that the surveyed trees name, with their stated sizes.
    """

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self.nodes: dict[str, Extent] = {}
        self.blobs: set[tuple[str, int]] = set()
        self._faults: dict[str, EvidenceError] = {}

    def measure(self, tree: str, level: int = 0) -> Extent:
        if level > limits.TREE_DEPTH:
            raise _too_deep()
        if (known := self.nodes.get(tree)) is not None:
            return known
        if (fault := self._faults.get(tree)) is not None:
            raise fault.with_traceback(None)
        try:
            return self.note(tree, read_node(self._objects, tree), level)
        except EvidenceError as problem:
            self._faults[tree] = EvidenceError(problem.kind, problem.message)
            raise

    def note(self, tree: str, node: Node, level: int = 0) -> Extent:
        """Measures a tree whose top node is at hand."""
        entries, files, size, depth = len(node), 0, 0, 0
        for entry in node.values():
            if entry.kind == FILE:
                self.blobs.add((entry.digest, entry.size))
                files, size = files + 1, size + entry.size
            elif entry.kind == FOLDER:
                below = self.measure(entry.digest, level + 1)
                entries, depth = entries + below.entries, max(depth, below.depth + 1)
                files, size = files + below.files, size + below.size
        if depth > limits.TREE_DEPTH:
            raise _too_deep()
        if entries > limits.TREE_ENTRIES or size > limits.TREE_BYTES:
            raise EvidenceError(
                "limit",
                f"store: tree {tree} expands past {limits.TREE_ENTRIES:,} entries "
                f"or {limits.TREE_BYTES:,} bytes",
            )
        self.nodes[tree] = Extent(entries, files, size, depth)
        return self.nodes[tree]


def _parts(path: str | bytes) -> list[bytes]:
    return [part for part in os.fsencode(path).split(b"/") if part not in (b"", b".")]


def _require_depth(prefix: bytes) -> None:
    if prefix.count(b"/") > limits.TREE_DEPTH:
        raise _too_deep()


def _too_deep() -> EvidenceError:
    return EvidenceError("limit", f"store: a tree is over {limits.TREE_DEPTH} folders deep")
