"""Freezes one file, folder or git commit, scanning it for credentials on the way."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from governor.formats.repository import SUBMODULE, SYMLINK, Blob, Repository, repository, root_of
from governor.freeze.credentials import Scan
from governor.freeze.gitignore import Ignored, Patterns
from governor.freeze.litter import is_litter
from governor.model.errors import InputError
from governor.model.frozen import Input
from governor.model.layout import EXPERIMENTS
from governor.model.messages import some
from governor.seal.batch import Batch
from governor.seal.capture import Capture, require_depth
from governor.seal.tree import EMPTY, LINK, Entry, Node, Survey, folder, graft, shown

_NEVER = (b".git", EXPERIMENTS.encode())
_CACHED_FILES = 20_000
_LFS = b"version https://git-lfs.github.com/spec/"


class SourceError(InputError):
    """A source cannot be frozen. The message goes on from its name, as in "is empty"."""


class Source(Capture):
    """Reads one source of a plan into the store.

    `exclude` and `allow` are patterns. `omit` holds exact paths, and `omitted` lists those met.
    A credential-like file is let in, and flagged, if git tracks it or `allow` matches it. Litter
    in a folder is left out, unless `allow` matches it.
    """

    def __init__(
        self,
        batch: Batch,
        location: Path,
        secrets: Mapping[str, str],
        *,
        exclude: Iterable[str] = (),
        allow: Iterable[str] = (),
        omit: Collection[bytes] = (),
    ) -> None:
        super().__init__(batch)
        self._location = location
        self.scan = Scan(secrets)
        self.survey = Survey(batch)
        self._exclude = Patterns(exclude)
        self._allow = Patterns(allow)
        self._omit = omit
        self._ignored: Ignored | None = None
        self._reopened: set[bytes] = set()  # Ignored folders that hold tracked files.
        self._lfs_pointers: list[bytes] = []
        self.omitted: list[bytes] = []
        self.notes: list[str] = []

    def as_file(self) -> Input:
        """Freeze a file. A link that the plan names is followed, unlike one inside a folder."""
        path = self._location.resolve(strict=True)
        if not stat.S_ISREG(path.stat().st_mode):
            raise SourceError("is not a file")
        entry = self.entry(os.fsencode(path), os.fsencode(self._location.name))
        flagged = self._admit_suspects(self._location.parent)
        return Input(
            entry.digest, tree=False, files=1, size=entry.size, mode=entry.mode, flagged=flagged
        )

    def as_folder(self, *, gitignore: bool = True, require_clean: bool = False) -> Input:
        """Freeze a folder as it is on disk."""
        self._ignored = Ignored(self._location) if gitignore else None
        commit = self._clean_commit() if require_clean else None
        tree = self.tree(self._location)
        return self._tree_input(tree, commit, flagged=self._admit_suspects(self._location))

    def as_file_or_folder(self) -> Input:
        """Freeze a file, or a whole folder with no regard to .gitignore."""
        return self.as_folder(gitignore=False) if self._location.is_dir() else self.as_file()

    def as_commit(self, rev: str, *, require_clean: bool = False, follow: bool = False) -> Input:
        """Freeze a folder as it is at a revision. With `follow`, a moved skill is found there too."""
        if require_clean:
            self._clean_commit()
        entries: dict[bytes, Entry | None] = {}
        with repository(self._location) as repo:
            commit = repo.commit(rev)
            for blob in repo.blobs(commit, follow):
                if not self._skips_blob(blob.path):
                    entries[blob.path] = self._blob_entry(repo, blob)
        if self._lfs_pointers:
            self.notes.append(f"Git LFS pointers stand in for {list_paths(self._lfs_pointers)}")
        flagged = tuple(map(shown, self.scan.findings.suspects))
        return self._tree_input(graft(self.batch, EMPTY, entries), commit, flagged=flagged)

    def listed(self, prefix: bytes, names: Collection[bytes]) -> None:
        if self._ignored is not None:
            self._ignored.enter(prefix[:-1], names)

    def skips(self, path: bytes, is_folder: bool) -> bool:
        if is_litter(path.rpartition(b"/")[2]) and not self._allow.matches(path, is_folder):
            return True
        return self._leaves_out(path, is_folder)

    def contents(self, path: bytes, chunks: Iterable[bytes]) -> Iterable[bytes]:
        return self.scan.watch(path, chunks)

    def name(self, path: bytes, name: bytes) -> bytes:
        self.scan.refuse_secrets(name, b"a file name or link")
        return name

    def node(self, node: Node) -> str:
        digest = super().node(node)
        self.survey.measure_node(digest, node)
        if self.files <= _CACHED_FILES:  # The checks of a plan walk each tree again.
            self.batch.nodes[digest] = node
        return digest

    def _tree_input(self, tree: str, commit: str | None, *, flagged: tuple[str, ...]) -> Input:
        extent = self.survey.measure(tree)
        return Input(
            tree,
            tree=True,
            files=extent.files,
            size=extent.size,
            mode=0o755,
            commit=commit,
            flagged=flagged,
        )

    def _blob_entry(self, repo: Repository, blob: Blob) -> Entry:
        self.count(blob.path, blob.size)
        if blob.mode == SUBMODULE:
            self.notes.append(f"the submodule {shown(blob.path)} is an empty folder")
            return folder(EMPTY)
        if blob.mode == SYMLINK:
            target = self.name(blob.path, b"".join(repo.read(blob)))
            return Entry(LINK, 0o777, target=target)
        mode = 0o755 if blob.mode & 0o100 else 0o644
        return self.file(blob.path, mode, self._noting_pointer(blob.path, repo.read(blob)))

    def _leaves_out(self, path: bytes, is_folder: bool) -> bool:
        parent, _, name = path.rpartition(b"/")
        if name in _NEVER or self._exclude.matches(path, is_folder):
            return True
        if path in self._omit:
            self.omitted.append(path)
            return True
        if self._ignored is None:
            return False
        if parent not in self._reopened and not self._ignored(path, is_folder):
            return False
        # As in git, ignore rules do not apply to what is tracked.
        is_tracked = path in self._tracked_here
        if is_tracked and is_folder:
            self._reopened.add(path)
        return not is_tracked

    def _noting_pointer(self, path: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for index, chunk in enumerate(chunks):
            if not index and chunk.startswith(_LFS):
                self._lfs_pointers.append(path)
            yield chunk

    def _skips_blob(self, path: bytes) -> bool:
        parts = path.split(b"/")
        if b".." in parts or b"." in parts:
            raise InputError(f"the commit holds the unsafe path {shown(path)}")
        require_depth(path)
        for depth in range(1, len(parts) + 1):
            if self._leaves_out(b"/".join(parts[:depth]), is_folder=depth < len(parts)):
                return True
        return False

    @cached_property
    def _tracked_here(self) -> set[bytes]:
        """The tracked files, and the folders that lead to them."""
        paths = set()
        for path in _tracked(self._location):
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition(b"/")[0]
        return paths

    def _admit_suspects(self, base: Path) -> tuple[str, ...]:
        """Return the credential-like files, and refuse any that is neither tracked nor allowed."""
        suspects = self.scan.findings.suspects
        tracked = _tracked(base) if suspects else set()
        refused = [p for p in suspects if p not in tracked and not self._allow.matches(p)]
        if refused:
            raise InputError(
                f"{list_paths(refused)} may hold a credential or private key, and git does not track "
                "it; move it, list it in .gitignore, or under a workspace's exclude or allow"
            )
        return tuple(map(shown, suspects))

    def _clean_commit(self) -> str:
        with repository(self._location) as repo:
            dirty = repo.dirty()
            if dirty:
                raise InputError(
                    f"the checkout is not clean: {list_paths(dirty)}; commit or stash it"
                )
            return repo.commit("HEAD")


def _tracked(base: Path) -> set[bytes]:
    if root_of(base) is None:
        return set()
    with repository(base) as repo:
        return repo.tracked()


def list_paths(paths: list[bytes]) -> str:
    """Name the first few paths for a message, and count the rest."""
    return some([shown(path) for path in paths], most=5)
