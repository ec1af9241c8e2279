"""Finds skills by name in a reader's own checkout. No path of a plan's says where to look."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from governor.formats.repository import SUBMODULE, SYMLINK, repository
from governor.formats.skill_md import parse_skill
from governor.freeze.past_results import answers_among, answers_in
from governor.freeze.sources import Source
from governor.model import limits
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS
from governor.model.skill_md import SKILL_FILE
from governor.seal.batch import Batch
from governor.seal.files import read_bytes
from governor.seal.tree import EMPTY, FILE, LINK, Entry, graft


class Found(NamedTuple):
    """`tree` is the whole folder. `answers` are the paths in it that freezing leaves out."""

    name: str
    place: str
    tree: str
    answers: set[bytes]


def skills_in(batch: Batch, folder: Path, rev: str | None, names: Collection[str]) -> list[Found]:
    """As the folder is now, or as it is at that revision."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name a checkout, or a skill's folder in it")
    return list(_at(batch, folder, rev, names) if rev else _on_disk(batch, folder, names))


def _name(text: bytes, home: Path) -> str:
    return parse_skill(
        text.decode("utf-8-sig", "replace").replace("\r\n", "\n"), home.resolve().name
    ).name


def _on_disk(batch: Batch, folder: Path, names: Collection[str]) -> Iterator[Found]:
    for parent, folders, _ in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", EXPERIMENTS})
        home = Path(parent)
        if not (home / SKILL_FILE).is_file():
            continue
        if (name := _name(read_bytes(home / SKILL_FILE, limits.TEXT_BYTES), home)) in names:
            tree = Source(batch, home, {}, allow=("*",)).as_folder().digest
            yield Found(name, parent, tree, answers_in(home, None))


def _at(batch: Batch, folder: Path, rev: str, names: Collection[str]) -> Iterator[Found]:
    with repository(folder) as repo:
        commit = repo.commit(rev)
        blobs = [blob for blob in repo.blobs(commit) if blob.mode != SUBMODULE]
        for first in (b for b in blobs if os.path.basename(b.path) == SKILL_FILE.encode()):
            prefix = first.path.removesuffix(SKILL_FILE.encode())
            home = folder / os.fsdecode(prefix)
            if (name := _name(b"".join(repo.read(first)), home)) not in names:
                continue
            entries: dict[bytes, Entry | None] = {}
            for blob in (blob for blob in blobs if blob.path.startswith(prefix)):
                if blob.mode == SYMLINK:
                    entry = Entry(LINK, 0o777, target=b"".join(repo.read(blob)))
                else:
                    digest, size = batch.put_stream(repo.read(blob))
                    entry = Entry(FILE, blob.mode & 0o777, size, digest)
                entries[blob.path.removeprefix(prefix)] = entry
            tree = graft(batch, EMPTY, entries)
            yield Found(name, f"{home} at {commit[:12]}", tree, set(answers_among(set(entries))))
