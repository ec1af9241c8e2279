"""Adds objects to a store, all at once or not at all."""

from collections.abc import Iterable
from itertools import chain
from typing import Self

from governor.seal.digests import digest_of
from governor.seal.durable import sync_folder
from governor.seal.pack import PackMember
from governor.seal.pack_writer import PackWriter
from governor.seal.room import release
from governor.seal.store import STREAMED, Objects, Store


class Batch(Objects):
    """New objects, readable at once, and part of the store only after `commit`.

    Leaving the `with` block discards whatever was not committed. Each thread has its own batch.
    """

    def __init__(self, store: Store) -> None:
        self.open_pack = store.open_pack
        self.nodes = store.nodes
        self._store = store
        self._writers: list[PackWriter] = []
        self._filling: PackWriter | None = None
        self._pending: dict[str, PackWriter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._discard()

    def __contains__(self, digest: str) -> bool:
        return digest in self._pending or digest in self._store

    def locate(self, digest: str) -> PackMember | None:
        writer = self._pending.get(digest)
        if writer is None:
            return self._store.locate(digest)
        return writer.locate(digest)

    def put(self, data: bytes) -> str:
        """Store the bytes unless they are there already, and return their digest."""
        digest = digest_of(data)
        if digest not in self._pending and self._store.locate(digest) is None:
            if self._filling is None or not self._filling.has_room(len(data)):
                self._filling = self._new_pack()
            self._filling.add(digest, data)
            self._pending[digest] = self._filling
        return digest

    def put_stream(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        """Store any number of bytes in bounded memory, and return their digest and size."""
        rest = iter(chunks)
        start = []
        size = 0
        for chunk in rest:
            start.append(chunk)
            size += len(chunk)
            if size > STREAMED:
                return self._put_large(chain(start, rest))
        return self.put(b"".join(start)), size

    def may_hold(self, size: int) -> bool:
        """Return whether the store has a large object of this size, so that hashing first may pay."""
        return size in self._store.large_sizes

    def commit(self) -> None:
        """Make every object durable. Only then may a manifest name one, or another batch skip it."""
        packs = [writer.finish() for writer in self._writers]
        self._start_empty()
        if packs:
            sync_folder(self._store.folder)
        for members in packs:
            self._store.add_pack(members)

    def make_room(self) -> None:
        """Start again empty and give up the store's reserve, after a write found the disk full."""
        self._discard()
        self._start_empty()
        release(self._store.folder)

    def _put_large(self, chunks: Iterable[bytes]) -> tuple[str, int]:
        writer = self._new_pack()
        digest = writer.add_stream(chunks)
        if digest in self:
            self._writers.pop().discard()
        else:
            self._pending[digest] = writer
        return digest, writer.members[digest].size

    def _start_empty(self) -> None:
        self._writers = []
        self._filling = None
        self._pending = {}

    def _discard(self) -> None:
        for writer in self._writers:
            writer.discard()

    def _new_pack(self) -> PackWriter:
        writer = PackWriter(self._store.folder)
        self._writers.append(writer)
        return writer
