"""`audit` of a folder of skills: an experiment for each, under one index and one budget."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from governor.estimates.cost import Estimate
from governor.estimates.skill_set import combined, folded
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS, INDEX, AnyPath
from governor.model.records import PlanRecord
from governor.model.skill_set import Limits, SetRecord
from governor.pipeline.audit import run_for
from governor.pipeline.foresight import foresee, standing_in
from governor.pipeline.skill_set.plans import Planned, plan_skills
from governor.pipeline.skill_set.work import (
    AuditedSet,
    Offer,
    RunOptions,
    Work,
    carry_out_set,
    is_cut,
)
from governor.plans.flags import PlanFlags, parse_flags
from governor.runner.index_writer import (
    require_set_or_vacant,
    writable_index,
)
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key, signer_for
from governor.state.run import Run
from governor.state.schedule import planned_calls
from governor.state.spending import Spending
from governor.verifier.experiment import read
from governor.verifier.index import Index, Trace, read_index, read_traces


@dataclass(frozen=True)
class SkillEstimate:
    """`state` is to-audit, unchanged, unedited, no-evals or broken."""

    state: str
    reason: str = ""
    estimate: Estimate | None = None


@dataclass(frozen=True)
class SetEstimate:
    estimate: Estimate
    skills: dict[str, SkillEstimate]
    warnings: tuple[str, ...]


def audit_set(
    skills: AnyPath,
    output: AnyPath | None = None,
    *,
    changed_since: str | None = None,
    choices: PlanFlags | None = None,
    reason: str = "",
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[Offer], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    **flags: Any,
) -> AuditedSet:
    """Audits each skill under `skills` in `output`/NAME. `flags` are the command's, as in `max_usd=5`.

    Run again, it resumes, and pays only for skills whose inputs have changed.
    """
    folder = _output(skills, output)
    signer = signer_for(key, folder)
    with writable_index(folder, signer) as index:
        traces, chosen = read_traces(index), choices or parse_flags(flags)
        attended = confirm is not None and not allow_live
        planned = plan_skills(Path(skills), folder, chosen, changed_since, index, attended)
        runs: dict[str, Run] = {}
        for name, loaded in list(planned.plans.items()):
            with planned.excusing(name):
                standing = standing_in(loaded, folder / name)
                run_id = (
                    standing.id
                    if standing
                    else run_for(loaded, folder / name, None, reason, signer)
                )
                experiment = read(folder / name)
                runs[name] = experiment.run(run_id)
                planned.enter(name, run=run_id, head=experiment.head, skipped=None)
        if index.sets and index.runs and not runs and changed_since is None:
            _refuse_broken(planned)
        work = _work(index, traces, planned, runs)
        terms = RunOptions(allow_live, jobs, show, confirm, progress, signer)
        return carry_out_set(index, traces, work, terms)


def foresee_set(
    skills: AnyPath,
    output: AnyPath | None = None,
    *,
    changed_since: str | None = None,
    choices: PlanFlags | None = None,
    **flags: Any,
) -> SetEstimate:
    """What `audit_set` would probably cost. It needs no key, and writes nothing."""
    require_set_or_vacant(folder := _output(skills, output))
    index = read_index(folder) if (folder / INDEX).is_dir() else None
    chosen = choices or parse_flags(flags)
    planned = plan_skills(Path(skills), folder, chosen, changed_since, index, attended=True)
    is_raised = index is not None and bool(index.sets) and index.latest.asked != planned.asked
    rows, warnings, estimates = dict[str, SkillEstimate](), {}, []
    for name, loaded in list(planned.plans.items()):
        with planned.excusing(name):
            seen = foresee(loaded, folder / name)
            standing = read(folder / name).run(seen.standing) if seen.standing else None
            rows[name] = SkillEstimate("unchanged")
            if standing is None or (is_raised and is_cut(standing)):
                rows[name] = SkillEstimate("to-audit", estimate=seen.estimate)
                estimates.append((seen.estimate, standing.spending.calls if standing else 0))
                warnings[name] = () if standing else seen.warnings
    for name, member in planned.members.items():
        rows[name] = SkillEstimate(member.skipped or "", member.detail)
    estimate = combined(estimates, Spending(planned.asked.budget))
    return SetEstimate(estimate, dict(sorted(rows.items())), tuple(folded(warnings)))


def _output(skills: AnyPath, output: AnyPath | None) -> Path:
    if not Path(skills).is_dir():
        raise InputError(f"{skills} is not a folder of skills")
    if output is not None:
        return Path(output)
    return Path(EXPERIMENTS, Path(skills).resolve().name.lstrip(".") or "skills")


def _refuse_broken(planned: Planned) -> None:
    """A mistyped flag breaks every skill. It must not end the audit in hand, or renew its budget."""
    broken = {n: [own.detail] for n, own in planned.members.items() if own.skipped == "broken"}
    if broken:
        raise InputError("; ".join(folded(broken)))


def _work(index: Index, traces: dict[str, Trace], planned: Planned, runs: dict[str, Run]) -> Work:
    """An audit goes on under its budget until it is finished and a skill has a new run."""
    asked, before = planned.asked, index.runs if index.sets else {}
    kept = {name for name, run in runs.items() if before.get(name) == run.id}
    todo = {name: run for name, run in runs.items() if run.decision is None}
    is_same = kept >= todo.keys()
    cut: dict[str, Run] = {}
    if kept and is_same and asked != index.latest.asked:
        wider = replace(asked, reserve_usd=index.latest.limits.reserve_usd)
        if not index.spending(index.latest, traces, wider).obstacle():
            cut = {name: run for name, run in runs.items() if name in kept and is_cut(run)}
    continues = bool(cut or kept & todo.keys()) and (is_same or not index.is_finished)
    limits = with_reserve(asked, [*todo.values(), *cut.values()])
    if continues and asked == index.latest.asked:
        limits = index.latest.limits
    elif continues and asked.max_usd and index.latest.limits.reserve_usd is not None:
        limits = replace(asked, reserve_usd=index.latest.limits.reserve_usd)
    members = dict(sorted(planned.members.items()))
    record = SetRecord(skills=members, limits=limits, asked=asked, continues=continues)
    if index.sets and _unheaded(record) == _unheaded(index.latest):
        is_idle = not (todo or cut)
        record = index.latest if is_idle or asked == index.latest.asked else record
    warnings = {
        name: run.record.warnings
        for name, run in todo.items()
        if isinstance(run.record, PlanRecord)
    }
    return Work(record, todo, {name: (run, None) for name, run in cut.items()}, warnings)


def with_reserve(limits: Limits, runs: list[Run]) -> Limits:
    """The reserve is an even share of the limit, as in a plan."""
    if limits.max_usd is None:
        return limits
    calls = max(1, sum(sum(planned_calls(run.plan)) for run in runs))
    share = (limits.max_usd / calls).quantize(Decimal("1e-9"), ROUND_DOWN)
    return replace(limits, reserve_usd=share if runs else Decimal(0))


def _unheaded(record: SetRecord) -> object:
    return {name: (own.path, own.run, own.detail) for name, own in record.skills.items()}
