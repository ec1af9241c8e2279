"""Room on a disk: whether it has run out, and a reserve for the records of calls that were paid."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from governor.seal.files import PARTIAL

_RESERVE = f"reserve{PARTIAL}"
_RESERVE_BYTES = 128 * 1024
_LEAST_BYTES = 64 * 1024


def is_no_room(error: BaseException) -> bool:
    """Return whether the error says that the disk or the quota is full."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_full(folder: Path) -> bool:
    """Return whether the folder's disk is full. One that does not tell its size never is."""
    total, _, free = shutil.disk_usage(folder)
    return total > 0 and free < _LEAST_BYTES


@contextmanager
def reserving(store: Path) -> Iterator[None]:
    """Hold room until `release`. The bytes are random, so that no file system compresses them."""
    try:
        (store / _RESERVE).write_bytes(os.urandom(_RESERVE_BYTES))
        yield
    finally:
        release(store)


def release(store: Path) -> None:
    """Give up the reserve."""
    (store / _RESERVE).unlink(missing_ok=True)
