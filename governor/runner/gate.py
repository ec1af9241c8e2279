"""The gate for a pull request: the edited skill against the skill as it was."""

import stat
from pathlib import Path

from governor.plans.earlier_version import is_gate
from governor.plans.load import LoadedPlan
from governor.runner.freezing import freeze_inputs
from governor.seal.scratch_store import scratch_batch
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, walk

UNEDITED = "The skill is as it was at that revision, so there is nothing to compare or to spend."


def is_unedited(loaded: LoadedPlan, experiment: Path) -> bool:
    """Return whether a gate would give both arms the same skill, which no trial could tell apart."""
    has_against = loaded.source is not None and loaded.source.flags.against is not None
    if not has_against or not is_gate(loaded.plan):
        return False
    with scratch_batch() as batch:
        frozen = freeze_inputs(batch, loaded, experiment).frozen
        old, new = (_as_in_git(batch, frozen.skills(arm)[0].digest) for arm in frozen.plan.arms)
    return old == new


def _as_in_git(objects: Objects, tree: str) -> object:
    """Return what git keeps of a tree: no empty folder, and of a mode only whether a file can run."""
    entries = {}
    for path, entry in walk(objects, tree):
        if entry.kind != FOLDER:
            is_executable = entry.kind == FILE and bool(entry.mode & stat.S_IXUSR)
            entries[path] = (entry.kind, entry.digest, entry.target, is_executable)
    return entries
