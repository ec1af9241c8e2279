"""A new file that is written, and sent to the disk, while its maker reads and hashes what follows."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from governor.seal.durable import sync

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_BUFFER_BYTES = 4 << 20
_PARTS_AT_ONCE = 1024  # IOV_MAX, on Linux and on macOS.


class BackgroundFile:
    """A file that other threads write and sync.

    A failure in the background is raised by a later call, and by `close_synced` at the latest.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb", buffering=0)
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

    def replace_start(self, data: bytes) -> None:
        """Overwrite the first bytes of the file."""
        self.flush()
        self._file.seek(0)
        self._write_out([data])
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
        with suppress(OSError):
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
        """Write the parts without joining them, which would copy every byte once more."""
        for first in range(0, len(parts), _PARTS_AT_ONCE):
            some = parts[first : first + _PARTS_AT_ONCE]
            written = os.writev(self._file.fileno(), some)
            while written < sum(map(len, some)):  # On a full disk, the next write raises.
                some = [b"".join(some)[written:]]
                written = os.writev(self._file.fileno(), some)


def _wait(work: "Future[None] | None") -> None:
    if work is not None:
        work.result()
