"""Writes files so that a crash leaves each one whole or absent."""

import errno
import fcntl
import os
from pathlib import Path

from governor.seal.files import PARTIAL

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)


def publish(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write the file under a temporary name, and then give it its own."""
    draft = partial(path)
    write_synced(draft, data, mode)
    os.replace(draft, path)
    sync_folder(path.parent)


def partial(path: Path) -> Path:
    """Return the name that a file has until it is whole."""
    return path.with_name(path.name + PARTIAL)


def write_synced(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write the file and wait until it is on the disk. A link in its place is refused."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    descriptor = os.open(path, flags, mode)
    try:
        write_all(descriptor, data)
        sync(descriptor)
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of the data, however many calls that takes."""
    while data:
        written = os.write(descriptor, data)
        data = data[written:]


def sync_folder(path: Path) -> None:
    """Wait until the names in a folder are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync(descriptor: int) -> None:
    """Wait until an open file is on the disk.

    On macOS, fsync stops at the drive's cache. Some file systems there offer nothing more.
    """
    full_sync = getattr(fcntl, "F_FULLFSYNC", None)
    if full_sync is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)
