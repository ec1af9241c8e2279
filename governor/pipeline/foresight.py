"""`audit --dry-run`: the likely cost of an audit, and whether it is needed. It writes nothing."""

import shlex
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from governor.estimates.cost import Estimate, Estimator
from governor.estimates.power import is_too_small
from governor.freeze.litter import but_for_litter
from governor.model.plan import SEQUENTIAL, Plan
from governor.model.records import PlanRecord
from governor.plans.differences import differences, pin_differences
from governor.plans.load import LoadedPlan, PlanSource, load
from governor.plans.price_list import with_list_prices
from governor.runner import preflight
from governor.runner.freezing import FrozenInputs, freeze_inputs, pins_of
from governor.seal.scratch_store import scratch_batch
from governor.seal.store import Batch
from governor.state.run import Run
from governor.state.schedule import planned_calls
from governor.verifier.experiment import Experiment, read

_USUAL_USD = 5


@dataclass(frozen=True)
class AuditEstimate:
    """`standing` is the run that has decided this very audit already."""

    estimate: Estimate
    warnings: tuple[str, ...]
    standing: str | None


def foresee(loaded: LoadedPlan, folder: Path) -> AuditEstimate:
    """Needs no key, and starts no agent unless there is a decided run to compare its version with."""
    opened = _opened(folder)
    with scratch_batch() as batch:
        gathered = freeze_inputs(batch, loaded, folder)
        standing = standing_run(opened, batch, gathered) if opened else None
        plan = standing.frozen.plan if standing else with_list_prices(gathered.frozen.plan)
        frozen = replace(gathered.frozen, plan=plan)
        runs = opened.history.runs.values() if opened else ()
        estimate = Estimator(batch, frozen, runs, opened.store if opened else None).whole_run()
        warnings = [*gathered.warnings, *preflight.on_paper(batch, frozen)]
    if standing is not None:
        warnings.append(paying_again(standing))
    return AuditEstimate(estimate, tuple(warnings), standing.id if standing else None)


def standing_in(loaded: LoadedPlan, folder: Path) -> Run | None:
    """The run that has decided this very audit already. It needs no key."""
    if (opened := _opened(folder)) is None:
        return None
    with scratch_batch() as batch:
        return standing_run(opened, batch, freeze_inputs(batch, loaded, folder))


def _opened(folder: Path) -> Experiment | None:
    return read(folder) if any(folder.glob("ledger/*.json")) else None


def changes_since(
    run: Run, experiment: Experiment, batch: Batch, gathered: FrozenInputs
) -> list[str]:
    today = but_for_litter(gathered.frozen, batch, run.frozen, experiment.store)
    changes = differences(run.frozen, today)
    if isinstance(run.record, PlanRecord):
        pins = pins_of(gathered, run.record.pins)
        if run.attempts or run.judging:  # A newer governor is recorded on resuming, not refused.
            pins["governor"] = run.record.pins.get("governor", "")
        changes += pin_differences(run.record.pins, pins)
    return changes


def standing_run(experiment: Experiment, batch: Batch, gathered: FrozenInputs) -> Run | None:
    """The latest run that began, if it is decided and nothing has changed since."""
    begun = [run for run in experiment.history.runs.values() if run.attempts or run.decision]
    if not begun or begun[-1].decision is None or begun[-1].imported:
        return None
    return None if changes_since(begun[-1], experiment, batch, gathered) else begun[-1]


def paying_again(standing: Run) -> str:
    return (
        f"nothing has changed since run {standing.id} was decided, so this audit pays again for "
        "the same question; with --if-changed it spends nothing"
    )


def better_command(recipe: PlanSource, plan: Plan, output: str | None) -> str | None:
    """For a plan under `interval/1` that would probably end unresolved."""
    rule = plan.decision
    if not is_too_small(plan) or rule.narrow_to or rule.generalize or plan.hypotheses:
        return None
    lead = "This plan is too small for most skills, and will probably end unresolved."
    loaded = load(recipe, attended=True)
    if loaded.file is not None:
        return (
            f'{lead} To run until the answer is clear, set rule = "{SEQUENTIAL}" under [decision] '
            f"in {loaded.file}, and remove repeats."
        )
    choices = replace(recipe.choices, rule=None, repeats=None)
    if not choices.sequential:
        if all(
            agent.traits.paid and (agent.rates or agent.dollars) for agent in plan.agents.values()
        ):
            choices = replace(choices, max_usd=Decimal(_USUAL_USD))
        else:
            larger = load(
                replace(recipe, choices=replace(choices, rule=SEQUENTIAL)), attended=True
            ).plan
            choices = replace(choices, max_calls=sum(planned_calls(larger)))
    words = ["governor", "audit", recipe.path, *choices.flags()]
    words += ["--output", output] if output else []
    return f"{lead} This runs until the answer is clear or its limit is reached:\n  {shlex.join(words)}"
