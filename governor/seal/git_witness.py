"""The address of a plan's witness. `git_remote.py` talks to the repository there."""

import os
import re
from pathlib import Path

_HOST = r"(\w[\w.-]*|\[[0-9a-fA-F:]+\])"
_USER = r"(?:\w[\w.+-]*@)?"
_PATH = r"[\w.~%+@/-]+"
_URL = re.compile(rf"(?:https|ssh)://{_USER}{_HOST}(?::\d+)?/{_PATH}", re.ASCII)
_SCP_LIKE = re.compile(rf"{_USER}{_HOST}:(?!//|-){_PATH}", re.ASCII)


def is_path(address: str) -> bool:
    """Return whether git takes the address for a path: no colon comes before the first slash."""
    return ":" not in address.partition("/")[0]


def host_of(address: str) -> str | None:
    """Return the host of a remote address in lower case, or None for any other address."""
    match = _URL.fullmatch(address) or _SCP_LIKE.fullmatch(address)
    return match[1].lower() if match else None


def fixed_address(address: str, base: Path) -> str:
    """Make a path absolute, so that every copy of an experiment reaches the same repository."""
    if not is_path(address):
        return address
    return os.path.abspath(base / os.path.expanduser(address))


def require_address(address: str) -> None:
    """Raise ValueError for an address that could name a program to run, or hold a password."""
    is_plain = address.isprintable() and address.strip() and not address.startswith("-")
    if not is_plain or not (is_path(address) or host_of(address)):
        raise ValueError(
            "a witness is a git repository at https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH "
            "or a path, with no password in its address"
        )
