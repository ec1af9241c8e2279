"""For `soundness/1`: the verdicts that a plan asked for and lacks, and those that it did not ask for."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace

from governor.decision.reviewed_rows import with_reviewed_scores
from governor.decision.reviews import recall
from governor.decision.rows import Rows, rows_of
from governor.model.plan import ANYONE
from governor.state.schedule import Slot, is_reviewed


def absent_reviewers(rows: Rows, arm: str) -> dict[Slot, set[str]]:
    """Return the arm's pairs that lack a verdict which the plan asked for, and whose it is."""
    plan = rows.plan
    assert plan.review is not None
    names_reviewers = bool(plan.judge or plan.review.reviewers)
    last_round = min(rows.run.rounds, rows.reviews.judged_rounds)
    absent = {}
    for trial in rows.run.trials.values():
        slot = trial.slot
        if slot.arm != arm or slot.repeat > last_round or not is_reviewed(plan, trial.case):
            continue
        for present in _reviewers_of_each_verdict(rows, slot, trial.case.questions):
            missing = set(plan.reviewers) - present
            if missing and (names_reviewers or not present):
                absent[slot] = missing
    return absent


def _reviewers_of_each_verdict(
    rows: Rows, slot: Slot, questions: Iterable[str]
) -> Iterator[set[str]]:
    """Yield who gave each verdict that this pair needs. Identical outputs tie without one."""
    reviews = rows.reviews
    rule = rows.plan.decision
    sides = (slot, slot._replace(arm=rule.baseline))
    finished = [side for side in sides if rows.row(side).ending == "finished"]
    if rule.score in ("rubric", "checklist"):
        value = reviews.rubric if rule.score == "rubric" else recall(questions)
        for side in finished:
            yield set(reviews.values(side, value))
    elif len(finished) == len(sides) and rule.baseline not in reviews.twins(slot):
        yield set(reviews.preferences(slot))


def with_first_verdicts(rows: Rows) -> Rows | None:
    """Return the rows by each item's first verdict alone, if the plan asked for one and got more."""
    plan = rows.plan
    readings = rows.reviews.readings
    if plan.review is None or plan.reviewers != (ANYONE,) or plan.review.reviewers:
        return None
    if all(len(by_reviewer) <= 1 for by_reviewer in readings.values()):
        return None
    first = copy(rows.reviews)
    first.readings = {
        item: dict(list(by_reviewer.items())[:1]) for item, by_reviewer in readings.items()
    }
    sealed = with_reviewed_scores(replace(rows_of(rows.run, None), verdicts=first), plan.cases)
    by_slot = {
        slot: replace(row, score=sealed.row(slot).score) if row.ending else row
        for slot, row in rows.by_slot.items()
    }
    return replace(rows, by_slot=by_slot, verdicts=first)
