"""What part the cost cap played in a decision. This is advice, from a result's sealed figures."""

from decimal import Decimal
from typing import NamedTuple

from governor.analysis.rules import RULES
from governor.model.plan import Plan
from governor.model.results import ArmResult, Bounds, Choice

# The reasons that a rule gives after it has compared the cost with the cap.
_CAPPED_REASONS = ("helps", "helps-but-costly", "wins", "wins-but-costly")
_NEAR = Decimal("1.1")


class CloseCall(NamedTuple):
    """A decision between keep and narrow that another run could well reverse.

    `ratio` is the cost that was held against `cap`, and `unit` is its unit. `cap_range` is where
    the cap could well lie, given the uncertain gain; a fixed cap has none. `otherwise` is the
    decision on the other side of the cap.
    """

    ratio: Decimal
    unit: str
    cap: Decimal
    cap_range: Bounds | None
    otherwise: Choice


def cap_played_a_part(plan: Plan, arm: ArmResult) -> bool:
    """Return whether the decision depended on the cap. If not, no caution should mention one."""
    return arm.reason in _CAPPED_REASONS and plan.decision.cost != "none"


def close_call(plan: Plan, arm: ArmResult) -> CloseCall | None:
    """Return the close call, if the cost and the cap are too near to tell apart.

    They are when they lie within a tenth of each other, when the cost's interval holds the cap,
    or when the cost lies in the range of an earned cap. For a post-hoc result, pass the amended plan.
    """
    cap = arm.cap or plan.decision.max_cost_ratio
    if not cap_played_a_part(plan, arm) or cap is None or arm.cost_ratio is None:
        return None
    ratio = arm.cost_ratio
    unit = arm.cost_unit or plan.decision.cost
    if RULES[plan.rule].screen and arm.time_ratio is not None and arm.time_ratio > ratio:
        ratio = arm.time_ratio  # A screen holds the time against the cap too.
        unit = "seconds"

    cap_range = _cap_range(plan, arm, cap)
    is_near = cap / _NEAR <= ratio <= cap * _NEAR
    if not (is_near or _holds(arm.cost_interval, cap) or _holds(cap_range, ratio)):
        return None
    otherwise: Choice = "narrow" if arm.decision == "keep" else "keep"
    return CloseCall(ratio, unit, cap, cap_range, otherwise)


def _cap_range(plan: Plan, arm: ArmResult, cap: Decimal) -> Bounds | None:
    """Return the caps that the gains halfway to each end of the interval would earn.

    The whole interval would not do. A run stops as soon as its lower end passes 0, where the cap
    is 1, so almost every decision would be a close call.
    """
    if plan.decision.max_cost_ratio is not None or arm.interval is None:
        return None
    worth = plan.decision.worth_or_default
    lowest, highest = (1 + worth * max(Decimal(0), gain) for gain in arm.interval)
    return (lowest + cap) / 2, (cap + highest) / 2


def _holds(bounds: Bounds | None, value: Decimal) -> bool:
    return bounds is not None and bounds[0] <= value <= bounds[1]
