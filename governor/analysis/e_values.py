"""The e-values of `sequential/1`: evidence that the true mean of values in [-1, 1] exceeds θ.

Every answer is that of exact fractions. A product of many fractions is slow, so each is first
bounded in decimals, and worked out exactly only where the bounds leave the answer open.
"""

import math
from bisect import bisect_left
from collections import Counter
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from functools import lru_cache

BETS = (Fraction(95, 100), Fraction(1, 2), Fraction(1, 5))
WEIGHTS = (Fraction(75, 100), Fraction(15, 100), Fraction(10, 100))
MOST_SHOWN = 1_000_000

_DECIMALS = Context(prec=57, Emax=MAX_EMAX, Emin=MIN_EMIN)
# Each value adds a relative error under 1e-55, so this covers far more values than a plan has.
_JUST_UNDER_ONE = Decimal("0." + "9" * 45)
_JUST_OVER_ONE = Decimal("1." + "0" * 44 + "1")

_Ratio = tuple[int, int]


class Evidence:
    """A series of values that only grows. To add one, or to ask, takes constant time."""

    def __init__(self) -> None:
        self._counts: Counter[_Ratio] = Counter()
        self._size = 0
        self._products = [_rounded(weight.as_integer_ratio()) for weight in WEIGHTS]

    def add(self, value: Fraction) -> None:
        ratio = value.as_integer_ratio()
        self._counts[ratio] += 1
        self._size += 1
        self._products = list(map(_DECIMALS.multiply, self._products, _factors(ratio)))

    def reaches(self, theta: Fraction, bar: Fraction) -> bool:
        """Return whether the e-value for a mean above `theta` is at least the bar."""
        estimate = self._approximate(theta)
        rounded_bar = _rounded(bar.as_integer_ratio())
        if _DECIMALS.multiply(estimate, _JUST_OVER_ONE) < rounded_bar:
            return False
        if _DECIMALS.multiply(estimate, _JUST_UNDER_ONE) > rounded_bar:
            return True
        numerator, denominator = self._exact(theta)
        return numerator * bar.denominator >= bar.numerator * denominator

    def shown(self, theta: Fraction) -> Fraction:
        """Return the e-value, rounded down to 0.001, and at most `MOST_SHOWN`."""
        estimate = min(self._approximate(theta), Decimal(MOST_SHOWN))
        thousandths = round(_DECIMALS.multiply(estimate, 1000))
        if thousandths and not self.reaches(theta, Fraction(thousandths, 1000)):
            thousandths -= 1
        return Fraction(thousandths, 1000)

    def lower_bound(self, bar: Fraction) -> Fraction:
        """Return the greatest multiple of 0.001 that the true mean is shown to exceed, or -1."""
        steps = range(-999, 1001)
        shown = bisect_left(steps, True, key=lambda at: not self.reaches(Fraction(at, 1000), bar))
        return Fraction(shown - 1000, 1000)

    def log_growths(self, theta: Fraction) -> list[float]:
        """Return the logarithm of what each bet has multiplied its stake by. It is for forecasts."""
        discounts = _discounts(theta.as_integer_ratio(), self._size)
        return [
            float(_DECIMALS.multiply(product, discount).ln()) - math.log(weight)
            for product, discount, weight in zip(self._products, discounts, WEIGHTS, strict=True)
        ]

    def _approximate(self, theta: Fraction) -> Decimal:
        total = Decimal(0)
        discounts = _discounts(theta.as_integer_ratio(), self._size)
        for product, discount in zip(self._products, discounts, strict=True):
            total = _DECIMALS.fma(product, discount, total)
        return total

    def _exact(self, theta: Fraction) -> _Ratio:
        """Return the e-value unreduced, because reducing takes longer than the product."""
        numerator = 0
        denominator = 1
        for bet, weight in zip(BETS, WEIGHTS, strict=True):
            tops = [weight.numerator]
            bottoms = [weight.denominator]
            for ratio, count in self._counts.items():
                factor = (1 + bet * Fraction(*ratio)) / (1 + bet * theta)
                tops.append(factor.numerator**count)
                bottoms.append(factor.denominator**count)
            bottom = _product(bottoms)
            numerator = numerator * bottom + _product(tops) * denominator
            denominator *= bottom
        return numerator, denominator


def _product(numbers: list[int]) -> int:
    """Multiply by halves, because long numbers multiply fastest with others as long."""
    if len(numbers) <= 8:
        return math.prod(numbers)
    middle = len(numbers) // 2
    return _product(numbers[:middle]) * _product(numbers[middle:])


@lru_cache(maxsize=64)
def _rounded(ratio: _Ratio) -> Decimal:
    return _DECIMALS.divide(*ratio)


@lru_cache(maxsize=4096)
def _factors(ratio: _Ratio) -> list[Decimal]:
    """Return 1 + λ·x for each bet λ."""
    top, bottom = ratio
    return [
        _DECIMALS.divide(bet.denominator * bottom + bet.numerator * top, bet.denominator * bottom)
        for bet in BETS
    ]


@lru_cache(maxsize=64)
def _discounts(theta: _Ratio, size: int) -> list[Decimal]:
    """Return 1 / (1 + λ·θ)^n for each bet λ."""
    return [_DECIMALS.power(factor, -size) for factor in _factors(theta)]
