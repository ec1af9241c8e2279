"""Wilson's interval for a rate, and Holm's correction for a family of p-values."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from governor.analysis.exact import root_up
from governor.analysis.pairs import ONE, ZERO, Interval

_Z_SQUARED = Fraction("1.959963985") ** 2


@lru_cache(maxsize=1024)
def wilson(passes: int, trials: int) -> Interval:
    """At 95%."""
    centre = passes + _Z_SQUARED / 2
    half = root_up(_Z_SQUARED * (Fraction(passes * (trials - passes), trials) + _Z_SQUARED / 4))
    size = trials + _Z_SQUARED
    return Interval(max(ZERO, (centre - half) / size), min(ONE, (centre + half) / size))


def holm(p_values: Sequence[Fraction]) -> list[Fraction]:
    """The adjusted p-values, in the order given."""
    adjusted, highest = list(p_values), ZERO
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[at] = min(ONE, max(highest, (len(p_values) - rank) * p_values[at]))
    return adjusted
