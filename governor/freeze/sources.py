"""Freezes one file, folder or git commit, scanning it for credentials on the way."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from governor.formats.repository import SUBMODULE, SYMLINK, repository, root_of
from governor.freeze.credentials import Scan
from governor.freeze.gitignore import Ignored, Patterns
from governor.freeze.litter import is_litter
from governor.model.errors import InputError
from governor.model.frozen import Input
from governor.model.layout import EXPERIMENTS
from governor.seal.batch import Batch
from governor.seal.capture import Capture, require_depth
from governor.seal.tree import EMPTY, LINK, Entry, Node, Survey, folder, graft, shown

_NEVER = (b".git", EXPERIMENTS.encode())
_LFS = b"version https://git-lfs.github.com/spec/"


class SourceError(InputError):
    """Its message goes on from the source's name, as in "is empty"."""


class Source(Capture):
    """`exclude` and `allow` are patterns; `omit` holds exact paths, and `omitted` those met.

    A credential-like file is let in, and flagged, if git tracks it or `allow` matches it. Litter
    in a folder is left out, unless `allow` matches it.
    """

    def __init__(
        self,
        batch: Batch,
        location: Path,
        secrets: Mapping[str, str],
        exclude: Iterable[str] = (),
        allow: Iterable[str] = (),
        omit: Collection[bytes] = (),
    ) -> None:
        super().__init__(batch)
        self._location = location
        self.scan, self.survey = Scan(secrets), Survey(batch)
        self._exclude, self._allow, self._omit = Patterns(exclude), Patterns(allow), omit
        self._ignored: Ignored | None = None
        self._reopened: set[bytes] = set()
        self._pointers: list[bytes] = []
        self.omitted: list[bytes] = []
        self.notes: list[str] = []

    def as_file(self) -> Input:
        """A link that the plan names is followed. Links inside a folder never are."""
        path = self._location.resolve(strict=True)
        if not stat.S_ISREG(path.stat().st_mode):
            raise SourceError("is not a file")
        entry = self.entry(os.fsencode(path), os.fsencode(self._location.name))
        flagged = self._let_in(self._location.parent)
        return Input(entry.digest, False, 1, entry.size, entry.mode, flagged=flagged)

    def as_folder(self, gitignore: bool = True, require_clean: bool = False) -> Input:
        self._ignored = Ignored(self._location) if gitignore else None
        commit = self._clean_commit() if require_clean else None
        tree = self.tree(self._location)
        flagged = self._let_in(self._location)
        return Input(tree, True, self.files, self.size, 0o755, None, commit, flagged)

    def as_commit(self, rev: str, require_clean: bool = False, follow: bool = False) -> Input:
        if require_clean:
            self._clean_commit()
        entries: dict[bytes, Entry | None] = {}
        with repository(self._location) as repo:
            commit = repo.commit(rev)
            for blob in repo.blobs(commit, follow):
                if self._skips_blob(blob.path):
                    continue
                self.count(blob.path, blob.size)
                if blob.mode == SUBMODULE:
                    self.notes.append(f"the submodule {shown(blob.path)} is an empty folder")
                    entries[blob.path] = folder(EMPTY)
                elif blob.mode == SYMLINK:
                    target = self.name(blob.path, b"".join(repo.read(blob)))
                    entries[blob.path] = Entry(LINK, 0o777, target=target)
                else:
                    mode = 0o755 if blob.mode & 0o100 else 0o644
                    chunks = self._noting_pointer(blob.path, repo.read(blob))
                    entries[blob.path] = self.file(blob.path, mode, chunks)
        if self._pointers:
            self.notes.append(f"Git LFS pointers stand in for {some(self._pointers)}")
        flagged = tuple(map(shown, self.scan.findings.suspects))
        extent = self.survey.measure(tree := graft(self.batch, EMPTY, entries))
        return Input(tree, True, extent.files, extent.size, 0o755, None, commit, flagged)

    def listed(self, prefix: bytes, names: Collection[bytes]) -> None:
        if self._ignored is not None:
            self._ignored.enter(prefix[:-1], names)

    def skips(self, path: bytes, is_folder: bool) -> bool:
        littered = is_litter(path.rpartition(b"/")[2]) and not self._allow.matches(path, is_folder)
        return littered or self._leaves_out(path, is_folder)

    def _leaves_out(self, path: bytes, is_folder: bool) -> bool:
        parent, _, name = path.rpartition(b"/")
        if name in _NEVER or self._exclude.matches(path, is_folder):
            return True
        if path in self._omit:
            self.omitted.append(path)
            return True
        if self._ignored is None or not (
            parent in self._reopened or self._ignored(path, is_folder)
        ):
            return False
        # As in git, ignore rules do not apply to what is tracked.
        if path in self._tracked_here and is_folder:
            self._reopened.add(path)
        return path not in self._tracked_here

    def contents(self, path: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
        return self.scan.watch(path, chunks)

    def name(self, path: bytes, name: bytes) -> bytes:
        self.scan.refuse_secrets(name, b"a file name or link")
        return name

    def node(self, node: Node) -> str:
        self.survey.note(digest := super().node(node), node)
        return digest

    def _noting_pointer(self, path: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for index, chunk in enumerate(chunks):
            if not index and chunk.startswith(_LFS):
                self._pointers.append(path)
            yield chunk

    def _skips_blob(self, path: bytes) -> bool:
        parts = path.split(b"/")
        if b".." in parts or b"." in parts:
            raise InputError(f"the commit holds the unsafe path {shown(path)}")
        require_depth(path)
        steps = range(1, len(parts) + 1)
        return any(self._leaves_out(b"/".join(parts[:end]), end < len(parts)) for end in steps)

    @cached_property
    def _tracked_here(self) -> set[bytes]:
        """Tracked files, and the folders that lead to them."""
        paths = _tracked(self._location)
        return paths | {p[:at] for p in paths for at, byte in enumerate(p) if byte == ord("/")}

    def _let_in(self, base: Path) -> tuple[str, ...]:
        suspects = self.scan.findings.suspects
        tracked = _tracked(base) if suspects else set()
        if refused := [p for p in suspects if p not in tracked and not self._allow.matches(p)]:
            raise InputError(
                f"{some(refused)} may hold a credential or private key, and git does not track "
                "it; move it, list it in .gitignore, or under a workspace's exclude or allow"
            )
        return tuple(map(shown, suspects))

    def _clean_commit(self) -> str:
        with repository(self._location) as repo:
            if dirty := repo.dirty():
                raise InputError(f"the checkout is not clean: {some(dirty)}; commit or stash it")
            return repo.commit("HEAD")


def _tracked(base: Path) -> set[bytes]:
    if root_of(base) is None:
        return set()
    with repository(base) as repo:
        return repo.tracked()


def some(paths: list[bytes]) -> str:
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return ", ".join(map(shown, paths[:5])) + more
