"""How many rounds a plan needs, going by its size alone."""

import math
from bisect import bisect_left

from governor.analysis.e_values import BETS, WEIGHTS
from governor.analysis.rules import RULES
from governor.model import limits
from governor.model.plan import Plan

_LARGEST_EXPONENT = 500  # A float holds e to this power, and it is far over any bar.


def can_stop_early(plan: Plan) -> bool:
    """Tell whether the rule looks at the results before the last round."""
    return len(RULES[plan.rule].looks(plan)) > 1


def fewest_rounds(plan: Plan) -> int:
    """Return the first look at which even the clearest results could stop a run."""
    needed = rounds_to_keep(plan) if plan.decision.sequential else 1
    return _first_look_from(plan, needed)


def likely_rounds(plan: Plan) -> int:
    """Return the rounds that a run will probably take, before any result is in.

    Under `sequential/1`, those are the rounds that arms need if they always tie. A large gain shows
    sooner, and noisy scores take longer.
    """
    if not plan.decision.sequential:
        return plan.repeats
    return max(fewest_rounds(plan), _first_look_from(plan, rounds_for_ties(plan)))


def rounds_to_keep(plan: Plan) -> int | None:
    """Return the rounds that a skill needs under `sequential/1` if it wins every pair."""
    if plan.decision.goal in (None, "better"):
        return rounds_to_show(plan, gain=1, over=0)
    return rounds_to_show(plan, gain=1, over=-float(plan.decision.margin))


def rounds_for_ties(plan: Plan) -> int | None:
    """Return the rounds that rule out a difference of the margin, if the arms always tie."""
    return rounds_to_show(plan, gain=0, over=-float(plan.decision.margin))


def rounds_to_show(plan: Plan, *, gain: float, over: float) -> int | None:
    """Return the rounds that show a mean gain above `over`, if every pair gains `gain`.

    None means more rounds than any plan may have.
    """
    cases = len(plan.scored_cases)
    if not cases:
        return None
    _, alpha, _ = plan.decision.sequential_terms
    growths = [math.log((1 + float(bet) * gain) / (1 + float(bet) * over)) for bet in BETS]

    def is_shown(rounds: int) -> bool:
        e_value = 0.0
        for weight, growth in zip(WEIGHTS, growths, strict=True):
            e_value += float(weight) * math.exp(min(growth * cases * rounds, _LARGEST_EXPONENT))
        return e_value >= 1 / float(alpha)

    options = range(1, limits.TRIALS // (len(plan.arms) * cases) + 1)
    found = bisect_left(options, True, key=is_shown)
    return options[found] if found < len(options) else None


def _first_look_from(plan: Plan, rounds: int | None) -> int:
    """Return the first look that has at least that many rounds, or else the last."""
    if rounds is None:
        return plan.repeats
    return next((look for look in RULES[plan.rule].looks(plan) if look >= rounds), plan.repeats)
