"""A hypothesis in numbers: one arm less another, or that on some cases less that on others."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain
from math import gcd, lcm
from typing import NamedTuple

from governor.analysis.estimate import PRIOR, Design, MeanEstimate
from governor.analysis.exact import mean
from governor.analysis.pairs import ONE, ZERO, Interval
from governor.analysis.resampling import Pools, Values, bootstrap, permutations


class Cell(NamedTuple):
    """One trial's value or, where that is missing, the least and the most it is taken to be."""

    low: Fraction
    high: Fraction
    known: bool = True

    def less(self, other: "Cell") -> "Cell":
        return Cell(self.low - other.high, self.high - other.low, self.known and other.known)


class Sides(NamedTuple):
    """One case's values in the two arms, round by round."""

    arm: Sequence[Cell]
    versus: Sequence[Cell]

    def less(self, other: "Sides") -> "Sides":
        """Return the difference of two measures, trial by trial."""
        return Sides(
            arm=list(map(Cell.less, self.arm, other.arm)),
            versus=list(map(Cell.less, self.versus, other.versus)),
        )


class Sampling(NamedTuple):
    """How many resamples to draw where counting takes too long, and the key to draw them with."""

    resamples: int
    key: bytes


class Inference(NamedTuple):
    """A contrast's intervals and p-value. `exact` says that nothing was sampled.

    `interval` is the bootstrap's. `cautious` also covers Student's, and is None without one.
    """

    interval: Interval
    cautious: Interval | None
    p: Fraction | None
    exact: bool


_Filled = list[list[tuple[Values, Values]]]
"""By group and case: the two arms' values as whole numbers, with none missing."""


