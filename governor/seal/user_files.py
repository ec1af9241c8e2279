"""Reads the files that a user names."""

from pathlib import Path

from governor.model import limits
from governor.model.errors import InputError
from governor.model.text import as_text


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    """Read a file that the user named, or raise InputError."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    if len(data) > limit:
        raise InputError(f"{path}: over the limit of {limit:,} bytes")
    return data


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    """Read a text file that the user named, or raise InputError."""
    return as_text(read_bytes(path, limit), path)


def describe(error: OSError) -> str:
    """Return the words that follow a path in a message about this error."""
    return "does not exist" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
