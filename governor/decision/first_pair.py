"""The one pair that `screen/1` decides on."""

from governor.analysis.pairs import Pair
from governor.analysis.rules.screen_1 import FirstPair, Opinion
from governor.decision.rows import Rows
from governor.state.schedule import Slot


def first_pair(rows: Rows, arm: str) -> FirstPair:
    """Return the first case in the first round, with what its reviewers wrote."""
    rule = rows.plan.decision
    case = rows.plan.scored_cases[0]
    slot = Slot(case.id, arm, 1)
    baseline, treatment = rows.sides(slot)
    reviews = rows.reviews
    said = [each.judgement for readings in reviews.of(slot).values() for each in readings]
    scope = next(filter(None, (each.supported_scope for each in said)), "")
    hypothesis = next(filter(None, (each.correctable_hypothesis for each in said)), None)

    opinion = scores = None
    if rule.score in ("rubric", "checklist"):
        scores = rows.pair(slot)
    else:
        if case.checks or not rule.reviewed:
            scores = Pair(baseline.checks, treatment.checks)
        preference = reviews.preference(slot)
        if preference is not None:
            opinion = Opinion(preference, reviews.material(slot), scope)
    return FirstPair(
        baseline_outcome=baseline.ending,
        treatment_outcome=None if treatment.ending == "lost" else treatment.ending,
        checks=scores,
        opinion=opinion,
        scope=scope,
        hypothesis=hypothesis,
    )
