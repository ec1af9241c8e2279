"""Amounts of calls, tokens and dollars, and how much of them a budget has left."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_UP, ROUND_UP, Context, Decimal
from typing import Literal

from governor.model.calls import Call
from governor.model.plan import Budget
from governor.state.spending import Spending

Unit = Literal["calls", "tokens", "usd"]

HEADROOM = Decimal("1.25")
"""A limit that is proposed is this many times the likely cost."""

SET_LEFT = "set_left"
"""The key in a close's `info` for what was left of each of its set's limits, by unit."""


@dataclass(frozen=True)
class Amount:
    """Some calls, and the tokens and dollars that they use. None is unknown."""

    calls: Decimal = Decimal(0)
    tokens: Decimal | None = Decimal(0)
    usd: Decimal | None = Decimal(0)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(
            calls=self.calls + other.calls,
            tokens=sum_if_known([self.tokens, other.tokens]),
            usd=sum_if_known([self.usd, other.usd]),
        )

    def __mul__(self, factor: Decimal | int) -> "Amount":
        if not factor:
            return Amount()  # No calls cost nothing, even at an unknown price.
        return Amount(
            calls=self.calls * factor,
            tokens=None if self.tokens is None else self.tokens * factor,
            usd=None if self.usd is None else self.usd * factor,
        )

    def in_unit(self, unit: Unit) -> Decimal | None:
        """Return the calls, the tokens or the dollars."""
        value: Decimal | None = getattr(self, unit)
        return value


@dataclass(frozen=True)
class Allowance:
    """One limit of a budget, and what has been charged against it.

    A call starts only while `reserve` is left.
    """

    unit: Unit
    limit: Decimal
    charged: Decimal
    reserve: Decimal

    @property
    def left(self) -> Decimal:
        """What may still be spent."""
        return max(Decimal(0), self.limit - self.charged)


def allowances(budget: Budget, spent: Spending | None = None) -> list[Allowance]:
    """Return each limit that the budget sets, with what `spent` has charged against it."""
    spent = spent or Spending(budget)
    found = []
    if budget.max_calls is not None:
        found.append(_allowance("calls", budget.max_calls, spent.calls, 0))
    if budget.max_tokens is not None:
        reserve = budget.reserve_tokens or 0
        found.append(_allowance("tokens", budget.max_tokens, spent.tokens.charged, reserve))
    if budget.max_usd is not None:
        found.append(_allowance("usd", budget.max_usd, spent.usd.charged, budget.reserve_usd or 0))
    return found


def after_a_kill(spending: Spending, budget: Budget) -> Spending:
    """Return a copy under this budget, in which the calls that were left in flight are lost."""
    other = spending.under(budget)
    while other.in_flight:
        other.settle(Call("interrupted"))
    return other


def shared_allowances(shared: Spending | None) -> list[Allowance]:
    """Return the limits of a set's budget. A run outside a set has none."""
    return [] if shared is None else allowances(shared.budget, shared)


def affordable_part(amount: Amount, limits: Iterable[Allowance]) -> Amount:
    """Return as much of the amount as every limit has room for."""
    share = Decimal(1)
    for allowance in limits:
        wanted = amount.in_unit(allowance.unit)
        if wanted:
            share = min(share, allowance.left / wanted)
    return amount * share


def sum_if_known(values: Iterable[Decimal | None]) -> Decimal | None:
    """Return the sum, or None if any value is unknown."""
    total = Decimal(0)
    for value in values:
        if value is None:
            return None
        total += value
    return total


def rounded(value: Decimal) -> Decimal:
    """Round to two significant digits, which is all that an estimate has."""
    return _without_exponent(Context(2, ROUND_HALF_UP).plus(value))


def rounded_down(value: Decimal) -> Decimal:
    """Round down to two significant digits."""
    return _without_exponent(Context(2, ROUND_DOWN).plus(value))


def rounded_up(value: Decimal) -> Decimal:
    """Round up to two significant digits."""
    return _without_exponent(Context(2, ROUND_UP).plus(value))


def _without_exponent(value: Decimal) -> Decimal:
    return Decimal(f"{value:f}")


def _allowance(
    unit: Unit, limit: Decimal | int, charged: Decimal | int, reserve: Decimal | int
) -> Allowance:
    return Allowance(unit, Decimal(limit), Decimal(charged), Decimal(reserve))
