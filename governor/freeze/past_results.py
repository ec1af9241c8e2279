"""What in a skill's folder holds answers: its evals, and earlier runs with their grades."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from governor.formats.repository import repository
from governor.model.layout import EXPERIMENTS
from governor.model.skill_md import SKILL_PARTS

_LEDGER = rb"ledger/0+1-\w+\.json"
# Each matches a file's whole path, and its group is what to leave out. The first match counts.
_RESULTS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rb"((?:.*/)?[^/]*workspace)/iteration[-_]?\d+/.+",
        rb"((?:.*/)?iteration[-_]?\d+)/(?:eval[^/]*/.+|.*(?:grading|benchmark)\.json)",
        rb"((?:.*/)?(?:with|without|old|new)_skill)/.+",
        rb"(.+)/" + _LEDGER,
        rb"(.+/evals)/evals\.json",
    )
]
_GRADES = re.compile(
    rb"(grading|benchmark|eval_metadata)\.json|benchmark\.md"
    rb"|(evals|promptfooconfig)\.(json|ya?ml)",
    re.IGNORECASE,
)


def is_evals(path: bytes) -> bool:
    """Return whether a path is in evals/. Any letter case counts, as on macOS and Windows."""
    return path.partition(b"/")[0].lower() == b"evals"


def answers_in(skill: Path, rev: str | None) -> set[bytes]:
    """Return the files and folders to keep from trials, by their paths in the skill."""
    if rev:
        with repository(skill) as repo:
            blobs = repo.blobs(repo.commit(rev), follow=True)
            return answers_among({blob.path for blob in blobs})
    paths = set(_files_in(skill))
    exports = {path for path in paths if _is_export(skill, path)}
    evals = {name for name in os.listdir(os.fsencode(skill)) if is_evals(name)}
    return answers_among(paths) | exports | evals


def answers_among(paths: set[bytes]) -> set[bytes]:
    """Return the files and folders to keep from trials, given the paths of a skill's files."""
    run_folders = {path.rpartition(b"/outputs/")[0] for path in paths} - {b""}
    return {_answers_at(path, run_folders) for path in paths} - {b""}


def _answers_at(path: bytes, run_folders: set[bytes]) -> bytes:
    """Return what to leave out because of this file, which is empty if it holds no answers."""
    parent, _, name = path.rpartition(b"/")
    top = path.partition(b"/")[0]
    if is_evals(path):
        return top
    for pattern in _RESULTS:
        match = pattern.fullmatch(path)
        if match:
            return match[1]
    if not _GRADES.fullmatch(name):
        return b""
    if parent in run_folders:
        return parent
    if os.fsdecode(top) in SKILL_PARTS:
        return b""
    # One run's grades lie beside the answers that they are of.
    return parent if parent and name.lower() == b"grading.json" else path


def _files_in(skill: Path) -> Iterator[bytes]:
    root = os.fsencode(skill)
    for parent, folders, files in os.walk(root):
        folders[:] = set(folders) - {b".git", EXPERIMENTS.encode()}
        for name in files:
            yield os.path.relpath(os.path.join(parent, name), root)


def _is_export(skill: Path, path: bytes) -> bool:
    """Return whether a file of the skill is a zip of an experiment."""
    if not path.lower().endswith(b".zip"):
        return False
    import zipfile  # Few skills hold a zip.

    file = skill / os.fsdecode(path)
    with suppress(OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        if file.is_file():
            with zipfile.ZipFile(file) as members:
                return any(re.search(_LEDGER.decode(), name) for name in members.namelist())
    return False
