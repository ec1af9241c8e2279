"""Stores that write new objects to a temporary folder, so that no experiment changes."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from governor.seal.batch import Batch
from governor.seal.container import Reader
from governor.seal.pack import PackMember
from governor.seal.store import Store


class ScratchStore(Store):
    """A store that also reads the objects of the store below it."""

    def __init__(self, below: Store, folder: Path) -> None:
        super().__init__(folder)
        self._below = below
        self._open_own_pack = self.open_pack
        self.open_pack = self._open_either_pack

    def locate(self, digest: str) -> PackMember | None:
        return super().locate(digest) or self._below.locate(digest)

    def _open_either_pack(self, pack: Path) -> Reader:
        if pack.parent == self.folder:
            return self._open_own_pack(pack)
        return self._below.open_pack(pack)


@contextmanager
def scratch_store(below: Store) -> Iterator[ScratchStore]:
    """Yield a store over another one. What is added to it is lost afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        yield ScratchStore(below, Path(folder))


@contextmanager
def scratch_batch() -> Iterator[Batch]:
    """Yield a batch over an empty store. What is added to it is lost afterwards."""
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder)).batch() as batch:
        yield batch
