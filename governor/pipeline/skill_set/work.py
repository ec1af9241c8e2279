"""Takes a set from its registered runs to its table: one question, the index, the turns."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from governor.estimates.cost import Estimate, Estimator
from governor.estimates.skill_set import combined, folded
from governor.model import limits
from governor.model.allowed import Allowed
from governor.model.errors import ApprovalError, InputError
from governor.model.records import ExtensionRecord, PlanRecord
from governor.model.skill_set import TABLES, Limits, OutcomeRecord, SetRecord
from governor.pipeline.approve import shortfall
from governor.pipeline.audit import require_verified
from governor.pipeline.extend import proposed, seal_extension
from governor.pipeline.skill_set.turns import Turns
from governor.plans.extension import More
from governor.report.skill_set.formats import RENDERERS
from governor.report.skill_set.rows import SkillRow, SkillTable, table_of
from governor.runner.confinement import confined
from governor.runner.index_writer import append
from governor.runner.pool import Pool
from governor.runner.progress import Watcher
from governor.runner.witness import require_followed
from governor.runner.writer import handing_over, writing
from governor.seal.digests import digest_of
from governor.seal.files import publish
from governor.seal.keys import Signer
from governor.state.extension import extended, obstacle_to_extending
from governor.state.run import Run
from governor.state.spending import Spending
from governor.verifier.experiment import read
from governor.verifier.index import Index, Trace, read_traces


@dataclass(frozen=True)
class AuditedSet:
    """`stopped` says why the work ended early, and `faults` why a skill was set aside.

    `unchanged` marks an audit in which every decision stood already, so that nothing was spent.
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


@dataclass(frozen=True)
class Offer:
    """What is shown before the one question. `plans` are those of the skills that may spend."""

    record: SetRecord
    plans: dict[str, PlanRecord]
    estimate: Estimate
    warnings: tuple[str, ...]
    spent_calls: int


class RunOptions(NamedTuple):
    allow_live: bool
    jobs: int
    show: Callable[[Offer], None] | None
    confirm: Callable[[], bool] | None
    progress: Watcher | None
    signer: Signer
    allow: Allowed | None = None


class Work(NamedTuple):
    """`record` is the index's latest where nothing has changed. `open` runs have no decision.

    `reopened` runs get an extension: of so much more, or with None only to their planned rounds.
    """

    record: SetRecord
    open: Mapping[str, Run]
    reopened: Mapping[str, tuple[Run, More | None]]
    warnings: Mapping[str, Sequence[str]]


def is_cut(run: Run) -> bool:
    """Whether the set's budget ended it unresolved."""
    is_stopped = run.close is not None and run.close.reason == "set-budget"
    return is_stopped and obstacle_to_extending(run) is None


def carry_out_set(
    index: Index, traces: dict[str, Trace], work: Work, terms: RunOptions
) -> AuditedSet:
    """The caller holds the set's lock."""
    if not 1 <= terms.jobs <= limits.JOBS:
        raise InputError(f"--jobs must be from 1 to {limits.JOBS}")
    work = _with_runner(index, work, terms)
    extensions, refused = _extensions(index.folder, work, terms.signer)
    runs = {**work.open, **{name: work.reopened[name][0] for name in extensions}}
    record, is_new = work.record, work.record.seq == 0
    spending = Spending(record.limits.budget)
    if record.continues or not is_new:
        spending = index.spending(index.latest, traces, record.limits)
    if not spending.obstacle():
        sets = index.binding(record)
        lacking = {name for name, run in runs.items() if _lacks(run, sets)}
        allowed = {
            name for name, run in work.open.items() if _is_within(run, sets)
        } - extensions.keys()
        if runs and terms.show is not None:
            warnings = tuple(folded({**work.warnings, **refused}))
            terms.show(_offer(index.folder, record, runs, extensions, spending, warnings))
        # More for a run that is approved already is asked before it is sealed, so a no stands.
        if is_new and any(runs[name].plan.is_paid for name in runs.keys() - lacking - allowed):
            _consent(index.folder, terms, is_signed=False)
        elif lacking:
            if is_new:
                append(index, record, terms.signer)
                is_new = False
            _consent(index.folder, terms, is_signed=True)
    for name, extension in extensions.items():
        with writing(index.folder / name, terms.signer) as writer:
            seal_extension(writer, writer.run(extension.run), extension)
            member = replace(record.skills[name], head=writer.head)
        record = replace(record, skills=record.skills | {name: member})
    if is_new:
        append(index, record, terms.signer)
    spending = index.spending(index.latest, read_traces(index))
    pool = Pool(terms.jobs, spending, index.binding(index.latest))
    turns = Turns(
        index.folder, {name: run.id for name, run in runs.items()}, pool, terms.signer, terms.allow
    )
    turns.work(terms.progress if runs else None)
    table = _seal_outcome(index, not (pool.halt or turns.faults), terms.signer)
    require_verified(index.folder)
    rows = table.skills.values()
    is_short = any(row.out_of_budget or (row.run_id and not row.decision) for row in rows)
    obstacle = pool.obstacle if is_short and not pool.halt else None
    return AuditedSet(
        table.skills,
        table.notes,
        index.folder,
        pool.halt.detail if pool.halt else obstacle and f"the set's {obstacle}",
        obstacle is not None,
        turns.faults,
        index.latest.limits,
        index.heads[-1],
        unchanged=bool(index.runs) and not runs,
    )


