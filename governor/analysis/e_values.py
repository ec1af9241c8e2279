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
_UNDER, _OVER = Decimal("0." + "9" * 45), Decimal("1." + "0" * 44 + "1")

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
        near, mark = self._near(theta), _rounded(bar.as_integer_ratio())
        if _DECIMALS.multiply(near, _OVER) < mark:
            return False
        if _DECIMALS.multiply(near, _UNDER) > mark:
            return True
        above, below = self._exact(theta)
        return above * bar.denominator >= bar.numerator * below

    def shown(self, theta: Fraction) -> Fraction:
        """The e-value, rounded down to 0.001, and at most `MOST_SHOWN`."""
        near = min(self._near(theta), Decimal(MOST_SHOWN))
        nearest = round(_DECIMALS.multiply(near, 1000))
        if nearest and not self.reaches(theta, Fraction(nearest, 1000)):
            nearest -= 1
        return Fraction(nearest, 1000)

    def lower_bound(self, bar: Fraction) -> Fraction:
        """The greatest multiple of 0.001 that the true mean is shown to exceed, or -1."""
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

    def _near(self, theta: Fraction) -> Decimal:
        total = Decimal(0)
        discounts = _discounts(theta.as_integer_ratio(), self._size)
        for product, discount in zip(self._products, discounts, strict=True):
            total = _DECIMALS.fma(product, discount, total)
        return total

    def _exact(self, theta: Fraction) -> _Ratio:
        """A numerator and a denominator, not reduced: that would take longer than the product."""
        above, below = 0, 1
        for bet, weight in zip(BETS, WEIGHTS, strict=True):
            factors = [
                ((1 + bet * Fraction(*ratio)) / (1 + bet * theta), count)
                for ratio, count in self._counts.items()
            ]
            top = weight.numerator * _product([f.numerator**count for f, count in factors])
            bottom = weight.denominator * _product([f.denominator**count for f, count in factors])
            above, below = above * bottom + top * below, below * bottom
        return above, below


def _product(numbers: list[int]) -> int:
    """By halves, because long numbers multiply fastest with others as long."""
    if len(numbers) <= 8:
        return math.prod(numbers)
    middle = len(numbers) // 2
    return _product(numbers[:middle]) * _product(numbers[middle:])


@lru_cache(maxsize=64)
def _rounded(ratio: _Ratio) -> Decimal:
    return _DECIMALS.divide(*ratio)


@lru_cache(maxsize=4096)
def _factors(ratio: _Ratio) -> list[Decimal]:
    """1 + λ·x for each bet λ."""
    top, bottom = ratio
    return [
        _DECIMALS.divide(bet.denominator * bottom + bet.numerator * top, bet.denominator * bottom)
        for bet in BETS
    ]


@lru_cache(maxsize=64)
def _discounts(theta: _Ratio, size: int) -> list[Decimal]:
    return [_DECIMALS.power(factor, -size) for factor in _factors(theta)]
