"""Which words of a command name files that are frozen with the plan."""

import os
from pathlib import Path

from governor.freeze.sources import SourceError
from governor.model.additions import Hook, Server
from governor.model.agent import Agent

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


def frozen_words(owner: Agent | Server | Hook, base: Path) -> dict[str, str]:
    """Map each such word, and each entry of `files`, to its place in the trial's tools folder.

    An installed program, such as a virtual environment's Python, cannot run from a copy. It is
    pinned by its digest instead.
    """
    words = [
        word
        for index, word in enumerate(owner.command)
        if _is_frozen(word, base, is_program=index == 0)
    ]
    return {word: _place(word, base) for word in (*words, *owner.files)}


def require_launchable(program: Path) -> None:
    """Raise SourceError unless the file can be started as a program."""
    if program.is_dir():
        raise SourceError("is a folder, not a program")
    if not program.stat().st_mode & 0o100:
        raise SourceError("is not executable; run chmod +x on it")
    with program.open("rb") as file:
        first = file.readline(256)
    if first.startswith(b"#!") and first.endswith(b"\r\n"):
        raise SourceError("has Windows line endings, so it cannot start; save it with LF")


def _is_frozen(word: str, base: Path, *, is_program: bool) -> bool:
    path = base / word
    if not os.path.isfile(path):
        # Freezing a script that is not there gives the clear error.
        return _looks_like_script(word, is_program=is_program)
    if is_program and (path.parent.parent / "pyvenv.cfg").exists():
        return False
    is_beside_plan = path.resolve().is_relative_to(base.resolve())
    is_relative_argument = not is_program and not os.path.isabs(word)
    return is_beside_plan or is_relative_argument or word.endswith(_SCRIPTS)


def _looks_like_script(word: str, *, is_program: bool) -> bool:
    if os.path.isabs(word) or any(map(str.isspace, word)):
        return False
    if is_program and "/" in word:
        return True
    return word.endswith(_SCRIPTS) and not word.startswith("-")


def _place(word: str, base: Path) -> str:
    inner = os.path.relpath(base.absolute() / word, base.absolute())
    return "/".join("_" if part in ("..", ".") else part for part in inner.split("/"))
