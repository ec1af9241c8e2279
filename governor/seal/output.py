"""A new file that is written, and sent to the disk, while its maker reads and hashes what follows."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_GATHERED = 2 << 20


class Output:
    """A failure in the background is raised by a later call, and by `close_synced` at the latest."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._parts: list[bytes] = []
        self._gathered = 0
        self._writing: threading.Thread | None = None
        self._syncing: threading.Thread | None = None
        self._failure: BaseException | None = None

    def write(self, data: bytes) -> None:
        self._parts.append(data)
        self._gathered += len(data)
        if self._gathered >= _GATHERED:
            self._wait(self._writing)
            parts, self._parts, self._gathered = self._parts, [], 0
            self._writing = self._behind(lambda: self._file.write(b"".join(parts)))
            if self._syncing is None or not self._syncing.is_alive():
                self._syncing = self._behind(lambda: os.fsync(self._file.fileno()))

    def flush(self) -> None:
        """Makes all that was written readable."""
        self._wait(self._writing)
        parts, self._parts, self._gathered = self._parts, [], 0
        self._file.write(b"".join(parts))
        self._file.flush()

    def replace_start(self, data: bytes) -> None:
        self.flush()
        self._file.seek(0)
        self._file.write(data)
        self._file.seek(0, os.SEEK_END)

    def close_synced(self) -> None:
        self.flush()
        self._wait(self._syncing)
        os.fsync(self._file.fileno())
        self._file.close()

    def abandon(self) -> None:
        for thread in filter(None, (self._writing, self._syncing)):
            thread.join()
        with suppress(OSError):  # Closing tries once more to write to a full disk.
            self._file.close()

    def _behind(self, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                self._failure = error

        (thread := threading.Thread(target=run)).start()
        return thread

    def _wait(self, thread: threading.Thread | None) -> None:
        if thread is not None:
            thread.join()
        if self._failure is not None:
            raise self._failure
