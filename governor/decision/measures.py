"""A measure by its name: the cases that have it, its scale, and its value in each trial."""

from collections.abc import Callable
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
    """None for the score. Telemetry needs no declaration."""
    return plan.measures.get(name) or (
        Measure("telemetry", key=name) if name in TELEMETRY else None
    )


def scale_of(plan: Plan, name: str) -> Interval | None:
    if (measure := measure_named(plan, name)) is None:
        return SHARE
    if measure.scale is not None:
        return Interval(*map(Fraction, measure.scale))
    if measure.source == "review":
        if plan.review is None:
            return None
        if measure.key in plan.review.dimensions:
            return Interval(*map(Fraction, plan.review.scale))
        return SHARE
    loaded = (measure.source, measure.key) == ("telemetry", "loaded")
    return SHARE if loaded or measure.source == "junit" else None


def cases_of(plan: Plan, name: str, imported: bool) -> list[Case]:
    """Known from the plan alone, so that no result can choose its own cases."""
    measure, cases = measure_named(plan, name), plan.scored_cases
    if imported or measure is None or measure.source == "telemetry":
        return cases
    if measure.source != "review":
        return [c for c in cases if any(k.run and k.name == measure.check for k in c.checks)]
    if plan.review is None:
        return []
    if measure.key in plan.review.dimensions + plan.review.flags:
        return [case for case in cases if is_reviewed(plan, case)]
    return [case for case in cases if _lines(case, measure.key)]


@dataclass(frozen=True)
class MeasureReader:
    cases: list[Case]
    scale: Interval | None
    source: Callable[[Case, Slot], Fraction | None]

    def values(self, case: Case, arm: str, rounds: int) -> list[Fraction | None]:
        """None is missing, as is a value off the scale."""
        values = [self.source(case, Slot(case.id, arm, n)) for n in range(1, rounds + 1)]
        if (scale := self.scale) is None:
            return values
        return [v if v is not None and scale.low <= v <= scale.high else None for v in values]


def reader_for(rows: Rows, name: str) -> MeasureReader:
    plan, measure = rows.plan, measure_named(rows.plan, name)

    def source(case: Case, slot: Slot) -> Fraction | None:
        row = rows.row(slot)
        if measure is None:
            return row.score if name == SCORE else None
        if measure.source == "telemetry":
            value = getattr(row, measure.key) if measure.key in TELEMETRY else None
            return None if value is None else Fraction(value)
        if measure.source == "review" and not rows.imported:
            return _reviewed(rows, case, slot, measure.key or "")
        if measure.source == "junit" and row.ending == "agent_failure":
            return ZERO
        return None if (value := row.scored.measures.get(name)) is None else Fraction(value)

    return MeasureReader(cases_of(plan, name, rows.imported), scale_of(plan, name), source)


def _reviewed(rows: Rows, case: Case, slot: Slot, key: str) -> Fraction | None:
    """An agent's failure gets the lowest mark, but nobody can say what flags it would have had."""
    review, ending = rows.plan.review or Review(), rows.row(slot).ending
    if ending == "agent_failure" and key not in review.flags:
        return Fraction(review.scale[0]) if key in review.dimensions else ZERO
    if ending != "finished":
        return None
    if key in review.dimensions + review.flags:
        return rows.reviews.value(slot, flag(key) if key in review.flags else dimension(key))
    return rows.reviews.value(slot, recall(_lines(case, key)))


def _lines(case: Case, tag: str | None) -> list[str]:
    return [number for number, line in case.questions.items() if tag in line.tags]
