"""The one-commit git repository that a trial starts in: packed once for each starting tree."""

import shutil
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import msgspec

from governor.seal.store import Objects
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
    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects, self._folder = objects, folder
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._built: set[str] = set()

    def install(self, tree: str, work: Path, differs: Callable[[bytes], bool]) -> None:
        """`differs` tells the paths of `work` that do not hold what the commit of `tree` does.

        Copies, never links: a trial may write to its own repository.
        """
        master, git = self._folder / tree.partition(":")[2], work / ".git"
        with self._locks[tree]:
            if tree not in self._built:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                master.mkdir(exist_ok=True)
                commit = write_pack(self._objects, tree, master)
                (master / "commit").write_bytes(msgspec.msgpack.encode(commit))
                self._built.add(tree)
        commit = msgspec.msgpack.decode((master / "commit").read_bytes(), type=Commit)
        for name in ("", "objects", "objects/pack", "refs", "refs/heads", "info"):
            (git / name).mkdir()
        for file in master.glob("pack-*"):
            shutil.copyfile(file, git / "objects/pack" / file.name)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
        (git / "refs/heads/main").write_text(f"{commit.sha}\n")
        (git / "config").write_text(_CONFIG)
        (git / "info/attributes").write_text(_ATTRIBUTES)
        write_index(work, commit.files, differs)
