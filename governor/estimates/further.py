"""Whether an unresolved run is worth going on with, for how many rounds, and at what cost."""

import math
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from governor.analysis.rules import RULES
from governor.analysis.rules.sequential_1 import FEWEST_PAIRS, default_rounds
from governor.decision.forecast import rounds_to_decide
from governor.decision.rows import Rows
from governor.decision.soundness import soundness_faults
from governor.estimates.amounts import HEADROOM, SET_LEFT, Unit, rounded_up
from governor.estimates.call_costs import CallCosts, call_costs
from governor.estimates.cost import Estimate
from governor.estimates.offer import estimate_of
from governor.estimates.rounds import can_stop_early, likely_rounds
from governor.estimates.workload import Workload
from governor.formats.convert import convert
from governor.model import limits
from governor.model.errors import InputError
from governor.model.plan import Plan
from governor.model.records import DecisionRecord, ExtensionRecord
from governor.model.results import Result
from governor.plans.extension import More, extension_of
from governor.seal.store import Objects
from governor.state.extension import extended, obstacle_to_extending, open_arms
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.state.spending import Meter

_MOST_PAIRS = 500  # No more than these are proposed.


class Need(NamedTuple):
    """The further rounds that an arm will `likely` take, and those that should be `allowed` it.

    `likely` is None where it is too early to tell.
    """

    likely: int | None
    allowed: int


@dataclass(frozen=True)
class Proposal:
    """More rounds for these `arms`, and what they will cost.

    `more` is what `extend` must be given. For a run that cannot be extended it is None, and
    `repeats` and `estimate` are those of a new run.
    """

    arms: tuple[str, ...]
    need: Need
    more: More | None
    repeats: int
    estimate: Estimate
    can_stop_early: bool


@dataclass(frozen=True)
class Outlook:
    """What more rounds could do for a decided run. `obstacle` says why it cannot be extended.

    The `hopeless` arms would take too many rounds. The `denied` arms would end unresolved even when
    their scores are clear, as when their cost is unknown.
    """

    obstacle: str | None
    proposal: Proposal | None = None
    hopeless: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()


def outlook(run: Run, result: Result, rows: Rows, objects: Objects) -> Outlook:
    """Return what more rounds could do for the run. Its `result` need not be sealed yet."""
    run = copy(run)
    run.decision = run.decision or DecisionRecord(run=run.id, result=result)
    if any(soundness_faults(run)):
        return Outlook("its measurement was unsound")
    obstacle = obstacle_to_extending(run) or _expiry(run.plan)
    if run.imported or RULES[run.plan.rule].screen or run.plan.generalizes or not open_arms(run):
        return Outlook(obstacle)

    needs = {}
    hopeless = []
    denied = []
    for arm in open_arms(run):
        rounds: float | None = math.inf
        if not _awaits_verdicts(run):
            rounds = rounds_to_decide(rows, arm, result.arms[arm])
        if rounds is None:
            denied.append(arm)
            continue
        need = need_for(run.plan, rounds, _rounds_read(run, result, [arm]))
        if need is None:
            hopeless.append(arm)
        else:
            needs[arm] = need
    if not needs:
        return Outlook(obstacle, None, tuple(hopeless), tuple(denied))

    read = _rounds_read(run, result, open_arms(run))
    costs = call_costs(objects, run.frozen, [run])
    if obstacle is not None:
        proposal = _new_run(run, result, needs, read, costs)
    else:
        try:
            proposal = _extension(run, needs, read, costs)
        except InputError as error:
            return Outlook(str(error), None, tuple(hopeless), tuple(denied))
    return Outlook(obstacle, proposal, tuple(hopeless), tuple(denied))


