"""Recomputes the figures of a Timeless Harness bundle, and decides from its pairs."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import msgspec

from governor.analysis.exact import decimal, mean
from governor.analysis.pairs import Pair, flat
from governor.analysis.rules.interval_1 import Comparison
from governor.decision.evaluate import clipped
from governor.importers.timeless.bundle import (
    MANIFEST,
    ByArm,
    Figures,
    Grade,
    Preferences,
    read_bundle,
)
from governor.model.errors import EvidenceError
from governor.model.plan import DEFAULT_CAP, Rule
from governor.model.results import Bounds, Choice

_TOLERANCE = Decimal("1e-9")  # The bundle's means were floats.


@dataclass(frozen=True)
class PairLevel:
    """`interval/1` with its default margin, on each pair's mean preference. Cost is unknown."""

    decision: Choice
    reason: str
    pairs: Preferences
    effect: Decimal
    interval: Bounds | None
    margin: Decimal


@dataclass(frozen=True)
class Recount:
    """The two `stated_` fields are the bundle's own words, which nothing here checks."""

    figures: Figures
    stated_decision: str
    stated_governor: str
    pair_level: PairLevel


def recount(folder: Path, files: list[str]) -> Recount:
    """Raises EvidenceError where the rows are incomplete, or do not give what the bundle claims."""
    manifest, grades = read_bundle(folder, files)
    figures = _figures(grades)
    for name in figures.__struct_fields__:
        claimed = getattr(manifest.recomputed_aggregate, name)
        for key, value in msgspec.structs.asdict(getattr(figures, name)).items():
            if abs(getattr(claimed, key) - value) > _TOLERANCE:
                raise EvidenceError(
                    "decision",
                    f"{MANIFEST}: it claims {getattr(claimed, key)} for {name}.{key}, "
                    f"but the rows give {value}",
                )
    stated = manifest.interpretation
    return Recount(
        figures,
        stated.decision,
        stated.current_governor_effectiveness,
        _pair_level(grades, manifest.design.trials_per_case),
    )


def _figures(grades: list[Grade]) -> Figures:
    sides = [grade.baseline for grade in grades], [grade.treatment for grade in grades]
    means = (mean([Fraction(score) for marks in side for score in marks.scores]) for side in sides)
    return Figures(
        _counted([Fraction(grade.preference) for grade in grades]),
        ByArm(*map(decimal, means)),
        *(ByArm(*(sum(marks.flags[at] for marks in side) for side in sides)) for at in (0, 1)),
    )


def _pair_level(grades: list[Grade], rounds: int) -> PairLevel:
    """Graders saw the same outputs, so their votes are averaged inside the pair first."""
    votes: dict[tuple[str, int], list[Fraction]] = defaultdict(list)
    for grade in grades:
        votes[grade.case, grade.trial].append(Fraction(grade.preference))
    scores: dict[str, list[Pair]] = defaultdict(list)
    for (case, _), own in sorted(votes.items()):
        scores[case].append(Pair((1 - mean(own)) / 2, (1 + mean(own)) / 2))
    rule, leads = Rule(), [pair.worst for pair in flat(scores)]
    comparison = Comparison(
        scores=scores,
        costs={case: [Pair(None, None)] * rounds for case in scores},
        planned_rounds=rounds,
        margin=Fraction(rule.margin),
        cap=Fraction(DEFAULT_CAP),
        absolute=False,
    )
    return PairLevel(
        *comparison.decide(),
        _counted(leads),
        decimal(mean(leads)),
        clipped(comparison.interval),
        rule.margin,
    )


def _counted(leads: list[Fraction]) -> Preferences:
    return Preferences(
        sum(d < 0 for d in leads), sum(d > 0 for d in leads), leads.count(Fraction())
    )
