"""Recomputes the figures of a Timeless Harness bundle, and decides from its pairs."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import msgspec

from governor.analysis.exact import decimal, mean
from governor.analysis.pairs import Pair, flat
from governor.analysis.rules.interval_1 import ArmComparison
from governor.decision.evaluate import clipped
from governor.importers.timeless.bundle import (
    MANIFEST,
    ByArm,
    Figures,
    Grade,
    Marks,
    Preferences,
    read_bundle,
)
from governor.model.errors import EvidenceError
from governor.model.plan import DEFAULT_CAP, Rule
from governor.model.results import Bounds, Choice

_TOLERANCE = Decimal("1e-9")  # The bundle's means were floats.


@dataclass(frozen=True)
class PairLevel:
    """The decision of `interval/1` on each pair's mean preference.

    It uses the default margin, and the cost is unknown.
    """

    decision: Choice
    reason: str
    pairs: Preferences
    effect: Decimal
    interval: Bounds | None
    margin: Decimal


@dataclass(frozen=True)
class Recount:
    """A bundle's recomputed figures. The `stated_` fields are its own words, and are not checked."""

    figures: Figures
    stated_decision: str
    stated_governor: str
    pair_level: PairLevel


def recount(folder: Path, files: list[str]) -> Recount:
    """Recompute a bundle's figures from its rows.

    Raise EvidenceError if the rows are incomplete, or do not give what the bundle claims.
    """
    manifest, grades = read_bundle(folder, files)
    figures = _figures(grades)
    _require_as_claimed(figures, manifest.recomputed_aggregate)
    return Recount(
        figures=figures,
        stated_decision=manifest.interpretation.decision,
        stated_governor=manifest.interpretation.current_governor_effectiveness,
        pair_level=_pair_level(grades, manifest.design.trials_per_case),
    )


def _require_as_claimed(figures: Figures, claims: Figures) -> None:
    for name, group in msgspec.structs.asdict(figures).items():
        for key, value in msgspec.structs.asdict(group).items():
            claimed = getattr(getattr(claims, name), key)
            if abs(claimed - value) > _TOLERANCE:
                raise EvidenceError(
                    "decision",
                    f"{MANIFEST}: it claims {claimed} for {name}.{key}, but the rows give {value}",
                )


def _figures(grades: list[Grade]) -> Figures:
    baseline = [grade.baseline for grade in grades]
    treatment = [grade.treatment for grade in grades]
    return Figures(
        preference_counts=_count_preferences([Fraction(grade.preference) for grade in grades]),
        mean_dimension_score=ByArm(_mean_score(baseline), _mean_score(treatment)),
        fatal_omission_flags=ByArm(
            sum(marks.fatal_omission for marks in baseline),
            sum(marks.fatal_omission for marks in treatment),
        ),
        unnecessary_process_flags=ByArm(
            sum(marks.unnecessary_process for marks in baseline),
            sum(marks.unnecessary_process for marks in treatment),
        ),
    )


def _mean_score(arm: list[Marks]) -> Decimal:
    return decimal(mean([Fraction(score) for marks in arm for score in marks.scores]))


def _pair_level(grades: list[Grade], rounds: int) -> PairLevel:
    """Decide from the pairs. The graders saw the same outputs, so a pair's votes are averaged."""
    votes: dict[tuple[str, int], list[Fraction]] = defaultdict(list)
    for grade in grades:
        votes[grade.case, grade.trial].append(Fraction(grade.preference))
    scores: dict[str, list[Pair]] = defaultdict(list)
    for (case, _), pair_votes in sorted(votes.items()):
        preference = mean(pair_votes)
        scores[case].append(Pair((1 - preference) / 2, (1 + preference) / 2))
    margin = Rule().margin
    comparison = ArmComparison(
        scores=scores,
        costs={case: [Pair(None, None)] * rounds for case in scores},
        planned_rounds=rounds,
        margin=Fraction(margin),
        cap=Fraction(DEFAULT_CAP),
        absolute=False,
    )
    decision, reason = comparison.decide()
    differences = [pair.worst for pair in flat(scores)]
    return PairLevel(
        decision=decision,
        reason=reason,
        pairs=_count_preferences(differences),
        effect=decimal(mean(differences)),
        interval=clipped(comparison.interval),
        margin=margin,
    )


def _count_preferences(differences: list[Fraction]) -> Preferences:
    return Preferences(
        baseline_wins=sum(each < 0 for each in differences),
        treatment_wins=sum(each > 0 for each in differences),
        ties=sum(each == 0 for each in differences),
    )
