"""Exact arithmetic for the rules, and the decimals in which a result states it."""

import math
from collections.abc import Collection, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

_NANO = 10**9


def total(values: Iterable[Fraction | int], power: int = 1) -> Fraction:
    """Return the sum of the values' powers. Adding numerators first saves reducing each step."""
    numerators: dict[int, int] = {}
    for value in values:
        numerator, denominator = value.as_integer_ratio()
        numerators[denominator] = numerators.get(denominator, 0) + numerator**power
    common = math.lcm(*numerators)
    scaled = (part * (common // denominator) ** power for denominator, part in numerators.items())
    return Fraction(sum(scaled), common**power)


def mean(values: Collection[Fraction | int]) -> Fraction:
    """Return the exact mean."""
    return total(values) / len(values)


def decimal(value: Fraction) -> Decimal:
    """Round to nine places, half to even, without trailing zeros."""
    return _decimal(*value.as_integer_ratio())


@lru_cache(maxsize=4096)
def _decimal(numerator: int, denominator: int) -> Decimal:
    nanos = round(Fraction(numerator * _NANO, denominator))
    sign = "-" if nanos < 0 else ""
    whole, part = divmod(abs(nanos), _NANO)
    return Decimal(f"{sign}{whole}.{part:09d}".rstrip("0").rstrip("."))


def decimal_up(p: Fraction) -> Decimal:
    """Round up to twelve places, so that a p-value is never understated and never 0."""
    return Decimal(math.ceil(p * 10**12)).scaleb(-12).normalize()
