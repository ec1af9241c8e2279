"""A finished trial's score, from its checks and the verdicts on it."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import compress
from typing import TYPE_CHECKING

from governor.analysis.pairs import ONE, ZERO
from governor.model.cases import Case
from governor.model.plan import Plan
from governor.model.review import Judgement
from governor.state.schedule import Slot

if TYPE_CHECKING:
    from governor.decision.reviews import Reviews

Passed = Sequence[bool | None]
"""The result of each of a case's checks. None is one that broke."""


def checks_score(plan: Plan, case: Case, passed: Passed) -> Fraction | None:
    """Return the score that the checks give, or None if it is unknown."""
    if plan.decision.score != "mean" and case.threshold is None and False in passed:
        return ZERO
    if not passed or None in passed:
        return None
    return _against_threshold(case, Fraction(*_weights(case, passed)))


def reviewed_score(
    plan: Plan, case: Case, slot: Slot, passed: Passed, reviews: "Reviews"
) -> Fraction | None:
    """Return the score that the verdicts give. On a checklist, each check is one more line."""
    if plan.decision.score == "rubric":
        return reviews.value(slot, reviews.rubric)
    lines = {number: Fraction(line.weight) for number, line in case.questions.items()}
    if plan.decision.score != "checklist" or None in passed or not (lines or passed):
        return None

    def weight_met(judgement: Judgement, label: str) -> Fraction | None:
        answers = judgement.checklist.get(label, {})
        if any(answers.get(number) is None for number in lines):
            return None
        return sum((weight for number, weight in lines.items() if answers[number]), ZERO)

    lines_met = reviews.value(slot, weight_met) if lines else ZERO
    if lines_met is None:
        return None
    checks_met, all_checks = _weights(case, passed)
    return _against_threshold(case, (lines_met + checks_met) / (sum(lines.values()) + all_checks))


def _weights(case: Case, passed: Passed) -> tuple[Fraction | int, Fraction | int]:
    """Return the weight of the checks that passed, and the weight of all."""
    if all(check.weight == 1 for check in case.checks):
        return passed.count(True), len(passed)
    weights = [Fraction(check.weight) for check in case.checks[: len(passed)]]
    return sum(compress(weights, passed)), sum(weights)


def _against_threshold(case: Case, share: Fraction) -> Fraction:
    if case.threshold is None:
        return share
    return ONE if share >= Fraction(case.threshold) else ZERO
