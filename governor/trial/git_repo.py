"""The one-commit git repository that a trial starts in: packed once for each case."""

import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from governor.seal.digests import PREFIX, digest_of
from governor.seal.store import Objects
from governor.seal.tree import FOLDER
from governor.seal.tree_pairs import changes
from governor.trial.git_files import Commit, write_index, write_pack

_CONFIG = """\
[core]
	repositoryformatversion = 0
	filemode = true
	protectNTFS = false
[user]
	name = dev
	email = dev@localhost
[gc]
	auto = 0
"""
# The commit holds the files' own bytes, so a conversion would make a fresh checkout look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"


class Histories:
    """Packs each starting commit once, under `folder`, and copies it into workspaces."""

    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects = objects
        self._folder = folder
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._built: set[str] = set()

    @contextmanager
    def installing(
        self, tree: str, work: Path, differs: Callable[[bytes], bool], peers: Sequence[str] = ()
    ) -> Iterator[None]:
        """Make the repository in another thread, while the block writes the files of `work`.

        `differs` tells the paths that do not hold what `tree` does. The commit leaves out every file
        on which `tree` and its `peers` disagree, so its id does not tell them apart.
        """
        with ThreadPoolExecutor(1) as helper:
            made = helper.submit(self._make, tree, peers, work / ".git")
            yield
        write_index(work, made.result().files, differs)

    def commit(self, tree: str, peers: Sequence[str]) -> Commit:
        """Return the starting commit. The first call for these trees packs it."""
        folder = self._pack_folder(tree, peers)
        with self._locks[folder.name]:
            if folder.name not in self._built:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                folder.mkdir(exist_ok=True)
                commit = write_pack(self._objects, tree, folder, self._differing_files(tree, peers))
                (folder / "commit").write_bytes(msgspec.msgpack.encode(commit))
                self._built.add(folder.name)
        return msgspec.msgpack.decode((folder / "commit").read_bytes(), type=Commit)

    def _pack_folder(self, tree: str, peers: Sequence[str]) -> Path:
        """Return the folder of the pack, which all the arms of a case share."""
        digest = digest_of("".join(sorted([tree, *peers])).encode())
        return self._folder / digest.removeprefix(PREFIX)

    def _differing_files(self, tree: str, peers: Sequence[str]) -> set[bytes]:
        """Return the files of `tree` that a peer lacks, or has otherwise."""
        found = (change for peer in peers for change in changes(self._objects, tree, peer))
        return {path for path, entry, _ in found if entry and entry.kind != FOLDER}

    def _make(self, tree: str, peers: Sequence[str], git: Path) -> Commit:
        """Write the repository. The pack is copied and not linked, as a trial may write to it."""
        commit = self.commit(tree, peers)
        for name in ("", "objects", "objects/pack", "refs", "refs/heads", "info"):
            (git / name).mkdir()
        for file in self._pack_folder(tree, peers).glob("pack-*"):
            shutil.copyfile(file, git / "objects/pack" / file.name)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "refs/heads/main").write_text(f"{commit.sha}\n")
        (git / "config").write_text(_CONFIG)
        (git / "info/attributes").write_text(_ATTRIBUTES)
        ignored = map(_ignore_line, sorted(self._differing_files(tree, peers)))
        (git / "info/exclude").write_bytes(b"".join(ignored))
        return commit


def _ignore_line(path: bytes) -> bytes:
    """Return the line of gitignore for this path. No pattern can spell a line break."""
    escaped = re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", path)
    return b"/" + re.sub(rb"[\r\n]", b"?", escaped) + b"\n"
