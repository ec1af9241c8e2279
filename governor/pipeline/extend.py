"""`extend`: gives a run that ended unresolved more rounds or more budget. No call is repeated."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.pipeline.execute import Audited, audited, execute
from governor.pipeline.skill_set.extend import run_set_extension
from governor.pipeline.skill_set.member import set_holding
from governor.plans.extension import More, extension_of
from governor.report.next_step import place_of
from governor.runner import preflight
from governor.runner.awaited import awaited
from governor.runner.confinement import flags_for
from governor.runner.consent import present_offer
from governor.runner.constraints import Halt
from governor.runner.extensions import CONTINUATION, extension_by
from governor.runner.freezing import FrozenInputs
from governor.runner.options import RunOptions
from governor.runner.private_files import is_unreported, mark_reported, origin_of
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key
from governor.runner.steps import Outcome
from governor.runner.tasks import Task
from governor.runner.writer import Writer, open_experiment
from governor.state.run import Run
from governor.verifier.experiment import locate, read


def run_extension(
    experiment: AnyPath, more: More, options: RunOptions, *, run_id: str | None, reason: str
) -> Audited:
    """Seal the extension, and go on as `audit` does.

    One that was cut off is resumed, if `more` is the same again or is empty.
    """
    folder = locate(experiment)
    if set_holding(folder) is not None:
        return _extend_member(folder, more, options, run_id=run_id, reason=reason)
    with open_experiment(folder, options) as writer:
        run = writer.run(run_id)
        writer.require_signer_of(run)
        task = _task(writer, run, more, reason)
        if task is not None and task.may_call(run):
            preflight.require_ready(FrozenInputs(run.frozen, origin_of(writer, run.id), ()))
            present_offer([task.pending(writer)], options)
        return execute(writer, run, task)


def _task(writer: Writer, run: Run, more: More, reason: str) -> Task | None:
    """Return the new extension or the one under way, or None if this one is decided already."""
    is_repeated = bool(run.extensions) and (more == More() or _is_latest_extension(run, more))
    if is_repeated and is_unreported(writer, run):
        return None
    if run.decision is not None or not run.extensions:
        more.require_some()
        return Task(run.plan.name, writer.folder, run.id, extension_by(run, more, reason))
    if not is_repeated:
        raise InputError(
            f"run {run.id} has another extension under way; finish that one first, with "
            f"`{_command_to_finish(writer, run)}`"
        )
    return Task(run.plan.name, writer.folder, run.id)


def _command_to_finish(writer: Writer, run: Run) -> str:
    """Return an `extend` with no amount, and with the key, consent and allowances that it needs."""
    key = writer.options.key
    key_file = str(key) if isinstance(key, str | Path) else None
    flags = list(place_of(run, writer.folder, plan=None, key=key_file).flags)
    if run.runner:
        flags += flags_for(writer.store, run.frozen)
    return f"governor extend {writer.flags(run)} {shlex.join(flags)}".rstrip()


def _is_latest_extension(run: Run, more: More) -> bool:
    parts = zip(run.earlier, run.extensions, strict=True)
    extended = [part for part, extension in parts if extension.reason != CONTINUATION]
    with suppress(InputError):
        if extended:
            asked = extension_of(extended[-1], more)
            return asked.repeats == run.plan.repeats and asked.budget == run.plan.budget
    return False


def _extend_member(
    folder: AnyPath, more: More, options: RunOptions, *, run_id: str | None, reason: str
) -> Audited:
    """Extend one skill through its set, so that the set's limit holds and its table stays true."""
    member = locate(folder).resolve()
    result = run_set_extension(
        member.parent, more, options, only=(member.name, run_id), reason=reason
    )
    experiment = read(folder)
    run = experiment.run(result.skills[member.name].run_id)
    outcome = Outcome()
    stopped = result.faults.get(member.name) or result.stopped
    if stopped is not None:
        outcome.halt = Halt(
            "set-budget" if result.out_of_budget else "fault", stopped, result.has_advice
        )
    if run.closed and run.decision is None:
        outcome.awaits = tuple(awaited(experiment, run))
    return audited(experiment, run, outcome, unchanged=result.unchanged)


def extend(
    experiment: AnyPath = ".",
    *,
    rounds: int | None = None,
    max_usd: Decimal | float | str | None = None,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_seconds: Decimal | float | str | None = None,
    run_id: str | None = None,
    reason: str = "",
    allow_live: bool = False,
    jobs: int = 1,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
) -> Audited:
    """Go on with an unresolved run. Each number is how much more is allowed.

    It needs the approval that the plan needed. With no number, it finishes an extension that was
    cut off.
    """
    more = More.of(
        rounds=rounds,
        max_usd=max_usd,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_seconds=max_seconds,
    )
    options = RunOptions(
        key, allow_live, jobs, allow=allow or Allowed(), confirm=confirm, progress=progress
    )
    result = run_extension(experiment, more, options, run_id=run_id, reason=reason)
    mark_reported(result.experiment)
    return result
