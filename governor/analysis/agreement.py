"""Whether reviewers could tell the arms apart, and whether they agree with one another."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

from governor.analysis.exact import mean


def chance_of(right: int, choices: Sequence[int]) -> Fraction:
    """The exact chance that blind guesses get this many right, or more.

    `choices` holds, for each guess, how many outputs it chose among.
    """
    *small, (size, count) = sorted(Counter(choices).items(), key=lambda group: group[1])
    ways = [1]
    for group in small:
        ways = _convolved(ways, _ways(*group))
    at_least = list(accumulate(reversed(_ways(size, count))))[::-1]
    reaching = sum(
        own * at_least[max(right - hits, 0)]
        for hits, own in enumerate(ways)
        if right - hits <= count
    )
    return Fraction(reaching, sum(ways) * at_least[0])


def kappa(pairs: Sequence[tuple[Fraction, Fraction]]) -> Fraction | None:
    """Cohen's kappa with quadratic weights: 1 is full agreement, and 0 is what chance gives.

    On yes-or-no answers it is the plain kappa. None where both gave one answer throughout.
    """
    firsts, seconds = zip(*pairs, strict=True)
    by_chance = mean([a * a + b * b for a, b in pairs]) - 2 * mean(firsts) * mean(seconds)
    return 1 - mean([(a - b) ** 2 for a, b in pairs]) / by_chance if by_chance else None


def _ways(size: int, count: int) -> list[int]:
    """In how many ways 0, 1, … of `count` guesses among `size` outputs can be right."""
    ways = [(size - 1) ** count]
    for hits in range(count):
        ways.append(ways[-1] * (count - hits) // ((hits + 1) * (size - 1)))
    return ways


def _convolved(first: list[int], second: list[int]) -> list[int]:
    product = [0] * (len(first) + len(second) - 1)
    for i, a in enumerate(first):
        for j, b in enumerate(second):
            product[i + j] += a * b
    return product
