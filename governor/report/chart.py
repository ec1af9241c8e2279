"""Where the marks of a plot go. Positions are percentages, so a plot fits any width."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from governor.report.document import Plot, Trend
from governor.report.wording import plain, points

_REACHES = tuple(map(Decimal, ("0.2", "0.4", "0.6", "0.8", "1")))
_LOWEST_E_VALUE = Decimal("0.1")
_MOST_ROUND_TICKS = 8
_MOST_POWERS = 5


class Axis(NamedTuple):
    """An axis of effects, from minus `reach` to plus `reach`."""

    reach: Decimal

    @classmethod
    def of(cls, plot: Plot) -> "Axis":
        """Return the shortest axis that holds all of the plot."""
        values = list(plot.margins)
        for bar in plot.bars:
            values += bar.bounds or ()
            if bar.effect is not None:
                values.append(bar.effect)
        return cls.around(values)

    @classmethod
    def around(cls, values: Sequence[Decimal]) -> "Axis":
        """Return the shortest axis that holds these effects."""
        widest = max(map(abs, values))
        return cls(next(reach for reach in _REACHES if reach >= widest))

    @property
    def ticks(self) -> list[Decimal]:
        return [self.reach * step / 2 for step in range(-2, 3)]

    def at(self, value: Decimal) -> str:
        """Return the position of an effect."""
        return f"{50 + 50 * value / self.reach:.2f}%"

    def width(self, value: Decimal) -> str:
        """Return the distance of an effect from 0."""
        return f"{50 * abs(value) / self.reach:.2f}%"


class Chart:
    """The scales of a trend. Rounds run across, and effects or e-values go up.

    E-values go up by powers of ten, and any under a tenth lie on the floor.
    """

    def __init__(self, trend: Trend) -> None:
        self._trend = trend
        values: list[Decimal] = []
        for look in trend.looks:
            values += look.values.values()
            values += look.bounds or ()
        if trend.bar is None:
            axis = Axis.around([trend.margin, *values])
            self._bottom = -float(axis.reach)
            self._top = float(axis.reach)
            self.levels = [(tick, points(tick)) for tick in axis.ticks]
        else:
            top = math.ceil(math.log10(max(2 * trend.bar, *values)))
            self._bottom = math.log10(_LOWEST_E_VALUE)
            self._top = top
            powers = range(-1, top + 1) if top < _MOST_POWERS else range(0, top + 1, 2)
            levels = (Decimal(10) ** power for power in powers)
            self.levels = [(level, plain(level)) for level in levels]
        self.rounds = range(0, trend.rounds + 1, math.ceil(trend.rounds / _MOST_ROUND_TICKS))

    def x(self, number: int) -> str:
        """Return the position of a round."""
        return f"{100 * number / self._trend.rounds:.2f}%"

    def y(self, value: Decimal) -> str:
        """Return the position of a value, from the top."""
        level = float(value)
        if self._trend.bar is not None:
            level = math.log10(max(value, _LOWEST_E_VALUE))
        return f"{100 * (self._top - level) / (self._top - self._bottom):.2f}%"

    def series(self, name: str) -> list[tuple[int, Decimal]]:
        """Return the named value after each round. Before any pair, an e-value is 1."""
        looks = (look for look in self._trend.looks if name in look.values)
        series = [(look.round, look.values[name]) for look in looks]
        return series if self._trend.bar is None else [(0, Decimal(1)), *series]
