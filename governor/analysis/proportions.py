"""Wilson's interval for a rate, and Holm's correction for a family of p-values."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from governor.analysis.pairs import ONE, ZERO, Interval
from governor.analysis.student import root_up

_Z_SQUARED = Fraction("1.959963985") ** 2


@lru_cache(maxsize=1024)
def wilson(passes: int, trials: int) -> Interval:
    """Return the 95% interval for the rate of passes."""
    centre = passes + _Z_SQUARED / 2
    half = root_up(_Z_SQUARED * (Fraction(passes * (trials - passes), trials) + _Z_SQUARED / 4))
    size = trials + _Z_SQUARED
    return Interval(max(ZERO, (centre - half) / size), min(ONE, (centre + half) / size))


def holm(p_values: Sequence[Fraction]) -> list[Fraction]:
    """Return the adjusted p-values, in the order given."""
    adjusted = list(p_values)
    highest = ZERO
    ascending = sorted(range(len(p_values)), key=lambda index: p_values[index])
    for rank, index in enumerate(ascending):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(ONE, highest)
    return adjusted
