"""The gate for a pull request: the edited skill against the skill as it was."""

from pathlib import Path

from governor.plans.from_skill import is_gate
from governor.plans.load import LoadedPlan
from governor.runner.freezing import freeze_inputs
from governor.seal.scratch_store import scratch_batch
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, walk

UNEDITED = "The skill is as it was at that revision, so there is nothing to compare or to spend."


def is_unedited(loaded: LoadedPlan, experiment: Path) -> bool:
    """Whether a gate would give both arms the same skill, which no trial could tell apart."""
    if loaded.file is not None or not is_gate(loaded.plan):
        return False
    with scratch_batch() as batch:
        frozen = freeze_inputs(batch, loaded, experiment).frozen
        old, new = (_as_in_git(batch, frozen.skills(arm)[0].digest) for arm in frozen.plan.arms)
    return old == new


def _as_in_git(objects: Objects, tree: str) -> object:
    """Git keeps no empty folder, and of a file's mode only whether it can be run."""
    return {
        path: (entry.kind, entry.digest, entry.target, entry.kind == FILE and entry.mode & 0o100)
        for path, entry in walk(objects, tree)
        if entry.kind != FOLDER
    }
