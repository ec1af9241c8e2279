"""`slim`: screens a skill's sections, then confirms the slim skill. Repeated, it resumes."""

import dataclasses
import logging
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from governor.decision.blinding import revealed
from governor.decision.slimming import budget_left, confirming, screened
from governor.estimates.cost import Estimate
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS, AnyPath
from governor.model.records import PlanRecord
from governor.model.results import ArmResult
from governor.model.slim import SLIM, skill_place
from governor.pipeline.audit import Audited, carry_out, require_able_judge
from governor.pipeline.decide import view_of
from governor.pipeline.foresight import AuditEstimate, changes_since
from governor.pipeline.prepare import new_run_id, register
from governor.plans.flags import parse_flags
from governor.plans.load import LoadedPlan, PlanSource
from governor.plans.screening import frozen_from, load_for_slim
from governor.report.slim import SectionWorth, is_confirmed, sections_in, tokens_saved
from governor.report.view import View
from governor.runner import preflight
from governor.runner.freezing import FrozenInputs
from governor.runner.private_files import origin_of
from governor.runner.progress import Progress, Watcher
from governor.runner.signing_key import Key, signer_for
from governor.runner.slim_foresight import (
    affordable,
    confirmation_in,
    gather_screening,
    still_to_come,
)
from governor.runner.writer import creating, writing
from governor.seal.files import inside
from governor.seal.keys import Signer
from governor.seal.restore import restore
from governor.seal.scratch_store import scratch_batch
from governor.seal.store import Batch
from governor.state.run import Run
from governor.verifier.experiment import Experiment, read


@dataclass(frozen=True)
class Slimmed:
    """`removed` and `skill` are the screening's candidate. Act on them only if it is `confirmed`.

    `result` is the slim skill against the full one, and `tokens_saved` what a trial of it saved on
    average. `stopped` says why the latest run ended early.
    """

    confirmed: bool
    kept: tuple[str, ...]
    removed: tuple[str, ...]
    skill: Path | None
    sections: tuple[SectionWorth, ...]
    result: ArmResult | None
    tokens_saved: int | None
    experiment: Path
    stopped: str | None
    head: str
    latest: Audited = field(repr=False, compare=False)
    view: View | None = field(repr=False, compare=False)


def slim(
    skill: AnyPath | PlanSource,
    output: AnyPath | None = None,
    *,
    run_id: str | None = None,
    reason: str = "",
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[PlanRecord, Estimate], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    **choices: Any,
) -> Slimmed:
    """Takes what `audit` takes. The limits cover both runs, and `confirm` is asked once for both.

    It never writes to the skill's folder, and spends nothing on a question that it has answered.
    """
    loaded = _loaded(skill, choices, attended=confirm is not None and not allow_live)
    folder = _folder(loaded, output)
    signer = signer_for(key, folder)
    screening, estimate = _screening(loaded, folder, run_id, reason, signer)
    if show is not None and isinstance(screening.record, PlanRecord) and estimate.calls[1]:
        show(screening.record, estimate)

    def ask() -> bool:
        nonlocal allow_live
        allow_live = confirm is not None and confirm()
        return allow_live

    def watch(now: Progress) -> None:
        """A run's corrected estimate leaves out the other run."""
        if progress is not None:
            progress(dataclasses.replace(now, estimate=None))

    asking = ask if confirm else None
    done, place = carry_out(folder, screening, allow_live, jobs, asking, watch, signer), None
    if done.decided and (second := _confirmation(folder, screening.id, signer)):
        confirmation, place = second
        done = carry_out(folder, confirmation, allow_live, jobs, asking, watch, signer)
    return _outcome(done, screening.id, place)


def foresee_slim(
    skill: AnyPath | PlanSource, output: AnyPath | None = None, **choices: Any
) -> AuditEstimate:
    """The likely cost of both runs. It spends nothing, and writes nothing."""
    loaded = _loaded(skill, choices, attended=True)
    with scratch_batch() as batch:
        gathered = gather_screening(batch, loaded, _folder(loaded, output))
        estimate = affordable(batch, gathered.frozen)
        warnings = (*gathered.warnings, *preflight.on_paper(batch, gathered.frozen))
    return AuditEstimate(estimate, warnings, None)


def _loaded(skill: AnyPath | PlanSource, choices: dict[str, Any], attended: bool) -> LoadedPlan:
    if choices and isinstance(skill, PlanSource):
        raise InputError("give the choices either in the recipe or as keywords")
    recipe = (
        skill if isinstance(skill, PlanSource) else PlanSource(str(skill), parse_flags(choices))
    )
    require_able_judge(loaded := load_for_slim(recipe, attended))
    return loaded


