"""Takes a set from its registered runs to its table, with one offer, one question and one budget."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from pathlib import Path

from msgspec.structs import replace

from governor.estimates.offer import PendingRun
from governor.model.errors import InputError
from governor.model.skill_set import Limits, SetRecord
from governor.pipeline.execute import require_verified
from governor.pipeline.skill_set.table import seal_table
from governor.report.skill_set.further import Further
from governor.report.skill_set.rows import SkillRow
from governor.runner.confinement import confined
from governor.runner.consent import NeedsApproval, obtain_consent, present_offer, seal_extensions
from governor.runner.constraints import ExtraBudget
from governor.runner.index_writer import append
from governor.runner.options import RunOptions
from governor.runner.scheduler import Scheduler
from governor.runner.signing_key import signer_for
from governor.runner.tasks import Task
from governor.runner.witness import require_followed
from governor.runner.writer import handover_advice
from governor.state.spending import Spending
from governor.verifier.index import Index, Trace


@dataclass(frozen=True)
class AuditedSet:
    """The result of a set's audit or extension.

    `stopped` says why the work ended early, and `faults` why a skill was set aside. `unchanged`
    marks an audit in which every decision stood already, so that nothing was spent. `has_advice`
    is true if `stopped` or the `faults` say what to do next. `further` is the `extend` that goes on.
    """

    skills: dict[str, SkillRow]
    notes: tuple[str, ...]
    folder: Path
    stopped: str | None
    out_of_budget: bool
    faults: dict[str, str]
    limits: Limits
    head: str
    unchanged: bool
    has_advice: bool
    further: Further | None


@dataclass(frozen=True)
class SetWork:
    """What a command asks of a set. `record` is the index's latest where nothing has changed.

    `faults` says why each skill that has work left, and no task, was set aside.
    """

    record: SetRecord
    tasks: Sequence[Task]
    warnings: Sequence[str] = ()
    faults: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def is_sealed(self) -> bool:
        return self.record.seq > 0


def execute_set(
    index: Index, traces: Mapping[str, Trace], work: SetWork, options: RunOptions
) -> AuditedSet:
    """Do the tasks of a set whose lock the caller holds, and return its verified table."""
    signer = signer_for(options.key)
    work = _with_runner(index, work, options)
    record = work.record
    spending = spending_under(index, traces, record)
    if work.tasks and not spending.obstacle():
        present_offer(pending_runs(work.tasks, options), options, spending)
        options.warn(work.warnings)
        try:
            options = obtain_consent(
                work.tasks, options, index.binding(record), has_new_limits=not work.is_sealed
            )
        except NeedsApproval:
            if not work.is_sealed:
                append(index, record, signer)  # It is what an approver signs.
            raise

    heads = seal_extensions(work.tasks, options)
    if not work.is_sealed:
        extended = {name: replace(record.skills[name], head=head) for name, head in heads.items()}
        append(index, replace(record, skills=record.skills | extended), signer)
    budget = ExtraBudget(spending, "set-budget")
    scheduler = Scheduler(work.tasks, options, budget, index.binding(index.latest))
    scheduler.work()

    halt = scheduler.pool.halt
    faults = dict(work.faults) | {name: each.detail for name, each in scheduler.faults.items()}
    halts = [halt] if halt else list(scheduler.faults.values())
    table = seal_table(index, signer, is_finished=halt is None and not faults)
    require_verified(index.folder, earlier_parts=False)
    if halt is None and any(map(_is_cut_short, table.skills.values())):
        halt = budget.halt
    return AuditedSet(
        skills=table.skills,
        notes=table.notes,
        folder=index.folder,
        stopped=halt.detail if halt else None,
        out_of_budget=halt is not None and halt.kind == "set-budget",
        faults=faults,
        limits=index.latest.limits,
        head=index.heads[-1],
        unchanged=bool(index.runs) and not work.tasks and not faults,
        has_advice=bool(halts) and all(each.has_advice for each in halts),
        further=table.further,
    )


def with_signer(options: RunOptions, folder: Path) -> RunOptions:
    """Return the options with the key loaded, once for all the set's experiments."""
    return dataclasses.replace(options, key=signer_for(options.key, folder))


def spending_under(index: Index, traces: Mapping[str, Trace], record: SetRecord) -> Spending:
    """Return the budget of a record that may be unsealed, with the calls that count against it."""
    if record.seq or record.continues:
        return index.spending(index.latest, traces, record.limits)
    return Spending(record.limits.budget)


def with_reserve(limits: Limits, planned_calls: int) -> Limits:
    """Add what a call that reports no dollars is charged: an even share of the limit."""
    if limits.max_usd is None:
        return limits
    if not planned_calls:
        return replace(limits, reserve_usd=Decimal(0))
    share = (limits.max_usd / planned_calls).quantize(Decimal("1e-9"), ROUND_DOWN)
    return replace(limits, reserve_usd=share)


def pending_runs(tasks: Sequence[Task], options: RunOptions) -> Iterator[PendingRun]:
    """Yield each task's run as an estimate needs it, while its experiment is open."""
    for task in tasks:
        with task.open(options) as (writer, _):
            yield task.pending(writer)


def _is_cut_short(row: SkillRow) -> bool:
    return row.out_of_budget or (row.run_id is not None and row.decision is None)


def _with_runner(index: Index, work: SetWork, options: RunOptions) -> SetWork:
    """Name the plans' runner in the record, and refuse the whole set unless it may run here.

    That comes before any call, so that a second copy cannot spend on the skills that are left.
    """
    signer = signer_for(options.key)
    runners = set()
    for task in work.tasks:
        with task.open(options) as (writer, run):
            runners.add(run.runner)
            if run.operator != signer.public.text:
                continue
            if run.runner:
                confined(writer.store, run.frozen, options.allow)
            require_followed(writer, run)
    if len(runners) > 1:
        raise InputError("the plans of a set must all name one runner, or none")
    runner = runners.pop() if runners else None
    if not work.is_sealed:
        work = dataclasses.replace(work, record=replace(work.record, runner=runner))
    if runner is None or runner == signer.public.text:
        return work
    is_extension = work.record.more or any(task.extension for task in work.tasks)
    if not work.is_sealed and not is_extension:
        append(index, work.record, signer)
    raise InputError(f"the set is prepared, and {handover_advice(index.folder, runner)}")
