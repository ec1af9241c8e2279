"""The unit of analysis: one case in one round, in the baseline and in one other arm."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

ZERO, ONE = Fraction(0), Fraction(1)


class Pair(NamedTuple):
    """Two scores in [0, 1], or two costs. None is unknown."""

    baseline: Fraction | None
    treatment: Fraction | None

    @property
    def complete(self) -> bool:
        return self.baseline is not None and self.treatment is not None

    @property
    def worst(self) -> Fraction:
        """The difference in score, with anything missing filled against the treatment."""
        return (self.treatment or ZERO) - (ONE if self.baseline is None else self.baseline)

    @property
    def best(self) -> Fraction:
        return (ONE if self.treatment is None else self.treatment) - (self.baseline or ZERO)


Grid = Mapping[str, Sequence[Pair]]
"""Each case's pairs, round by round."""


def flat(grid: Grid) -> list[Pair]:
    return [pair for pairs in grid.values() for pair in pairs]


def only(grid: Grid, cases: Iterable[str]) -> Grid:
    return {case: grid[case] for case in cases}
