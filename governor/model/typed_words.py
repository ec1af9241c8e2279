"""Reads words as people type them, and suggests the one that was meant."""

import difflib
import re


def nearest(word: str, known: list[str], otherwise: str | None = None) -> str:
    """Return the end of a message about an unknown word: a close one, `otherwise`, or all known."""
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    if close:
        return f'did you mean "{close[0]}"?'
    return otherwise or f"known: {', '.join(known) or 'none'}"


def plain_name(name: str) -> str:
    """Return the name in lower case, with "_" for each run of separators."""
    return re.sub(r"[\s_:-]+", "_", name.strip().lower())


def yes_or_no(cell: str) -> bool:
    """Read a word for yes or no. Raise ValueError on any other."""
    word = cell.strip().lower()
    if word in ("yes", "y", "true", "1", "pass", "passed", "x"):
        return True
    if word in ("no", "n", "false", "0", "fail", "failed"):
        return False
    raise ValueError(f'"{cell}" is neither yes nor no')
