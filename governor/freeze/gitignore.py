"""Patterns in the syntax of .gitignore, and the .gitignore files that apply to a folder."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from governor.formats.repository import root_of
from governor.model.errors import InputError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns:
    """Lines of a .gitignore file, or of a plan's `exclude` or `allow`."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._spec: GitIgnoreSpec | None = None
        lines = list(lines)
        if lines:
            import pathspec

            try:
                self._spec = pathspec.GitIgnoreSpec.from_lines(lines)
            except ValueError as error:
                raise InputError(str(error)) from None

    def matches(self, path: bytes, is_folder: bool = False) -> bool | None:
        """Return True for a match, False if a `!` pattern takes it back, and otherwise None."""
        if self._spec is None:
            return None
        return self._spec.check_file(os.fsdecode(path) + ("/" if is_folder else "")).include


class Ignored:
    """The .gitignore files in a folder and above it in its checkout. The nearest one decides.

    The user's global ignore file is not read: the same folder must freeze alike on any machine.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # For each folder, the nearest first: how much of a path leads to a file's folder, and the file.
        self._inner: dict[bytes, list[tuple[int, Patterns]]] = {}
        self._outer = _patterns_above(folder)

    def __call__(self, path: bytes, is_folder: bool) -> bool:
        for skip, patterns in self._inner[path.rpartition(b"/")[0]]:
            matched = patterns.matches(path[skip:], is_folder)
            if matched is not None:
                return matched
        for prefix, patterns in self._outer:
            matched = patterns.matches(prefix + path, is_folder)
            if matched is not None:
                return matched
        return False

    def enter(self, folder: bytes, names: Collection[bytes]) -> None:
        """Read a folder's .gitignore. Call this after its parent's, and before asking of its names."""
        applying = self._inner[folder.rpartition(b"/")[0]] if folder else []
        if b".gitignore" in names:
            patterns = _read(self._folder / os.fsdecode(folder) / ".gitignore")
            if patterns:
                skip = len(folder + b"/") if folder else 0
                applying = [(skip, patterns), *applying]
        self._inner[folder] = applying


def _patterns_above(folder: Path) -> list[tuple[bytes, Patterns]]:
    """Return the checkout's ignore files above the folder, each with the path from it to there."""
    top = root_of(folder)
    if top is None:
        return []
    here = folder.resolve()
    files = [(base, base / ".gitignore") for base in here.parents if base.is_relative_to(top)]
    files.append((top, top / ".git/info/exclude"))
    found = []
    for base, file in files:
        patterns = _read(file)
        if patterns is None:
            continue
        prefix = b"" if base == here else os.fsencode(here.relative_to(base)) + b"/"
        # A folder that the plan names is wanted, even where its checkout ignores it whole.
        ignores_all = prefix and (patterns.matches(prefix) or patterns.matches(prefix + b"\1"))
        if not ignores_all:
            found.append((prefix, patterns))
    return found


def _read(file: Path) -> Patterns | None:
    """Read an ignore file. As in git, a lone "!" or a line that ends in a backslash is no pattern."""
    if file.is_symlink() or not file.is_file():
        return None
    text = file.read_text("utf-8-sig", "surrogateescape")
    lines = [line for line in text.split("\n") if line.strip(" !") and not line.endswith("\\")]
    lines = [line for line in lines if not line.startswith("#")]
    return Patterns(lines) if lines else None