def need_for(plan: Plan, forecast: float, rounds_read: int) -> Need | None:
    """Turn the rule's forecast of further rounds into a need, or None if it is not worth paying for.

    The forecast is a central one, so the run is allowed twice the size at which it should be
    decided. A few pairs say little, so a run of under the usual size is never given up.
    """
    cases = len(plan.scored_cases)
    room = limits.TRIALS // (len(plan.cases) * len(plan.arms)) - rounds_read
    room = min(room, max(2, _MOST_PAIRS // cases))
    to_the_usual_size = min(room, default_rounds(cases) - rounds_read)
    if forecast > room or rounds_read * cases < FEWEST_PAIRS:
        return Need(None, to_the_usual_size) if to_the_usual_size > 0 else None
    likely = int(forecast)
    allowed = min(room, rounds_read + 2 * likely)
    return Need(likely, max(allowed, to_the_usual_size))


def _rounds_read(run: Run, result: Result, arms: list[str]) -> int:
    """Return the whole rounds that the rule has scores for, in any of these arms."""
    if _awaits_verdicts(run):
        return 0
    return min(run.whole_rounds, max(result.arms[arm].rounds for arm in arms))


def _expiry(plan: Plan) -> str | None:
    expires = plan.approval.expires
    return "its approval has expired" if expires and datetime.now(UTC) > expires else None


def _awaits_verdicts(run: Run) -> bool:
    """Tell whether the budget stopped a judge that grades at the end, so that scores are missing."""
    if run.plan.judge is None or is_judged_by_round(run.plan):
        return False
    return Workload(run.plan, run).judge_backlog > 0


def _largest(needs: dict[str, Need]) -> Need:
    known = [need.likely for need in needs.values() if need.likely is not None]
    likely = max(known) if len(known) == len(needs) else None
    return Need(likely, max(need.allowed for need in needs.values()))


def _new_run(
    run: Run, result: Result, needs: dict[str, Need], read: int, costs: CallCosts
) -> Proposal:
    need = _largest(needs)
    by_its_rule = max(result.arms[arm].rounds_needed or 0 for arm in needs)
    most = limits.TRIALS // (len(run.plan.cases) * len(run.plan.arms))
    repeats = min(most, max(run.plan.repeats, read + need.allowed, by_its_rule))
    plan = replace(run.plan, repeats=repeats)
    estimate = estimate_of(plan, None, costs, rounds_in_all=repeats)
    return Proposal(tuple(needs), need, None, repeats, estimate, can_stop_early(plan))


def _extension(run: Run, needs: dict[str, Need], read: int, costs: CallCosts) -> Proposal:
    """Propose an extension. Raises InputError if `extend` would refuse it."""
    need = _largest(needs)
    unchanged = ExtensionRecord(repeats=run.plan.repeats, budget=run.plan.budget, commitment="")
    repeats = max(read + need.allowed, run.whole_rounds)
    plan = extended(run.plan, unchanged)
    stops_early = can_stop_early(replace(plan, repeats=2))
    if not stops_early:
        repeats = max(repeats, plan.repeats + 1)

    more = _more_budget(run, replace(plan, repeats=repeats), costs)
    if repeats > plan.repeats or more == More():
        more = replace(more, rounds=max(1, repeats - plan.repeats))
    plan = extended(run.plan, extension_of(run, more))
    likely = likely_rounds(plan)
    if stops_early and need.likely is not None:
        likely = read + need.likely
    estimate = estimate_of(plan, run, costs, rounds_in_all=likely)
    need = need._replace(allowed=repeats - run.whole_rounds)
    return Proposal(tuple(needs), need, more, plan.repeats, estimate, stops_early)


def _more_budget(run: Run, plan: Plan, costs: CallCosts) -> More:
    """Return more of each limit that would stop the plan's rounds, going by the calls so far."""
    workload = Workload(plan, run)
    calls = workload.for_rounds(workload.rounds_left)
    cost = costs.of(calls)
    # A guess from sizes is too rough to ask for more than its low end.
    estimated = cost.likely * HEADROOM if costs.basis == "history" else cost.low
    budget = run.plan.budget
    spent = run.spending
    times_as_much = HEADROOM * calls.total / max(1, spent.calls)
    usd = _needed(spent.usd, times_as_much, estimated.usd)
    tokens = _needed(spent.tokens, times_as_much, estimated.tokens)
    seconds = spent.elapsed * times_as_much

    more = More()
    has_dollars = usd > 0 and not spent.usd.has_silent_answer
    if _is_short_of(spent.usd, usd) or (has_dollars and _may_set_lack(run, "usd", usd)):
        more = replace(more, max_usd=rounded_up(usd) or budget.max_usd)
    if _is_short_of(spent.tokens, tokens):
        more = replace(more, max_tokens=math.ceil(rounded_up(tokens)) or budget.max_tokens)
    lacks_calls = budget.max_calls and budget.max_calls - spent.calls < calls.total
    if lacks_calls or _may_set_lack(run, "calls", Decimal(calls.total)):
        more = replace(more, max_calls=max(1, calls.total))
    if budget.max_seconds and budget.max_seconds - spent.elapsed <= seconds:
        more = replace(more, max_seconds=rounded_up(seconds) or budget.max_seconds)
    return more


def _needed(meter: Meter, times_as_much: Decimal, estimated: Decimal | None) -> Decimal:
    """Return the tokens or dollars that the further calls need, with the reserve for the last."""
    return max(meter.charged * times_as_much, estimated or Decimal(0)) + meter.reserve


def _is_short_of(meter: Meter, needed: Decimal) -> bool:
    return meter.limit is not None and meter.limit - meter.charged <= needed


def _may_set_lack(run: Run, unit: Unit, needed: Decimal) -> bool:
    """Tell whether the run is in a set that may have less than this left.

    The set's limits are not in the run's ledger, which knows them only if they closed it.
    """
    if run.close is not None and run.close.reason == "set-budget":
        try:
            left = convert(run.close.info.get(SET_LEFT), dict[str, Decimal])
        except ValueError:
            return True
        return unit in left and left[unit].is_finite() and left[unit] <= needed
    return any(approval.set is not None for part in run.parts for approval in part.approvals)
