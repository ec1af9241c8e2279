"""Seals what a trial left, with known secret values taken out."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from governor.seal.capture import Capture
from governor.seal.digests import CHUNK
from governor.seal.redaction import Replacer, markers
from governor.seal.store import Batch
from governor.seal.tree import shown


def workspace_path(path: bytes) -> str:
    """How `Call.redacted` names a file of the workspace."""
    return f"./{shown(path)}"


class Sealer(Capture):
    """`redacted` gathers the name of everything that held a secret."""

    def __init__(self, batch: Batch, secrets: Mapping[str, str]) -> None:
        super().__init__(batch)
        self._markers = markers(secrets)
        self.redacted: dict[str, None] = {}

    def skips(self, path: bytes, is_folder: bool) -> bool:
        return path == b".git"

    def contents(self, path: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
        return self._clean(path, chunks) if self._markers else chunks

    def name(self, path: bytes, name: bytes) -> bytes:
        return b"".join(self._clean(path, [name])) if self._markers else name

    def reach(self, location: bytes, status: os.stat_result) -> os.stat_result:
        """What the agent made unreadable is opened up. The tree keeps the mode that it had."""
        needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
        if status.st_mode & needed == needed:
            return status
        os.chmod(location, stat.S_IMODE(status.st_mode) | needed)
        return os.lstat(location)

    def workspace(self, root: Path) -> str:
        status = root.lstat()
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(0, "the workspace is no longer a folder")
        self.reach(os.fsencode(root), status)
        return self.tree(root)

    def capture(self, name: str, *files: Path | None) -> str | None:
        """The files that exist, as one object."""
        present = [file for file in files if file is not None and file.is_file()]
        return self.batch.put_stream(self._clean(name, _chunks(present)))[0] if present else None

    def text(self, name: str, text: str) -> str:
        return self.batch.put_stream(self._clean(name, [text.encode(errors="backslashreplace")]))[0]

    def words(self, text: str) -> str:
        """For text that goes into a manifest."""
        return Replacer(self._markers).text(text)

    def _clean(self, what: str | bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
        replacer = Replacer(self._markers)
        yield from replacer.stream(chunks)
        if replacer.hits:
            name = what if isinstance(what, str) else workspace_path(replacer.apply(what))
            self.redacted[name] = None


def _chunks(files: list[Path]) -> Iterator[bytes]:
    for path in files:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(min(CHUNK, os.fstat(file.fileno()).st_size + 1)):
                yield chunk
