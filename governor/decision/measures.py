"""A measure by its name: the cases that have it, its scale, and its value in each trial."""

from dataclasses import dataclass
from fractions import Fraction

from governor.analysis.pairs import ONE, ZERO, Interval
from governor.decision.reviews import dimension, flag, recall
from governor.decision.rows import Rows
from governor.model.cases import Case
from governor.model.plan import Plan, Review
from governor.model.study import TELEMETRY, Measure
from governor.state.schedule import Slot, is_reviewed

SCORE = "score"
SHARE = Interval(ZERO, ONE)


def measure_named(plan: Plan, name: str) -> Measure | None:
    """Return the measure of that name, or None for the score. Telemetry needs no declaration."""
    if name in plan.measures:
        return plan.measures[name]
    return Measure("telemetry", key=name) if name in TELEMETRY else None


def scale_of(plan: Plan, name: str) -> Interval | None:
    """Return the lowest and the highest value that the measure can have, where that is known."""
    measure = measure_named(plan, name)
    if measure is None:
        return SHARE
    if measure.scale is not None:
        return Interval(*map(Fraction, measure.scale))
    if measure.source == "review":
        if plan.review is None:
            return None
        if measure.key in plan.review.dimensions:
            return Interval(*map(Fraction, plan.review.scale))
        return SHARE
    is_load = measure.source == "telemetry" and measure.key == "loaded"
    return SHARE if is_load or measure.source == "junit" else None


def cases_of(plan: Plan, name: str, imported: bool) -> list[Case]:
    """Return the cases that have the measure. The plan alone says, so no result picks its own."""
    measure = measure_named(plan, name)
    cases = plan.scored_cases
    if imported or measure is None or measure.source == "telemetry":
        return cases
    if measure.source != "review":
        return [case for case in cases if _runs_check(case, measure.check)]
    if plan.review is None:
        return []
    if measure.key in plan.review.dimensions + plan.review.flags:
        return [case for case in cases if is_reviewed(plan, case)]
    return [case for case in cases if _lines_tagged(case, measure.key)]


@dataclass(frozen=True)
class MeasureReader:
    """Reads one measure from a run's rows. `measure` is None for the score."""

    rows: Rows
    name: str
    measure: Measure | None
    cases: list[Case]
    scale: Interval | None

    def values(self, case: Case, arm: str, rounds: int) -> list[Fraction | None]:
        """Return the value in each round. One that is missing or off the scale is None."""
        values = []
        for repeat in range(1, rounds + 1):
            value = self._value(case, Slot(case.id, arm, repeat))
            if value is not None and self.scale and not self.scale.low <= value <= self.scale.high:
                value = None
            values.append(value)
        return values

    def _value(self, case: Case, slot: Slot) -> Fraction | None:
        row = self.rows.row(slot)
        measure = self.measure
        if measure is None:
            return row.score if self.name == SCORE else None
        if measure.source == "review" and not self.rows.imported:
            return _reviewed_value(self.rows, case, slot, measure.key or "")
        if measure.source == "junit" and row.ending == "agent_failure":
            return ZERO
        if measure.source == "telemetry":
            value = getattr(row, measure.key) if measure.key in TELEMETRY else None
        else:
            value = row.scored.measures.get(self.name)
        return None if value is None else Fraction(value)


def reader_for(rows: Rows, name: str) -> MeasureReader:
    """Return a reader of the measure of that name."""
    return MeasureReader(
        rows=rows,
        name=name,
        measure=measure_named(rows.plan, name),
        cases=cases_of(rows.plan, name, rows.imported),
        scale=scale_of(rows.plan, name),
    )


def _reviewed_value(rows: Rows, case: Case, slot: Slot, key: str) -> Fraction | None:
    """Return the reviewers' mean for a dimension, a flag or a checklist tag.

    An agent's failure gets the lowest mark, but nobody can say what flags it would have had.
    """
    review = rows.plan.review or Review()
    ending = rows.row(slot).ending
    if ending == "agent_failure" and key not in review.flags:
        return Fraction(review.scale[0]) if key in review.dimensions else ZERO
    if ending != "finished":
        return None
    if key in review.flags:
        return rows.reviews.value(slot, flag(key))
    if key in review.dimensions:
        return rows.reviews.value(slot, dimension(key))
    return rows.reviews.value(slot, recall(_lines_tagged(case, key)))


def _runs_check(case: Case, name: str | None) -> bool:
    return any(check.run and check.name == name for check in case.checks)


def _lines_tagged(case: Case, tag: str | None) -> list[str]:
    return [number for number, line in case.questions.items() if tag in line.tags]