def _folder(loaded: LoadedPlan, output: AnyPath | None) -> Path:
    name = re.sub(r"[^\w.-]+", "-", loaded.plan.name).strip("-.")[:64]
    return Path(EXPERIMENTS, f"{name}-slim".lstrip("-")) if output is None else Path(output)


def _screening(
    loaded: LoadedPlan, folder: Path, run_id: str | None, reason: str, signer: Signer
) -> tuple[Run, Estimate]:
    """The latest one if nothing has changed since, or else a new one. With the cost still to come."""
    with creating(folder, signer) as writer, writer.store.batch() as batch:
        runs, gathered = writer.history.runs, gather_screening(batch, loaded, folder)
        earlier = [run for run in runs.values() if run.plan.slim and not run.plan.slim.screening]
        if last := next((run for run in reversed(earlier) if run_id in (None, run.id)), None):
            if not (changes := changes_since(last, writer, batch, gathered)):
                return last, still_to_come(writer, batch, last)
            if _stands_but_for_limits(writer, batch, last, gathered):
                return last, still_to_come(writer, batch, last)
            reason = reason or "; ".join(changes[:3])
        reason = reason or ("to slim the skill" if runs else "")
        estimate = affordable(batch, gathered.frozen)
        run_id = new_run_id(writer, run_id or _unused(writer, "screening"), reason)
        return writer.run(register(writer, batch, gathered, run_id, reason).run_id), estimate


def _stands_but_for_limits(
    experiment: Experiment, batch: Batch, last: Run, gathered: FrozenInputs
) -> bool:
    """A new limit alone must not pay for the same trials again, nor resume under the old limit."""
    frozen = gathered.frozen
    alike = replace(frozen, plan=replace(frozen.plan, budget=last.record.frozen.plan.budget))
    changes = changes_since(last, experiment, batch, dataclasses.replace(gathered, frozen=alike))
    if changes or not last.spending.calls:
        return False
    second = confirmation_in(experiment, last.id)
    if second is None and last.decision is not None and budget_left(last) is None:
        return False  # Its limit left nothing to go on with.
    is_over = last.decision is not None and bool(screened(last, revealed(last)).obstacle)
    if not (is_over or (second and second.decision)):
        raise InputError(
            f"run {last.id} began under other limits. Repeat its command to resume it, or pay for "
            "a new screening with --run-id and --reason"
        )
    logging.getLogger("governor").warning(
        "warning: only the limits differ from run %s, so it stands and nothing is spent", last.id
    )
    return True


def _unused(experiment: Experiment, stem: str) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in map(str.lower, experiment.history.runs))


def _confirmation(folder: Path, name: str, signer: Signer) -> tuple[Run, Path] | None:
    """Registers the one that the screening calls for, if any, and writes out its slim skill."""
    with writing(folder, signer) as writer, writer.store.batch() as batch:
        if (run := confirmation_in(writer, name)) is None:
            first = writer.run(name)
            found, budget = screened(first, revealed(first)), budget_left(first)
            if found.obstacle or budget is None:
                return None
            writer.require_signer_of(first)
            plan = confirming(first.plan, name, found.cut, budget)
            gathered = FrozenInputs(
                frozen_from(batch, first.frozen, plan), origin_of(writer, name), ()
            )
            run_id, why = _unused(writer, "confirmation"), f"to confirm what run {name} chose"
            run = writer.run(register(writer, batch, gathered, run_id, why, False).run_id)
        [skill] = run.frozen.skills(SLIM)
        if not (place := inside(folder, skill_place(run.id, skill.name))).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=place.parent) as spare:
                (whole := Path(spare, "skill")).mkdir()
                restore(writer.store, skill.digest, whole)
                whole.rename(place)
        return run, place


def _outcome(done: Audited, screening: str, place: Path | None) -> Slimmed:
    opened = read(done.experiment)
    first = opened.run(screening)
    sections = sections_in(view_of(opened, first))[0] if first.decision else []
    view = view_of(opened, opened.run(done.run_id)) if done.decided else None
    result = view.result.arms.get(SLIM) if view else None
    return Slimmed(
        confirmed=view is not None and is_confirmed(view),
        kept=tuple(each.heading for each in sections if each.kept),
        removed=tuple(each.heading for each in sections if not each.kept),
        skill=place,
        sections=tuple(sections),
        result=result,
        tokens_saved=tokens_saved(view) if view and result else None,
        experiment=done.experiment,
        stopped=done.stopped,
        head=opened.head,
        latest=done,
        view=view,
    )