def _with_runner(index: Index, work: Work, terms: RunOptions) -> Work:
    """Refuses the whole set before any call, so that no second copy spends on the skills left."""
    runs = {**work.open, **{name: run for name, (run, _) in work.reopened.items()}}
    if len(runners := {run.runner for run in runs.values()}) > 1:
        raise InputError("the plans of a set must all name one runner, or none")
    runner, is_new = next(iter(runners), None), work.record.seq == 0
    record = replace(work.record, runner=runner) if is_new else work.record
    if runner not in (None, terms.signer.public.text):
        if is_new and not (work.reopened or record.more):
            append(index, record, terms.signer)
        raise InputError(handing_over(index.folder, runner or "", "the set is prepared, and"))
    for name, run in runs.items():
        if run.runner:
            confined(read(index.folder / name).store, run.frozen, terms.allow or Allowed())
        if run.plan.approval.witness:
            with writing(index.folder / name, terms.signer) as writer:
                require_followed(writer, writer.run(run.id))
    return work._replace(record=record)


def _is_within(run: Run, sets: frozenset[str]) -> bool:
    """Whether an approver has seen limits that these keep to."""
    return any(approval.set in sets for approval in run.approvals)


def _lacks(run: Run, sets: frozenset[str]) -> bool:
    """Named approvers sign for themselves, so the set's question does not cover their runs."""
    is_lacking = any(shortfall(run, role, sets) for role in run.plan.agents)
    return is_lacking and run.decision is None and not run.plan.approval.approvers


def _consent(folder: Path, terms: RunOptions, is_signed: bool) -> None:
    if terms.allow_live:
        return
    if terms.confirm is None:
        first = f"read and sign them with `governor approve {shlex.quote(str(folder))}`, or "
        raise ApprovalError(
            f"these audits may spend money; {first if is_signed else ''}add --allow-live"
        )
    if not terms.confirm():
        raise ApprovalError("not approved, and nothing was spent")


def _extensions(
    folder: Path, work: Work, signer: Signer
) -> tuple[dict[str, ExtensionRecord], dict[str, list[str]]]:
    """Those that can be sealed, and why each other cannot."""
    extensions, refused = {}, {}
    for name, (run, more) in work.reopened.items():
        try:
            with writing(folder / name, signer) as writer:
                record = proposed(writer, writer.run(run.id), more or More(), "more for its set")
        except InputError as error:
            refused[name] = [str(error)]
        else:
            extensions[name] = record if more else replace(record, repeats=run.plan.repeats)
    if work.reopened and not (extensions or work.open):
        raise InputError(next(folded(refused)))
    return extensions, refused


def _offer(
    folder: Path,
    record: SetRecord,
    runs: Mapping[str, Run],
    extensions: Mapping[str, ExtensionRecord],
    spending: Spending,
    warnings: tuple[str, ...],
) -> Offer:
    estimates, plans = [], {}
    for name, run in runs.items():
        experiment = read(folder / name)
        plan = extended(run.plan, extensions[name]) if name in extensions else run.plan
        frozen = replace(run.frozen, plan=plan)
        estimator = Estimator(experiment.store, frozen, experiment.history.runs.values())
        estimates.append((estimator.whole_run(run.whole_rounds + 1), run.spending.calls))
        assert isinstance(run.record, PlanRecord)
        plans[name] = replace(run.record, frozen=frozen)
    return Offer(record, plans, combined(estimates, spending), warnings, spending.calls)


def _seal_outcome(index: Index, is_finished: bool, signer: Signer) -> SkillTable:
    """An outcome that says nothing new is not sealed again."""
    table = table_of(index)
    files = {name: RENDERERS[format](table) for format, name in TABLES.items()}
    record = OutcomeRecord(
        heads={name: index.experiment(name).head for name in index.runs},
        finished=is_finished,
        tables={name: digest_of(data) for name, data in files.items()},
    )
    last = index.records[-1]
    if last != replace(record, seq=last.seq, prev=last.prev, time=last.time, signer=last.signer):
        append(index, record, signer)
    for name, data in files.items():
        publish(index.folder / name, data)
    return table
