"""For a command on one skill of a set: the set's limit still holds, and its table stays true."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from governor.model.errors import GovernorError, InputError
from governor.model.layout import INDEX, AnyPath
from governor.model.messages import log_warning
from governor.runner.constraints import Constraints, ExtraBudget
from governor.runner.options import RunOptions
from governor.runner.signing_key import Key, signer_for
from governor.verifier.experiment import locate


def set_holding(folder: Path) -> Path | None:
    """Return the set whose latest audit has the experiment in this folder, if any."""
    member = folder.resolve()
    if not (member.parent / INDEX).is_dir():
        return None
    from governor.verifier.index import read_index  # A run on its own loads no code for sets.

    index = read_index(member.parent)
    return member.parent if index.sets and member.name in index.runs else None


def refuse_limited_member(folder: Path) -> None:
    """Refuse to audit into the folder of a set's skill, if that would spend past the set's limit."""
    set_folder = set_holding(folder)
    if set_folder is None:
        return
    from governor.verifier.index import read_index

    limits = read_index(set_folder).latest.limits
    if limits.max_usd is not None or limits.max_calls is not None:
        raise InputError(
            f"{folder} is inside a set that has a limit; audit the whole folder of skills again, "
            "which pays only for what changed, or choose another --output"
        )


@contextmanager
def within_its_set(experiment: AnyPath, key: Key) -> Iterator[Constraints]:
    """Yield the constraints for a step that makes calls, and then bring the set's table up to date."""
    folder = locate(experiment)
    set_folder = set_holding(folder)
    if set_folder is None:
        yield Constraints()
        return
    from governor.runner.index_writer import writable_index
    from governor.runner.set_spending import settled_traces

    with (
        updating_its_set(folder, key),
        writable_index(set_folder, signer_for(key, folder)) as index,
    ):
        traces = settled_traces(index, RunOptions(key))
        budget = ExtraBudget(index.spending(index.latest, traces), "set-budget")
        yield Constraints(budgets=(budget,), set_heads=index.binding(index.latest))


@contextmanager
def updating_its_set(folder: Path, key: Key) -> Iterator[None]:
    """Seal the set's table again after a step, if that added records to one of its skills."""
    set_folder = set_holding(folder)
    if set_folder is None:
        yield
        return
    before = os.listdir(folder / "ledger")
    try:
        yield
    finally:
        if len(os.listdir(folder / "ledger")) != len(before):
            _update_table(set_folder, key)


def _update_table(set_folder: Path, key: Key) -> None:
    from governor.pipeline.skill_set.table import seal_table
    from governor.runner.index_writer import writable_index

    try:
        signer = signer_for(key, set_folder)
        with writable_index(set_folder, signer) as index:
            seal_table(index, signer, is_finished=index.is_finished)
    except GovernorError as error:  # The step itself has succeeded, and its result must be told.
        log_warning(f"the set's table is out of date: {error}")
