"""What `slim` can tell before it spends: the screening that it would run, and the cost of both."""

from pathlib import Path

from msgspec.structs import replace

from governor.decision.blinding import revealed
from governor.decision.slimming import inputs_for, screened
from governor.estimates.cost import Estimate, Estimator
from governor.estimates.rounds import fewest_rounds
from governor.estimates.skill_set import combined
from governor.estimates.slim import calls_for, expected_confirmation
from governor.freeze.inert import refuse_inert
from governor.freeze.skill_copies import SkillCopies
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.plan import Budget
from governor.plans.load import LoadedPlan
from governor.plans.price_list import with_list_prices
from governor.plans.screening import screening_of
from governor.report.wording import dollars
from governor.runner.freezing import FrozenInputs, freeze_inputs
from governor.seal.store import Batch
from governor.state.run import Run
from governor.state.spending import Spending
from governor.verifier.experiment import Experiment


def gather_screening(batch: Batch, loaded: LoadedPlan, folder: Path) -> FrozenInputs:
    """Refuses what an audit would: a case that holds the skill would make each section look idle."""
    audit = freeze_inputs(batch, loaded, folder)
    copies = list(SkillCopies(batch, audit.frozen).refuse())
    refuse_inert(batch, audit.frozen)
    frozen, warnings = screening_of(batch, audit.frozen)
    return FrozenInputs(frozen, audit.origin, (*audit.warnings, *copies, *warnings))


def affordable(batch: Batch, screening: Frozen) -> Estimate:
    """Refuses limits under which not even the clearest results could confirm anything."""
    plan = screening.plan
    second = expected_confirmation(plan)
    least = calls_for(plan, fewest_rounds(second))
    if plan.budget.max_calls is not None and plan.budget.max_calls < least:
        raise InputError(
            f"max_calls = {plan.budget.max_calls} cannot afford a confirmation: with the screening, "
            f"the shortest takes {least:,} calls"
        )
    estimates = [(each, 0) for each in _estimates(batch, screening)]
    usd, most = combined(estimates, Spending(Budget())).usd, plan.budget.max_usd
    if usd and most is not None and most < usd[0]:
        raise InputError(
            f"max_usd = {most} cannot afford a confirmation: with the screening, the shortest takes "
            f"about {dollars(usd[0])} or more"
        )
    return combined(estimates, Spending(plan.budget))


def _estimates(batch: Batch, screening: Frozen) -> list[Estimate]:
    """Of each run, whatever the limits."""
    plan = replace(with_list_prices(screening.plan), budget=Budget())
    return [
        Estimator(batch, Frozen(each, inputs_for(batch, screening, each)), ()).whole_run()
        for each in (plan, expected_confirmation(plan))
    ]


def still_to_come(experiment: Experiment, batch: Batch, screening: Run) -> Estimate:
    first, second = _estimates(batch, screening.frozen)
    if screening.decision is None:
        return combined([(first, screening.spending.calls), (second, 0)], screening.spending)
    run = confirmation_in(experiment, screening.id)
    if (run and run.decision) or screened(screening, revealed(screening)).obstacle:
        return combined([], screening.spending)
    return combined([(second, run.spending.calls if run else 0)], (run or screening).spending)


def confirmation_in(experiment: Experiment, screening: str) -> Run | None:
    runs = experiment.history.runs.values()
    return next((r for r in runs if r.plan.slim and r.plan.slim.screening == screening), None)
