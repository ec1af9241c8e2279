"""Merkle trees: one node a directory. spec/core.md gives the byte encoding."""

import os
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from governor.model import limits
from governor.model.errors import EvidenceError, InputError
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
# These two bound the memory that decoded nodes take.
_CACHED_NODES = 8192
_CACHED_WIDTH = 64


class Entry(NamedTuple):
    """One name in a folder. A file or folder has a digest, a link a target, and a file a size."""

    kind: str
    mode: int
    size: int = 0
    digest: str = ""
    target: bytes = b""


Node = dict[bytes, Entry]


def folder(digest: str, mode: int = 0o755) -> Entry:
    """Return the entry of a folder."""
    return Entry(FOLDER, mode, 0, digest)


def shown(path: bytes) -> str:
    """Return a path as text, with any byte that is not UTF-8 spelled out."""
    return path.decode(errors="backslashreplace")


def encode_node(node: Node) -> bytes:
    """Return the bytes that stand for a folder."""
    parts = [_MAGIC]
    for name, (kind, mode, size, digest, target) in sorted(node.items()):
        ref = bytes.fromhex(digest[len(PREFIX) :]) if digest else target
        parts += (_ENTRY.pack(ord(kind), mode, size, len(name), len(ref)), name, ref)
    return b"".join(parts)


def decode_node(data: bytes) -> Node:
    """Read a node. Only what `encode_node` can write is accepted, so a folder has one encoding."""
    if not data.startswith(_MAGIC):
        raise ValueError("not a tree node")
    node: Node = {}
    at = len(_MAGIC)
    previous = b""
    while at < len(data):
        name_at = at + _ENTRY.size
        if name_at > len(data):
            raise ValueError("cut short")
        code, mode, size, name_size, ref_size = _ENTRY.unpack_from(data, at)
        kind = chr(code)
        ref_at = name_at + name_size
        at = ref_at + ref_size
        name = data[name_at:ref_at]
        ref = data[ref_at:at]
        if name <= previous or name in (b".", b"..") or b"/" in name or b"\0" in name:
            raise ValueError(f"the name {shown(name)!r} is unsafe or out of order")
        if at > len(data) or mode > 0o7777 or (size and kind != FILE):
            raise ValueError(f"bad entry {shown(name)!r}")
        if kind in (FILE, FOLDER) and ref_size == 32:
            node[name] = Entry(kind, mode, size, PREFIX + ref.hex())
        elif kind == LINK and ref and b"\0" not in ref:
            node[name] = Entry(kind, mode, target=ref)
        elif kind in (FIFO, SOCKET, DEVICE) and not ref:
            node[name] = Entry(kind, mode)
        else:
            raise ValueError(f"bad entry {shown(name)!r}")
        previous = name
    return node


def read_node(objects: Objects, digest: str) -> Node:
    """Return a folder's entries in order, as a dict that the caller may change."""
    node = objects.nodes.get(digest)
    if node is None or digest not in objects:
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
    """Store a node, and return its digest."""
    data = encode_node(node)
    if len(data) > limits.TEXT_BYTES:
        raise InputError(
            f"a folder's list of {len(node):,} names is over the limit of {limits.TEXT_BYTES:,} bytes"
        )
    return batch.put(data)


def walk(objects: Objects, tree: str, prefix: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
    """Yield every path with its entry, each folder before what it holds."""
    open_folders = [(prefix, iter(read_node(objects, tree).items()))]
    while open_folders:
        prefix, entries = open_folders[-1]
        for name, entry in entries:
            path = prefix + name
            yield path, entry
            if entry.kind == FOLDER:
                require_depth(path + b"/")
                open_folders.append((path + b"/", iter(read_node(objects, entry.digest).items())))
                break
        else:
            open_folders.pop()


def lookup(objects: Objects, tree: str, path: str | bytes) -> Entry | None:
    """Return the entry at a path, or None. Links on the way are not followed."""
    entry: Entry | None = folder(tree)
    for name in _parts(path):
        if entry is None or entry.kind != FOLDER:
            return None
        entry = read_node(objects, entry.digest).get(name)
    return entry


def graft(batch: Writable, tree: str, edits: Mapping[bytes, Entry | None]) -> str:
    """Return the tree with an entry put at each path. An entry of None removes the path."""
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


class Extent(NamedTuple):
    """How large a tree is once it is expanded."""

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
        """Return a tree's extent, or raise EvidenceError if it is over a limit."""
        if level > limits.TREE_DEPTH:
            raise _too_deep()
        if tree in self.nodes:
            return self.nodes[tree]
        if tree in self._faults:
            raise self._faults[tree].with_traceback(None)
        try:
            return self.measure_node(tree, read_node(self._objects, tree), level)
        except EvidenceError as problem:
            self._faults[tree] = EvidenceError(problem.kind, problem.message)
            raise

    def measure_node(self, tree: str, node: Node, level: int = 0) -> Extent:
        """Measure a tree whose top node is at hand."""
        entries = len(node)
        files = size = depth = 0
        for entry in node.values():
            if entry.kind == FILE:
                self.blobs.add((entry.digest, entry.size))
                files += 1
                size += entry.size
            elif entry.kind == FOLDER:
                below = self.measure(entry.digest, level + 1)
                entries += below.entries
                files += below.files
                size += below.size
                depth = max(depth, below.depth + 1)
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


def require_depth(prefix: bytes) -> None:
    """Raise EvidenceError for a folder that lies too deep."""
    if prefix.count(b"/") > limits.TREE_DEPTH:
        raise _too_deep()


def _too_deep() -> EvidenceError:
    return EvidenceError("limit", f"store: a tree is over {limits.TREE_DEPTH} folders deep")