@dataclass(frozen=True)
class Contrast:
    """The difference between two arms in one group of cases, less that in any second group.

    `width` is that of the measure's scale, if it has one. `paired` is for a preference, whose two
    values in a round are one observation.
    """

    groups: Sequence[Sequence[Sides]]
    width: Fraction | None
    paired: bool = False
    stratified: bool = True

    @cached_property
    def estimate(self) -> Fraction | None:
        """The contrast of the known values. Each case with some on both sides weighs the same."""
        total = ZERO
        for sign, cases in zip((1, -1), self.groups, strict=False):
            gaps = []
            for case in cases:
                arm = [cell.low for cell in case.arm if cell.known]
                versus = [cell.low for cell in case.versus if cell.known]
                if arm and versus:
                    gaps.append(mean(arm) - mean(versus))
            if not gaps:
                return None
            total += sign * mean(gaps)
        return total

    def infer(self, tail: Fraction, direction: int | None, sampling: Sampling) -> Inference:
        """Return the intervals and the p-value.

        `direction` is +1 or −1 for a one-sided test, 0 for a two-sided one, and None for no test.
        """
        low, low_exact = self._bootstrap_bound(tail, sampling, upper=False)
        high, high_exact = self._bootstrap_bound(tail, sampling, upper=True)
        below = self._student(self._lowest)
        above = self._student(self._highest)
        cautious = None
        if below and above:
            cautious = Interval(
                min(low, below.mean - below.half_width(tail)),
                max(high, above.mean + above.half_width(tail)),
            )
        is_exact = low_exact and high_exact
        if direction is None:
            return Inference(Interval(low, high), cautious, p=None, exact=is_exact)
        p, p_exact = self._p_value(direction, sampling)
        return Inference(Interval(low, high), cautious, p, exact=is_exact and p_exact)

    @cached_property
    def _unit(self) -> int:
        """The factor that makes every value a whole number."""
        cells = [cell for cases in self.groups for case in cases for cell in chain(*case)]
        return lcm(*{end.denominator for cell in cells for end in (cell.low, cell.high)})

    @cached_property
    def _weights(self) -> list[int]:
        """Each group's factor, which makes the contrast a plain sum over all trials."""
        if len(self.groups) == 1:
            return [1]
        first, second = map(len, self.groups)
        common = gcd(first, second)
        return [second // common, -first // common]

    @cached_property
    def _lowest(self) -> _Filled:
        return self._filled(upward=False)

    @cached_property
    def _highest(self) -> _Filled:
        return self._filled(upward=True)

    def _filled(self, upward: bool) -> _Filled:
        """Return whole numbers, with each missing value set so that the contrast is most or least."""
        groups = []
        for weight, cases in zip(self._weights, self.groups, strict=True):
            raises_arm = upward == (weight > 0)
            group = []
            for case in cases:
                arm = self._whole_numbers(case.arm, weight, high=raises_arm)
                versus = self._whole_numbers(case.versus, weight, high=not raises_arm)
                group.append((arm, versus))
            groups.append(group)
        return groups

    def _whole_numbers(self, cells: Sequence[Cell], weight: int, high: bool) -> Values:
        ends = (cell.high if high else cell.low for cell in cells)
        return tuple(end.numerator * (self._unit // end.denominator) * weight for end in ends)

    def _bootstrap_bound(
        self, tail: Fraction, sampling: Sampling, upper: bool
    ) -> tuple[Fraction, bool]:
        """Return one end of the bootstrap's interval, and whether it was counted exactly."""

        def pools(arm: Values, versus: Values) -> Pools:
            if self.paired:
                return (_gaps(arm, versus),)
            return arm, tuple(-value for value in versus)

        filled = self._highest if upper else self._lowest
        groups = tuple(tuple(pools(*case) for case in cases) for cases in filled)
        sums = bootstrap(groups, *sampling)
        cases = self.groups[0]
        scale = self._unit * self._weights[0] * len(cases) * len(cases[0].arm)
        return Fraction(sums.bound(tail, upper), scale), sums.exact

    def _student(self, filled: _Filled) -> MeanEstimate | None:
        """Estimate as `interval/1` does, with the prior on the scale, or else on the largest gap."""
        groups = []
        for weight, cases in zip(self._weights, filled, strict=True):
            scale = self._unit * abs(weight)
            groups.append([[Fraction(gap, scale) for gap in _gaps(*case)] for case in cases])
        width = self.width or max(abs(gap) for group in groups for gap in chain(*group))
        rounds = len(groups[0][0])
        design = Design(rounds, new_cases=rounds == 1)
        estimates = list(filter(None, (design.estimate(each, PRIOR * width**2) for each in groups)))
        if not width or len(estimates) < len(groups):
            return None
        means, variances, degrees = zip(*estimates, strict=True)
        return MeanEstimate(sum(means, ZERO), sum(variances, ZERO), min(degrees))

    def _p_value(self, direction: int, sampling: Sampling) -> tuple[Fraction, bool]:
        """Return the permutation test's p-value, and whether it was counted exactly.

        Missing values are set as close to "no difference" as they can be.
        """
        side = direction
        if not direction:
            side = 1 if _total(self._lowest) > 0 else -1
        filled = self._lowest if side > 0 else self._highest
        observed = side * _total(filled)
        if observed <= 0 and not direction:
            return ONE, True
        strata: list[Values] = []
        for cases in filled:
            if self.paired:
                strata += (pair for case in cases for pair in zip(*case, strict=True))
            elif self.stratified:
                strata += (arm + versus for arm, versus in cases)
            else:
                strata.append(tuple(value for case in cases for value in chain(*case)))
        sums = permutations(tuple(strata), *sampling)  # Symmetric, so one tail serves for both.
        return sums.p_value(observed, two_sided=not direction), sums.exact


def _gaps(arm: Values, versus: Values) -> Values:
    return tuple(ours - theirs for ours, theirs in zip(arm, versus, strict=True))


def _total(filled: _Filled) -> int:
    return sum(sum(arm) - sum(versus) for cases in filled for arm, versus in cases)
