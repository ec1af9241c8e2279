"""Compares any two arms over the rounds that both have. No decision rests on this."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from governor.analysis.e_values import Evidence
from governor.analysis.estimate import Design, effect_on
from governor.analysis.exact import decimal, mean
from governor.analysis.pairs import ONE, ZERO, Grid, Interval, Pair, flat
from governor.analysis.rules import RULES
from governor.decision.evaluate import clipped
from governor.model.plan import Plan
from governor.report.costs import MeasuredCost
from governor.report.document import Comparison
from governor.report.view import View
from governor.report.wording import UNITS, points, span
from governor.state.schedule import Slot


class Difference(NamedTuple):
    """How one arm did against another, in words, over the `pairs` that have both scores.

    `may_be_chance` says that the interval holds 0.
    """

    pairs: int
    effect: str
    interval: str
    cost: str
    may_be_chance: bool = True


def shared_rounds(view: View, comparison: Comparison) -> int:
    """Return how many rounds were analysed in both arms."""
    return min(view.rounds(comparison.arm), view.rounds(comparison.reference))


def paired_scores(view: View, comparison: Comparison) -> Grid:
    """Return each case's pairs of scores, with the reference arm in the baseline's place."""
    rounds = shared_rounds(view, comparison)
    if comparison.reference == view.run.plan.decision.baseline:
        return view.rows.scores(comparison.arm, rounds)
    return {
        case: [_pair(view, slot, comparison.reference) for slot in slots]
        for case, slots in view.rows.slots(comparison.arm, rounds).items()
    }


def case_gains(scores: Grid) -> dict[str, Fraction]:
    """Return the mean gain of each case that has a pair with both scores."""
    gains = {}
    for case, pairs in scores.items():
        known = _known_gains(pairs)
        if known:
            gains[case] = mean(known)
    return gains


def difference(view: View, comparison: Comparison, scores: Grid) -> Difference:
    """Return the effect and its interval by the run's own method, and the measured cost."""
    plan = view.run.plan
    gains = _known_gains(flat(scores))
    if not gains:
        return Difference(0, "unknown", "none", "unknown")
    effect = mean(gains) if RULES[plan.rule].by_round else effect_on(scores)
    bounds = clipped(_interval(plan, scores))
    return Difference(
        pairs=len(gains),
        effect=points(decimal(effect or ZERO)),
        interval=span(bounds),
        cost=_cost(view, comparison),
        may_be_chance=bounds is None or bounds[0] <= 0 <= bounds[1],
    )


def _known_gains(pairs: Sequence[Pair]) -> list[Fraction]:
    return [pair.worst for pair in pairs if pair.complete]


def _pair(view: View, slot: Slot, reference: str) -> Pair:
    """Return the pair as `Rows.pair` does, with another arm in the baseline's place."""
    ours = view.rows.row(slot)
    theirs = view.rows.row(slot._replace(arm=reference))
    endings = (theirs.ending, ours.ending)
    if view.run.plan.decision.score != "preference" or "finished" not in endings:
        return Pair(theirs.score, ours.score)
    if "agent_failure" in endings:
        return Pair(*(ONE if ending == "finished" else ZERO for ending in endings))
    reviews = view.rows.reviews
    if reference in reviews.twins(slot):
        leads = [ZERO]
    else:
        leads = list(reviews.preferences(slot, reference).values())
    if not leads:
        return Pair(None, None)
    lead = mean(leads)
    return Pair((1 - lead) / 2, (1 + lead) / 2)


def _interval(plan: Plan, scores: Grid) -> Interval | None:
    if not RULES[plan.rule].by_round:
        return Design(plan.repeats, plan.generalizes).interval(scores)
    _, alpha, _ = plan.decision.sequential_terms
    bar = 1 / Fraction(alpha)
    gain = Evidence()
    loss = Evidence()
    for pair in flat(scores):
        gain.add(pair.worst)
        loss.add(-pair.best)
    return Interval(gain.lower_bound(bar), -loss.lower_bound(bar))


def _cost(view: View, comparison: Comparison) -> str:
    """Return the ratio in the first of the plan's units that was reported."""
    rounds = shared_rounds(view, comparison)
    ours = view.rows.of_arm(comparison.arm, rounds)
    theirs = view.rows.of_arm(comparison.reference, rounds)
    sides = [side for case in ours for side in zip(theirs[case], ours[case], strict=True)]
    for unit in view.run.plan.decision.cost_units or ("tokens",):
        pairs = [Pair(reference.cost(unit), row.cost(unit)) for reference, row in sides]
        cost = MeasuredCost.of(pairs)
        if cost and cost.ratio is not None:
            return f"{cost} in {UNITS[unit]}"
    return "unknown"
