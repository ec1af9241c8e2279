"""A new file that is written, and sent to the disk, while its maker reads and hashes what follows."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from governor.seal.durable import sync

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_BUFFER_BYTES = 4 << 20


class BackgroundFile:
    """A file that other threads write and sync.

    A failure in the background is raised by a later call, and by `close_synced` at the latest.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._parts: list[bytes] = []
        self._buffered = 0
        self._threads: ThreadPoolExecutor | None = None
        self._writing: Future[None] | None = None
        self._syncing: Future[None] | None = None

    def write(self, *parts: bytes) -> None:
        """Add bytes at the end."""
        self._parts += parts
        self._buffered += sum(map(len, parts))
        if self._buffered >= _BUFFER_BYTES:
            self._hand_over()

    def flush(self) -> None:
        """Make all that was written readable."""
        _wait(self._writing)
        self._write_out(self._take_parts())
        self._file.flush()

    def replace_start(self, data: bytes) -> None:
        """Overwrite the first bytes of the file."""
        self.flush()
        self._file.seek(0)
        self._file.write(data)
        self._file.seek(0, os.SEEK_END)

    def close_synced(self) -> None:
        """Close the file once all of it is on the disk."""
        self.flush()
        _wait(self._syncing)
        sync(self._file.fileno())
        self.close()

    def close(self) -> None:
        """Close the file, whatever state it is in."""
        if self._threads is not None:
            self._threads.shutdown()
        with suppress(OSError):  # Closing tries once more to write to a full disk.
            self._file.close()

    def _hand_over(self) -> None:
        if self._threads is None:
            from concurrent.futures import ThreadPoolExecutor

            self._threads = ThreadPoolExecutor(2)
        _wait(self._writing)
        self._writing = self._threads.submit(self._write_out, self._take_parts())
        if self._syncing is None or self._syncing.done():
            _wait(self._syncing)
            self._syncing = self._threads.submit(sync, self._file.fileno())

    def _take_parts(self) -> list[bytes]:
        parts = self._parts
        self._parts = []
        self._buffered = 0
        return parts

    def _write_out(self, parts: list[bytes]) -> None:
        self._file.write(b"".join(parts))


def _wait(work: "Future[None] | None") -> None:
    if work is not None:
        work.result()
