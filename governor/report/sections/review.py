"""What the reviewers made of each arm."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from governor.analysis.exact import decimal, mean
from governor.decision.reviews import Value, dimension, flag, recall
from governor.model.cases import Case
from governor.model.plan import Plan, Review
from governor.report.document import Block, Table
from governor.report.view import View
from governor.state.schedule import Slot


def review_blocks(view: View) -> Iterator[Block]:
    """Yield the reviewers' preferences and their mean scores, if any verdict was given."""
    if not any(view.rows.reviews.readings.values()):
        return
    preferences = list(_preferences(view))
    if preferences:
        header = ("arm", "reviewer", "preferred it", "tie", "preferred the baseline")
        note = "Identical outputs tie, whatever was said. Pairs with a crash were not reviewed."
        yield Table(header, preferences, "Preferences", [note])
    scores = list(_scores(view))
    if scores:
        note = "Means over the outputs that were reviewed, with reviewers averaged first."
        yield Table(("", *view.run.plan.arms), scores, "Scores", [note])


def analysed(view: View, arm: str) -> Iterator[tuple[Case, Slot]]:
    """Yield each scored trial of the arm that its decision read, with its case."""
    for case in view.run.plan.scored_cases:
        for repeat in range(1, view.rounds(arm) + 1):
            yield case, Slot(case.id, arm, repeat)


def _preferences(view: View) -> Iterator[tuple[str, ...]]:
    plan = view.run.plan
    reviews = view.rows.reviews
    for arm in plan.treatments:
        votes: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for _, slot in analysed(view, arm):
            is_identical = plan.decision.baseline in reviews.twins(slot)
            for reviewer, lead in reviews.preferences(slot).items():
                votes[reviewer][0 if is_identical else int(lead)] += 1
        for reviewer, leads in sorted(votes.items()):
            yield arm, reviewer, f"{leads[1]:,}", f"{leads[0]:,}", f"{leads[-1]:,}"


def _scores(view: View) -> Iterator[tuple[str, ...]]:
    plan = view.run.plan
    review = plan.review or Review()
    cases = [case.id for case in plan.scored_cases]
    lowest, highest = review.scale
    for name in review.dimensions:
        arms = _answers(view, dict.fromkeys(cases, dimension(name)))
        yield f"{name}, {lowest} to {highest}", *map(_mean, arms)
    for name in review.flags:
        arms = _answers(view, dict.fromkeys(cases, flag(name)))
        yield f"flagged: {name}", *map(_percent, arms)
    lines = [line for case in plan.scored_cases for line in case.questions.values()]
    if lines:
        yield "checklist recall", *map(_percent, _answers(view, _recalls(plan, None)))
    for tag in dict.fromkeys(tag for line in lines for tag in line.tags):
        yield f"checklist recall: {tag}", *map(_percent, _answers(view, _recalls(plan, tag)))


def _recalls(plan: Plan, tag: str | None) -> dict[str, Value]:
    """Return, by case, the share met of the checklist's lines with this tag, or of all."""
    values = {}
    for case in plan.scored_cases:
        numbers = [n for n, line in case.questions.items() if tag is None or tag in line.tags]
        if numbers:
            values[case.id] = recall(numbers)
    return values


def _answers(view: View, value_by_case: Mapping[str, Value]) -> Iterator[list[Fraction]]:
    """Yield, for each arm, the reviewers' mean for each output that has one."""
    for arm in view.run.plan.arms:
        answers = (
            view.rows.reviews.value(slot, value_by_case[case.id])
            for case, slot in analysed(view, arm)
            if case.id in value_by_case
        )
        yield [answer for answer in answers if answer is not None]


def _mean(values: list[Fraction]) -> str:
    return f"{decimal(mean(values)):.2f}" if values else "unknown"


def _percent(values: list[Fraction]) -> str:
    return f"{decimal(mean(values)):.0%} (n = {len(values):,})" if values else "unknown"
