"""Compares the limits of budgets."""

from governor.model.plan import Budget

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
