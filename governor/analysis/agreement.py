"""Whether reviewers could tell the arms apart, and whether they agree with one another."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from operator import itemgetter

from governor.analysis.exact import mean


def chance_of(right: int, choices: Sequence[int]) -> Fraction:
    """Return the exact chance that blind guesses get this many right, or more.

    `choices` holds, for each guess, how many outputs it chose among.
    """
    # The largest group of like guesses is left out of the slow convolution, and summed instead.
    *smaller_groups, (outputs, guesses) = sorted(Counter(choices).items(), key=itemgetter(1))
    ways_in_smaller = [1]
    for group in smaller_groups:
        ways_in_smaller = _convolved(ways_in_smaller, _ways(*group))
    at_least = list(accumulate(reversed(_ways(outputs, guesses))))[::-1]
    reaching = 0
    for hits, ways in enumerate(ways_in_smaller):
        still_needed = max(right - hits, 0)
        if still_needed <= guesses:
            reaching += ways * at_least[still_needed]
    return Fraction(reaching, sum(ways_in_smaller) * at_least[0])


def kappa(pairs: Sequence[tuple[Fraction, Fraction]]) -> Fraction | None:
    """Return Cohen's kappa with quadratic weights: 1 is full agreement, and 0 is chance.

    On yes-or-no answers it is the plain kappa. It is None where both gave one answer throughout.
    """
    firsts, seconds = zip(*pairs, strict=True)
    observed = mean([(first - second) ** 2 for first, second in pairs])
    squares = mean([first**2 + second**2 for first, second in pairs])
    by_chance = squares - 2 * mean(firsts) * mean(seconds)
    return 1 - observed / by_chance if by_chance else None


def _ways(outputs: int, guesses: int) -> list[int]:
    """Return in how many ways 0, 1, … of the guesses among so many outputs can be right."""
    ways = [(outputs - 1) ** guesses]
    for hits in range(guesses):
        ways.append(ways[-1] * (guesses - hits) // ((hits + 1) * (outputs - 1)))
    return ways


def _convolved(first: list[int], second: list[int]) -> list[int]:
    product = [0] * (len(first) + len(second) - 1)
    for first_hits, first_ways in enumerate(first):
        for second_hits, second_ways in enumerate(second):
            product[first_hits + second_hits] += first_ways * second_ways
    return product
