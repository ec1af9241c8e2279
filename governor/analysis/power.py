"""What the interval rules can tell from a number of cases and rounds, before any is run.

These are approximations for a reader, and no decision depends on them, so they use floats.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from governor.analysis.estimate import PRIOR, TAIL
from governor.analysis.student import t_quantile

_Z_80 = 0.8416
_MOST_DEGREES = 200  # Beyond this the quantile moves by under 1%, and takes longer to find.


class Size(NamedTuple):
    """The size of a plan. A `preference` varies twice as much as a difference of two passes."""

    cases: int
    rounds: int
    generalize: bool = False
    preference: bool = False

    def half_width(self, variance: float = 0, tail: Fraction = TAIL) -> float:
        """Return the interval's half-width for gains of that variance. At 0 it is the narrowest."""
        if self.generalize or self.rounds == 1:
            count = self.cases
            degrees = self.cases - 1
            variance /= self.rounds
        else:
            count = self.cases * self.rounds
            degrees = self.cases * (self.rounds - 1)
        if degrees < 1:
            return math.inf
        quantile = t_quantile(tail, min(degrees, _MOST_DEGREES))
        return float(quantile) * math.sqrt((variance + PRIOR / degrees) / count)

    def detects(self, points: int) -> bool:
        """Return whether four runs in five would show that gain, on the noisiest scores."""
        effect = points / 100
        variance = (1 - effect**2) / (1 if self.preference else 2)
        error = math.sqrt(variance / (self.cases * self.rounds))
        return effect - _Z_80 * error > self.half_width(variance)

    def detectable(self) -> int | None:
        """Return the smallest gain that it detects, in points."""
        return next(filter(self.detects, range(1, 101)), None)
