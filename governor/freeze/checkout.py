"""Finds skills by name in a reader's own checkout. No path of a plan's says where to look."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from governor.formats.repository import SUBMODULE, SYMLINK, Blob, Repository, repository
from governor.formats.skill_md import parse_skill
from governor.freeze.past_results import answers_among, answers_in
from governor.freeze.sources import Source
from governor.model import limits
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS
from governor.model.skill_md import SKILL_FILE
from governor.seal.batch import Batch
from governor.seal.tree import EMPTY, FILE, LINK, Entry, graft
from governor.seal.user_files import read_bytes


class CheckedOutSkill(NamedTuple):
    """A skill in a checkout. `tree` is its whole folder, and freezing leaves out `answers`."""

    name: str
    place: str
    tree: str
    answers: set[bytes]


def skills_in(
    batch: Batch, folder: Path, rev: str | None, names: Collection[str]
) -> list[CheckedOutSkill]:
    """Return the skills of these names, as the folder is now or as it is at that revision."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name a checkout, or a skill's folder in it")
    if rev:
        return list(_at_revision(batch, folder, rev, names))
    return list(_on_disk(batch, folder, names))


def _on_disk(batch: Batch, folder: Path, names: Collection[str]) -> Iterator[CheckedOutSkill]:
    for parent, folders, _ in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", EXPERIMENTS})
        home = Path(parent)
        if not (home / SKILL_FILE).is_file():
            continue
        name = _skill_name(read_bytes(home / SKILL_FILE, limits.TEXT_BYTES), home)
        if name in names:
            tree = Source(batch, home, {}, allow=("*",)).as_folder().digest
            yield CheckedOutSkill(
                name=name, place=parent, tree=tree, answers=answers_in(home, None)
            )


def _at_revision(
    batch: Batch, folder: Path, rev: str, names: Collection[str]
) -> Iterator[CheckedOutSkill]:
    with repository(folder) as repo:
        commit = repo.commit(rev)
        blobs = [blob for blob in repo.blobs(commit) if blob.mode != SUBMODULE]
        skill_files = [blob for blob in blobs if os.path.basename(blob.path) == SKILL_FILE.encode()]
        for skill_file in skill_files:
            prefix = skill_file.path.removesuffix(SKILL_FILE.encode())
            home = folder / os.fsdecode(prefix)
            name = _skill_name(b"".join(repo.read(skill_file)), home)
            if name not in names:
                continue
            entries = {
                blob.path.removeprefix(prefix): _store_blob(batch, repo, blob)
                for blob in blobs
                if blob.path.startswith(prefix)
            }
            yield CheckedOutSkill(
                name=name,
                place=f"{home} at {commit[:12]}",
                tree=graft(batch, EMPTY, entries),
                answers=answers_among(set(entries)),
            )


def _store_blob(batch: Batch, repo: Repository, blob: Blob) -> Entry:
    if blob.mode == SYMLINK:
        return Entry(LINK, 0o777, target=b"".join(repo.read(blob)))
    digest, size = batch.put_stream(repo.read(blob))
    return Entry(FILE, blob.mode & 0o777, size, digest)


def _skill_name(data: bytes, home: Path) -> str:
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return parse_skill(text, home.resolve().name).name
