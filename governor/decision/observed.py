"""One arm's rows, as a decision rule reads them."""

from dataclasses import dataclass

from governor.analysis.pairs import Grid, Pair
from governor.analysis.rules.protocol import FirstPair, Opinion
from governor.decision.rows import Rows, cache_of
from governor.state.schedule import Slot


@dataclass(frozen=True)
class ObservedArm:
    """One arm beside the baseline. It meets the protocol `Observed`."""

    rows: Rows
    arm: str

    @property
    def memo(self) -> list[object]:
        return cache_of(self.rows.run).memos.setdefault(self.arm, [])

    def scores(self, rounds: int) -> Grid:
        return self.rows.scores(self.arm, rounds)

    def costs(self, rounds: int, unit: str) -> Grid:
        return self.rows.costs(self.arm, rounds, unit)

    def activations(self, rounds: int) -> int | None:
        counts = [count for count in self.activations_by_round(rounds) if count is not None]
        return sum(counts) if counts else None

    def activations_by_round(self, rounds: int) -> list[int | None]:
        if self.rows.imported:
            return [None] * rounds
        return [self.activations_in(repeat) for repeat in range(1, rounds + 1)]

    def activations_in(self, repeat: int) -> int | None:
        """Return how many trials of that round loaded the skill, or None where none said."""
        cases = [case for case in self.rows.plan.cases if case.should_trigger is not False]
        loads = [self.rows.row(Slot(case.id, self.arm, repeat)).loaded for case in cases]
        return loads.count(True) if any(load is not None for load in loads) else None

    def first_pair(self) -> FirstPair:
        rule = self.rows.plan.decision
        case = self.rows.plan.scored_cases[0]
        slot = Slot(case.id, self.arm, 1)
        baseline, treatment = self.rows.sides(slot)
        reviews = self.rows.reviews
        said = [each.judgement for readings in reviews.of(slot).values() for each in readings]
        scope = next(filter(None, (each.supported_scope for each in said)), "")
        hypothesis = next(filter(None, (each.correctable_hypothesis for each in said)), None)

        opinion = scores = None
        if rule.score in ("rubric", "checklist"):
            scores = self.rows.pair(slot)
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
