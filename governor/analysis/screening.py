"""Plackett-Burman designs, and the main effects that they measure."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from governor.analysis.exact import mean

# A design is a row of all "+", and each rotation of its generator.
_GENERATORS = (
    "---+-++",
    "--+---+++-+",
    "----+-+--++-+++",
    "--++----+-+-++++--+",
    "-----+-+--++--++-+-++++",
)


def design(factors: int) -> list[tuple[bool, ...]]:
    """Return which factors each variant has. The first has all, and any two are balanced."""
    generator = next(signs for signs in _GENERATORS if len(signs) >= factors)
    rotations = [generator[start:] + generator[:start] for start in range(len(generator))]
    return [tuple(sign == "+" for sign in row[:factors]) for row in ("+" * factors, *rotations)]


def effects(factors: int, cases: Iterable[Sequence[Fraction | None]]) -> list[Fraction | None]:
    """Return for each factor the mean score with it less that without, averaged over the cases.

    A case has a score for each variant. It counts for a factor if both sides have a known one.
    """
    variants = design(factors)
    gains_by_factor: list[list[Fraction]] = [[] for _ in range(factors)]
    for scores in cases:
        scored = zip(variants, scores, strict=True)
        known = [(variant, score) for variant, score in scored if score is not None]
        for factor, gains in enumerate(gains_by_factor):
            with_it = [score for variant, score in known if variant[factor]]
            without_it = [score for variant, score in known if not variant[factor]]
            if with_it and without_it:
                gains.append(mean(with_it) - mean(without_it))
    return [mean(gains) if gains else None for gains in gains_by_factor]


def is_kept(effect: Fraction | None, margin: Fraction) -> bool:
    """Return whether a section stays: it is worth half the margin, or was not measured."""
    return effect is None or effect >= margin / 2
