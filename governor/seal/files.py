"""Reads files within a limit, and without leaving a folder that a stranger made."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

PARTIAL = ".partial"

_LITTER = re.compile(
    r"""
    \.DS_Store | \._.* | __MACOSX | Icon[\r\uf00d] | \.localized | \.AppleDouble | \.LSOverride
    | \.Spotlight-V100 | \.fseventsd | \.TemporaryItems | \.Trash(es|-[0-9]+)?
    | \.VolumeIcon\.icns | (eh)?Thumbs(_vista)?\.db(.encryptable)? | desktop\.ini | \$RECYCLE\.BIN
    | System\ Volume\ Information | .*Zone\.Identifier | .*com\.dropbox\.attr(s|ibutes)
    | \.directory | \.hidden | \.thumbnails | @eaDir | \.nfs[0-9a-f]+ | \.fuse_hidden[0-9a-f]+
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_litter(name: str) -> bool:
    """Return whether a file manager or a file system leaves files of this name, unasked."""
    return _LITTER.fullmatch(name) is not None


def open_descriptor(path: str | bytes | Path) -> tuple[int, int]:
    """Open a regular file, and return its descriptor and size. A link or a FIFO is refused."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file", os.fsdecode(path))
    return descriptor, status.st_size


def read_regular(path: str | Path, limit: int) -> bytes:
    """Read a regular file, or raise OSError."""
    descriptor, size = open_descriptor(path)
    try:
        if size > limit:
            raise OSError(0, f"larger than the limit of {limit:,} bytes", str(path))
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def inside(root: Path, relative: str) -> Path:
    """Return the path, provided that no step from the root to it is a link."""
    path = root
    for part in relative.split("/"):
        path /= part
        if part in ("", ".", "..") or path.is_symlink():
            raise OSError(0, "is a link or leads out of the experiment", relative)
    return path


def visible(names: Iterable[str]) -> list[str]:
    """Return the names in order, without dot files and litter."""
    return sorted(name for name in names if not name.startswith(".") and not is_litter(name))
