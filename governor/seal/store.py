"""Reads the content-addressed store, which is a folder of packs. `batch.py` adds to it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.seal.container import Container, Folder, Reader
from governor.seal.digests import CHUNK, PREFIX, digest_of, hasher
from governor.seal.files import PARTIAL
from governor.seal.pack import PackMember, digest_of_member, read_pack

if TYPE_CHECKING:
    from governor.seal.batch import Batch
    from governor.seal.tree import Node

STREAMED = 2 * CHUNK  # An object over this size is never held in memory.


class Objects:
    """Reads objects by digest, and never returns bytes that do not match it."""

    open_pack: Callable[[Path], Reader]
    nodes: "dict[str, Node]"  # A cache of the tree nodes that were decoded before.

    def locate(self, digest: str) -> PackMember | None:
        """Return where the object is, or None if it is absent."""
        raise NotImplementedError

    def __contains__(self, digest: str) -> bool:
        return self.locate(digest) is not None

    def member(self, digest: str) -> PackMember:
        """Return where the object is, or raise EvidenceError."""
        member = self.locate(digest)
        if member is None:
            raise EvidenceError("missing-object", f"store: object {digest} is missing")
        return member

    def size(self, digest: str) -> int:
        """Return the object's size in bytes."""
        return self.member(digest).size

    def chunks(self, digest: str) -> Iterator[bytes]:
        """Yield the object's bytes. If they were altered, raise after the last chunk at the latest."""
        pack, offset, size = self.member(digest)
        if size <= CHUNK:
            data = self.open_pack(pack).read(offset, size)
            if digest_of(data) != digest:
                raise _altered(pack, digest)
            if data:
                yield data
            return
        state = hasher()
        for chunk in self.open_pack(pack).chunks(offset, size):
            state.update(chunk)
            yield chunk
        if PREFIX + state.hexdigest() != digest:
            raise _altered(pack, digest)

    def read(self, digest: str, limit: int = limits.TEXT_BYTES) -> bytes:
        """Return the whole object, unless it is over the limit."""
        if self.size(digest) > limit:
            raise EvidenceError("limit", f"store: object {digest} is over {limit:,} bytes")
        return b"".join(self.chunks(digest))

    def excerpt(self, digest: str | None, limit: int) -> tuple[str, bool]:
        """Return the object's first bytes as text, and whether there were more."""
        if digest is None:
            return "", False
        start = b""
        for chunk in self.chunks(digest):
            start += chunk[: limit - len(start)]
        return start.decode(errors="replace"), self.size(digest) > limit


class Store(Objects):
    """The objects in a folder of packs. `problems` has one for each pack that cannot be opened."""

    def __init__(self, where: Path | Container) -> None:
        files = Folder(where) if isinstance(where, Path) else where
        self.folder = files.path
        self.open_pack = lru_cache(maxsize=16)(lambda pack: files.open(pack.name))
        self.nodes = {}
        self.large_sizes: set[int] = set()
        self.problems: list[EvidenceError] = []
        self._packs: dict[Path, dict[str, PackMember]] = {}
        self._index: dict[str, PackMember] = {}
        for name in files.names():
            if not name.endswith(PARTIAL):
                try:
                    self.add_pack(read_pack(self.folder / name, self.open_pack))
                except EvidenceError as problem:
                    self.problems.append(problem)

    def locate(self, digest: str) -> PackMember | None:
        return self._index.get(digest)

    def add_pack(self, members: dict[str, PackMember]) -> None:
        """Index the members of one durable pack."""
        if members:
            self._packs[next(iter(members.values())).pack] = members
            self._index.update(members)
            self.large_sizes.update(m.size for m in members.values() if m.size > STREAMED)

    def check(self) -> list[EvidenceError]:
        """Hash every member of every pack, and return the problems."""
        problems = list(self.problems)
        for path, members in self._packs.items():
            pack = self.open_pack(path)
            for digest, member in members.items():
                if digest_of_member(pack, member) != digest:
                    problems.append(_altered(path, digest))
        return problems

    def batch(self) -> "Batch":
        """Begin to add objects. A reader never calls this, and so never loads the writing code."""
        from governor.seal.batch import Batch

        return Batch(self)


def _altered(pack: Path, digest: str) -> EvidenceError:
    return EvidenceError("corrupt-object", f"store/{pack.name}: object {digest} was altered")
