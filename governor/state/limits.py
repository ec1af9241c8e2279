"""Compares the limits of budgets, and says what is left of one."""

from decimal import Decimal

from msgspec.structs import replace

from governor.model.plan import Budget, Plan
from governor.state.spending import Spending

LIMITS = ("max_calls", "max_tokens", "max_usd", "max_seconds")
RESERVES = ("reserve_tokens", "reserve_usd")


def lower_limits(budget: Budget, other: Budget) -> list[str]:
    """Return the names of the limits that are lower in `budget` than in the other."""
    names = []
    for name in LIMITS:
        limit = getattr(budget, name)
        other_limit = getattr(other, name)
        if limit is not None and (other_limit is None or limit < other_limit):
            names.append(name)
    return names


def has_same_limits(plan: Plan, other: Plan) -> bool:
    """Return whether two plans have the same most rounds, and the same limits on spending."""
    differing = lower_limits(plan.budget, other.budget) + lower_limits(other.budget, plan.budget)
    return plan.repeats == other.repeats and not differing


def has_room(spending: Spending) -> bool:
    """Return whether the limits admit another call, and there is time left for it."""
    seconds = spending.budget.max_seconds
    return spending.obstacle() is None and (seconds is None or spending.elapsed < seconds)


def budget_left(spending: Spending) -> Budget | None:
    """Return the limits less what was spent, or None if they admit no further call."""
    if not has_room(spending):
        return None
    spent = {
        "max_calls": spending.calls,
        "max_tokens": int(spending.tokens.charged),
        "max_usd": Decimal(spending.usd.charged),
        "max_seconds": spending.elapsed,
    }
    left = {}
    for name, used in spent.items():
        limit = getattr(spending.budget, name)
        left[name] = None if limit is None else limit - used
    return replace(spending.budget, **left)
