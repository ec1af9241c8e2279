"""New objects that are held in memory alone, for a reader that must build a tree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Union

from governor.seal.digests import digest_of
from governor.seal.pack import PackMember
from governor.seal.store import Objects

if TYPE_CHECKING:
    from governor.seal.batch import Batch


class Memory(Objects):
    """Reads what it was given, and otherwise what lies `below`."""

    def __init__(self, below: Objects) -> None:
        self.open_pack = below.open_pack
        self.nodes = below.nodes
        self._below = below
        self._held: dict[str, bytes] = {}

    def __contains__(self, digest: str) -> bool:
        return digest in self._held or digest in self._below

    def locate(self, digest: str) -> PackMember | None:
        return self._below.locate(digest)

    def size(self, digest: str) -> int:
        return len(self._held[digest]) if digest in self._held else self._below.size(digest)

    def chunks(self, digest: str) -> Iterator[bytes]:
        return iter([self._held[digest]]) if digest in self._held else self._below.chunks(digest)

    def put(self, data: bytes) -> str:
        """Hold the bytes, and return their digest."""
        digest = digest_of(data)
        self._held[digest] = data
        return digest


Writable = Union["Batch", Memory]
