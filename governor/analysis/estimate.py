"""Student's intervals for an effect and for a ratio of costs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeVar

from governor.analysis.exact import mean, total
from governor.analysis.pairs import ONE, ZERO, Grid, Interval, Ratio, flat
from governor.analysis.student import root_up, t_quantile

T = TypeVar("T")

TAIL = Fraction(4, 100)
PRIOR = 2

Groups = Sequence[Sequence[Fraction | int]]


class MeanEstimate(NamedTuple):
    """A mean, the variance of that mean, and its degrees of freedom."""

    mean: Fraction
    variance: Fraction
    degrees: int

    def half_width(self, tail: Fraction = TAIL) -> Fraction:
        """Return the half-width of the interval that leaves out `tail` on each side."""
        return root_up(t_quantile(tail, self.degrees) ** 2 * self.variance)


@dataclass(frozen=True)
class Design:
    """How many rounds were planned, and whether the effect is on new cases or on these.

    `done` is the rounds so far. It is needed only where some cases have fewer.
    """

    planned_rounds: int
    new_cases: bool = False
    done: int | None = None

    def estimate(self, groups: Groups, prior: Fraction | int = PRIOR) -> MeanEstimate | None:
        """Estimate the mean of the cases' means, or return None with no degrees of freedom.

        Each group holds one case's values. The prior keeps ties from claiming certainty.
        """
        if not groups:
            return None
        if self.new_cases:
            groups = [[mean(group) for group in groups]]
            early_look_factor = ONE
        else:
            early_look_factor = Fraction(self.planned_rounds, self.done or max(map(len, groups)))
        by_size = _by_size(groups)
        if min(by_size) < 2:
            return None

        cases = len(groups)
        sum_of_means = variance = weight = weight_variance = ZERO
        for size, alike in by_size.items():
            sums = [total(group) for group in alike]
            squares = total((value for group in alike for value in group), power=2)
            within = squares - total(sums, power=2) / size + Fraction(prior * len(alike), cases)
            sum_of_means += total(sums) / size
            variance += within / (size * (size - 1))
            weight += Fraction(len(alike), size)
            weight_variance += Fraction(len(alike), size * size * (size - 1))
        return MeanEstimate(
            mean=sum_of_means / cases,
            variance=variance / cases**2 * early_look_factor,
            # Satterthwaite's formula, which for C cases of n rounds gives C·(n − 1).
            degrees=weight * weight // weight_variance,
        )

    def worst(self, scores: Grid) -> MeanEstimate | None:
        """Estimate the gain, with missing scores filled in against the treatment."""
        return self.estimate([[pair.worst for pair in pairs] for pairs in scores.values()])

    def best(self, scores: Grid) -> MeanEstimate | None:
        """Estimate the gain, with missing scores filled in for the treatment."""
        return self.estimate([[pair.best for pair in pairs] for pairs in scores.values()])

    def interval(self, scores: Grid) -> Interval | None:
        """Return the gain's interval, which allows for any missing score. It is not clipped."""
        worst = self.worst(scores)
        is_complete = all(pair.complete for pair in flat(scores))
        best = worst if is_complete else self.best(scores)
        if worst is None or best is None:
            return None
        return Interval(worst.mean - worst.half_width(), best.mean + best.half_width())


def effect_on(scores: Grid) -> Fraction | None:
    """Return the mean gain of the complete pairs. Each case's rounds together weigh as one."""
    gained = weight = ZERO
    for size, alike in _by_size(scores.values()).items():
        gains = [pair.worst for pairs in alike for pair in pairs if pair.complete]
        if gains:
            gained += total(gains) / size
            weight += Fraction(len(gains), size)
    return gained / weight if weight else None


def _by_size(groups: Iterable[Sequence[T]]) -> dict[int, list[Sequence[T]]]:
    by_size: dict[int, list[Sequence[T]]] = {}
    for group in groups:
        by_size.setdefault(len(group), []).append(group)
    return by_size


def cost_ratio(costs: Grid, design: Design) -> Ratio | None:
    """Return the treatment's mean cost over the baseline's.

    It is unknown when over a tenth of the pairs lack a cost, or when a mean cost is zero.
    """
    pairs = flat(costs)
    incomplete = sum(not pair.complete for pair in pairs)
    if not pairs or incomplete * 10 > len(pairs):
        return None
    filled = _as_whole_numbers(costs)
    baseline_total = sum(baseline for case in filled for baseline, _ in case)
    treatment_total = sum(treatment for case in filled for _, treatment in case)
    if not baseline_total or not treatment_total:
        return None

    # Times `scale`, each error is the treatment's cost over its mean, less the baseline's over its.
    scale = Fraction(len(pairs), baseline_total * treatment_total)
    errors = [
        [treatment * baseline_total - baseline * treatment_total for baseline, treatment in case]
        for case in filled
    ]
    estimate = design.estimate(errors, prior=0)
    spread = None
    if estimate:
        half = estimate._replace(variance=estimate.variance * scale**2).half_width()
        spread = 1 + half + half * half / 2
    return Ratio(Fraction(treatment_total, baseline_total), spread, filled=incomplete > 0)


def _as_whole_numbers(costs: Grid) -> list[list[tuple[int, int]]]:
    """Return each case's costs as multiples of one unit, which are much faster than fractions.

    An unknown cost is filled in against the treatment, with the lowest or highest known one.
    """
    known = [cost.as_integer_ratio() for pair in flat(costs) for cost in pair if cost is not None]
    unit = math.lcm(*{denominator for _, denominator in known})
    whole = [numerator * (unit // denominator) for numerator, denominator in known]
    lowest = min(whole)
    highest = max(whole)
    in_order = iter(whole)
    cases = []
    for pairs in costs.values():
        case = []
        for pair in pairs:
            baseline = lowest if pair.baseline is None else next(in_order)
            treatment = highest if pair.treatment is None else next(in_order)
            case.append((baseline, treatment))
        cases.append(case)
    return cases
