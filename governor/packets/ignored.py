"""Which paths of a sealed tree its own .gitignore files ignore."""

from contextlib import suppress
from typing import TYPE_CHECKING

from governor.seal.store import Objects
from governor.seal.tree import FILE, lookup, shown

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_BYTES = 64 * 1024
_MOST_STARS = 5


class IgnoredInTree:
    """A test of whether git would ignore a path of the tree."""

    def __init__(self, objects: Objects, tree: str | None) -> None:
        self._objects = objects
        self._tree = tree
        self._specs: dict[bytes, GitIgnoreSpec | None] = {}

    def __call__(self, path: bytes) -> bool:
        """Return whether the path is ignored. The nearest .gitignore that matches it decides."""
        parts = path.split(b"/")
        for depth in reversed(range(len(parts))):
            folder = b"/".join(parts[:depth])
            if folder not in self._specs:
                self._specs[folder] = self._read(folder)
            spec = self._specs[folder]
            matched = spec.check_file(shown(b"/".join(parts[depth:]))).include if spec else None
            if matched is not None:
                return matched
        return False

    def _read(self, folder: bytes) -> "GitIgnoreSpec | None":
        entry = lookup(self._objects, self._tree, folder + b"/.gitignore") if self._tree else None
        if entry is None or entry.kind != FILE:
            return None
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec([])
        text = self._objects.excerpt(entry.digest, _BYTES)[0].removeprefix("\ufeff")
        for line in text.splitlines():
            # git passes over a line that is no pattern. Many stars could take for ever to match.
            if line.count("*") <= _MOST_STARS:
                with suppress(ValueError):
                    spec += GitIgnoreSpec.from_lines([line])
        return spec
