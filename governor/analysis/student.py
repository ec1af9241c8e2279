"""Student's t and square roots, rounded up so that every machine gets the same fractions."""

import math
from fractions import Fraction
from functools import cache

_NANO = 10**9


def root_up(value: Fraction) -> Fraction:
    """Return the square root, rounded up to 1e-9."""
    scaled = math.ceil(value * _NANO**2)
    root = math.isqrt(scaled)
    return Fraction(root + (root * root < scaled), _NANO)


@cache
def t_quantile(tail: Fraction, degrees: int) -> Fraction:
    """Return the least multiple of 0.001 beyond which Student's t has at most this much mass."""
    low = 0
    high = 1000
    while _upper_tail(high / 1000, degrees) > tail:
        low = high
        high *= 2
    while high - low > 1:
        middle = (low + high) // 2
        if _upper_tail(middle / 1000, degrees) > tail:
            low = middle
        else:
            high = middle
    return Fraction(high, 1000)


def _upper_tail(t: float, degrees: int) -> float:
    """Return the mass beyond t, by the finite series in cos θ, where θ = atan(t/√ν)."""
    cos2 = degrees / (degrees + t * t)
    sin = t / math.sqrt(degrees + t * t)
    odd = degrees % 2
    series = 0.0
    term = 1.0
    for step in range(1 + odd, degrees, 2):
        series += term
        term *= cos2 * step / (step + 1)
    if odd:
        within = (math.atan(t / math.sqrt(degrees)) + sin * math.sqrt(cos2) * series) * 2 / math.pi
    else:
        within = sin * series
    return (1 - within) / 2
