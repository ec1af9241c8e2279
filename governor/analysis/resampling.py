"""Permutation and bootstrap distributions of a sum of whole numbers.

Each is counted exactly where that takes few enough steps, and is otherwise sampled from keyed
BLAKE3. Neither way uses a float, so every machine gets the same counts.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, chain
from math import comb
from typing import NamedTuple

from governor.seal.digests import derive

EXACT_VALUES = 400
EXACT_STEPS = 500_000

Values = tuple[int, ...]
Pools = tuple[Values, ...]
"""One case for the bootstrap: lists of equal length, each of which is resampled by itself."""


class Distribution(NamedTuple):
    """How often each sum came up."""

    counts: Mapping[int, int]
    exact: bool

    def p_value(self, observed: int, two_sided: bool) -> Fraction:
        """Return the share of sums that are as extreme as the observed one.

        A sample counts the observed sum as one more draw, so its p is never 0.
        """
        hits = draws = 0 if self.exact else 1
        for total, count in self.counts.items():
            draws += count
            is_as_extreme = abs(total) >= abs(observed) if two_sided else total >= observed
            if is_as_extreme:
                hits += count
        return Fraction(hits, draws)

    def bound(self, tail: Fraction, upper: bool) -> int:
        """Return the outermost sum at which that share of the counts has been reached."""
        totals = sorted(self.counts, reverse=upper)
        needed = tail * sum(self.counts.values())
        reached = accumulate(self.counts[total] for total in totals)
        return next(total for total, count in zip(totals, reached, strict=True) if count >= needed)


@lru_cache(maxsize=16)
def permutations(strata: tuple[Values, ...], resamples: int, key: bytes) -> Distribution:
    """Return the sum of one half less that of the other, over all ways to halve each stratum."""
    whole = sum(map(sum, strata))
    exact = _exact_halves(strata)
    halves = exact or Counter(_sampled_halves(strata, resamples, key))
    differences = {2 * half - whole: count for half, count in halves.items()}
    return Distribution(differences, exact=exact is not None)


@lru_cache(maxsize=16)
def bootstrap(groups: tuple[tuple[Pools, ...], ...], resamples: int, key: bytes) -> Distribution:
    """Return the sum of all values, when each group's cases are resampled, and then their runs."""
    if sum(len(pool) for cases in groups for case in cases for pool in case) <= EXACT_VALUES:
        with suppress(_TooLong):
            counting = _Counting()
            return Distribution(counting.add(map(counting.resampled, groups)), exact=True)
    return Distribution(Counter(_sampled_sums(groups, resamples, key)), exact=False)


class _TooLong(Exception):
    """Counting would take more than EXACT_STEPS."""


class _Counting:
    """Counts distributions exactly, and gives up after EXACT_STEPS in all."""

    def __init__(self) -> None:
        self._steps = 0

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > EXACT_STEPS:
            raise _TooLong

    def add(self, terms: Iterable[Mapping[int, int]]) -> Counter[int]:
        """Return the distribution of the sum of independent terms."""
        counts = Counter({0: 1})
        for term in terms:
            self._spend(len(counts) * len(term))
            earlier = counts
            counts = Counter()
            for value, ways in term.items():
                for total, count in earlier.items():
                    counts[total + value] += count * ways
        return counts

    def halves(self, values: Values) -> Mapping[int, int]:
        """Return in how many ways half of the values make each sum."""
        half = len(values) // 2
        left = len(values)
        sums = {0: Counter({0: 1})}  # By how many were taken of the values met so far.
        for value, copies in sorted(Counter(values).items()):
            left -= copies
            earlier = sums
            sums = {}
            for taken, counts in earlier.items():
                fewest = max(0, half - taken - left)
                most = min(copies, half - taken)
                for more in range(fewest, most + 1):
                    self._spend(len(counts))
                    ways = comb(copies, more)
                    later = sums.setdefault(taken + more, Counter())
                    for total, count in counts.items():
                        later[total + more * value] += count * ways
        return sums[half]

    def resampled(self, cases: Sequence[Pools]) -> Counter[int]:
        """Return the distribution of a group's sum under the bootstrap."""
        any_case = Counter[int]()
        for case in cases:
            any_case.update(self.add(Counter(pool) for pool in case for _ in pool))
        return self.add([any_case] * len(cases))


def _exact_halves(strata: Sequence[Values]) -> Counter[int] | None:
    if sum(map(len, strata)) <= EXACT_VALUES:
        with suppress(_TooLong):
            counting = _Counting()
            return counting.add(map(counting.halves, strata))
    return None


def _words(key: bytes, count: int, *context: object) -> Values:
    """Return random numbers of 32 bits, whose remainders have no bias that matters."""
    return struct.unpack(f"<{count}I", derive(key, *context, length=4 * count))


def _sampled_halves(strata: Sequence[Values], resamples: int, key: bytes) -> Iterable[int]:
    """Yield the sum of a random half of each stratum, once for each resample.

    Each value is taken with the chance that it has: those still wanted, over those left.
    """
    steps = [
        (value, len(values) - index, len(values) // 2 if index == 0 else 0)
        for values in strata
        for index, value in enumerate(values)
    ]
    for resample in range(resamples):
        total = wanted = 0
        words = _words(key, len(steps), "permutation", resample)
        for (value, left, newly_wanted), word in zip(steps, words, strict=True):
            wanted += newly_wanted
            if word % left < wanted:
                wanted -= 1
                total += value
        yield total


def _sampled_sums(groups: Sequence[Sequence[Pools]], resamples: int, key: bytes) -> Iterable[int]:
    """Yield the sum of all values under the bootstrap, once for each resample."""
    draws = [[[pool for pool in case for _ in pool] for case in cases] for cases in groups]
    runs = len(groups[0][0][0])
    for resample in range(resamples):
        total = 0
        for group, cases in enumerate(draws):
            count = len(cases)
            picked = [cases[word % count] for word in _words(key, count, "cases", resample, group)]
            words = _words(key, count * len(cases[0]), "runs", resample, group)
            pools = chain.from_iterable(picked)
            total += sum([pool[word % runs] for pool, word in zip(pools, words, strict=True)])
        yield total
