"""The check `soundness/1`: the result of any rule stands only if the measurement was sound.

A released check never changes; docs/soundness.md states it. It applies to a run whose first
record lists it as a feature, and so never to format 1.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from msgspec import structs

from governor.analysis.estimate import Design, cost_ratio
from governor.analysis.pairs import Pair, flat
from governor.analysis.rules import RULES
from governor.decision.controls import calibration_of
from governor.decision.hypotheses import test_hypotheses
from governor.decision.measures import SCORE, measure_named
from governor.decision.model_mismatches import model_mismatches
from governor.decision.reviews import Reviews, recall
from governor.decision.rows import Row, Rows, rows_of
from governor.decision.served import same_model
from governor.decision.starts import setup_of
from governor.model.calls import Call
from governor.model.plan import ANYONE
from governor.model.results import ArmResult
from governor.model.study import Hypothesis, Tested
from governor.state.features import SOUNDNESS
from governor.state.run import Run
from governor.state.schedule import Slot, is_judged_by_round, is_reviewed

_SAVING = Fraction(9, 10)


def is_checked(run: Run) -> bool:
    return SOUNDNESS in run.terms.features


def soundness_fault_in(call: Call) -> str | None:
    """The reason code, if this call shows that its arm is not what the plan describes."""
    if not call.counts:
        return None
    if call.treatment in ("absent", "leaked"):
        return f"treatment-{call.treatment}"
    return "prompt-cut" if call.reply == "prompt-cut" else None


def soundness_faults(run: Run) -> Iterator[tuple[Slot, str]]:
    """Each such sign with its trial, in the order of the schedule."""
    for trial in run.trials.values() if is_checked(run) else ():
        yield from (
            (trial.slot, sign) for call in trial.counted if (sign := soundness_fault_in(call))
        )


@dataclass(frozen=True)
class Soundness:
    """`posthoc` is an analysis outside the plan, which may use a review outside it too."""

    run: Run
    posthoc: bool = False

    def result(self, rows: Rows, arm: str, rule: Callable[[Rows], ArmResult]) -> ArmResult:
        """What the rule makes of this arm's rows, or `unresolved` and the first cause."""
        if not is_checked(self.run):
            return rule(rows)
        if self.run.plan.review is None:
            rows = self._as_planned(rows)
        baseline, absent = rows.plan.decision.baseline, self._absent(rows, arm)
        mixed = self._mixed(arm, baseline)
        unjudged = list(absent) if self._review_decides else []
        whole = shown = rule(rows)
        doubt = None
        if mixed:
            rows = _without(rows, mixed, baseline, costs=True)
            shown = rule(rows)
            doubt = "models-differ" if shown.decision != whole.decision else None
        if unjudged:
            shown = rule(rows := _without(rows, unjudged, baseline, costs=False))
            doubt = doubt or ("reviewer-absent" if shown.decision != whole.decision else None)
        controls = calibration_of(self.run)
        cause = "judge-unreliable" if controls and controls.fault else self._broken(arm, baseline)
        if whole.decision == "unresolved":
            cause = cause or (None if shown is whole else whole.reason)
        else:
            cause = cause or doubt or self._unsupported(rows, arm, shown, rule)
        if rows.plan.decision.cost == "none":
            shown = structs.replace(
                shown, cost_ratio=None, cost_interval=None, scope_cost_ratio=None
            )
        names = {
            name for slot, own in absent.items() if slot.repeat <= shown.rounds for name in own
        }
        count = sum(slot.repeat <= shown.rounds for slot in mixed)
        shown = structs.replace(shown, absent_reviewers=tuple(sorted(names)), mixed_pairs=count)
        if cause is None:
            return shown
        return structs.replace(
            shown,
            decision="unresolved",
            reason=cause,
            scope=None,
            scope_cost_ratio=None,
            hypothesis=None,
            open_tags=(),
            rounds_needed=None,
        )

    def analysed(self, rows: Rows, arm: str) -> Rows:
        """The rows that the figures of `result` are from: the doubtful pairs are missing."""
        if not is_checked(self.run):
            return rows
        if self.run.plan.review is None:
            rows = self._as_planned(rows)
        baseline = rows.plan.decision.baseline
        unjudged = self._absent(rows, arm) if self._review_decides else {}
        rows = _without(rows, self._mixed(arm, baseline), baseline, costs=True)
        return _without(rows, unjudged, baseline, costs=False)

    def readings(self, rows: Rows, arm: str) -> list[Rows]:
        """The rows with and without the doubtful pairs. A look ends an arm only if both would."""
        baseline = rows.plan.decision.baseline
        mixed = self._mixed(arm, baseline) if is_checked(self.run) else []
        sound = _without(rows, mixed, baseline, costs=True) if mixed else rows
        if is_judged_by_round(self.run.plan) and (absent := self._absent(rows, arm)):
            sound = (
                _without(sound, absent, baseline, costs=False) if self._review_decides else sound
            )
        return [rows] if sound is rows else [rows, sound]

    def hypotheses(self, rows: Rows) -> tuple[Tested, ...]:
        """A hypothesis is held to the same causes, in the two arms that it compares."""
        tested = test_hypotheses(rows)
        if not is_checked(self.run):
            return tested
        return tuple(
            structs.replace(found, status="inconclusive", reason=cause)
            if (cause := self._against(rows, hypothesis, found))
            else found
            for hypothesis, found in zip(rows.plan.hypotheses, tested, strict=True)
        )

    def _against(self, rows: Rows, hypothesis: Hypothesis, found: Tested) -> str | None:
        plan, arm = rows.plan, hypothesis.arm
        versus = hypothesis.versus or plan.decision.baseline
        if (sign := self._sign(arm, versus)) or found.status == "inconclusive":
            return sign
        sources = [m.source for name in hypothesis.measures if (m := measure_named(plan, name))]
        reviewed = "review" in sources or (plan.decision.reviewed and SCORE in hypothesis.measures)
        unjudged = [*self._absent(rows, arm), *self._absent(rows, versus)] if reviewed else []
        for cause, slots in (
            ("models-differ", self._mixed(arm, versus)),
            ("reviewer-absent", unjudged),
        ):
            if slots:
                rows = _without(rows, slots, versus, costs=cause == "models-differ")
                if any(
                    t.id == found.id and t.status != found.status for t in test_hypotheses(rows)
                ):
                    return cause
        return "mostly-failed" if mostly_failed(rows, (arm, versus), plan.repeats) else None

    def _sign(self, *arms: str) -> str | None:
        return next((sign for slot, sign in soundness_faults(self.run) if slot.arm in arms), None)

    def _broken(self, arm: str, baseline: str) -> str | None:
        """A cause that no number of further rounds could mend."""
        if sign := self._sign(arm, baseline):
            return sign
        same = not self.run.imported and self._given(arm) == self._given(baseline)
        return "identical-arms" if same else None

    def _unsupported(
        self, rows: Rows, arm: str, result: ArmResult, rule: Callable[[Rows], ArmResult]
    ) -> str | None:
        """A cause for which this decision says more than its rows do."""
        if mostly_failed(rows, (arm, rows.plan.decision.baseline), result.rounds):
            return "mostly-failed"
        if rests_on_unknown_cost(rows, arm, result):
            return "saving-unknown"
        several = any(len(readers) > 1 for readers in rows.reviews.readings.values())
        if several and rule(self._as_planned(rows)).decision != result.decision:
            return "unplanned-review"
        return None

    def _given(self, name: str) -> object:
        """All that an arm's trials get, by content."""
        frozen = self.run.frozen
        arm = frozen.plan.arms[name]
        return (
            [frozen.start(case.id, name) for case in frozen.plan.scored_cases],
            [skill.digest for skill in frozen.skills(name)],
            {place: frozen.input("file", source).digest for place, source in arm.files.items()},
            setup_of(frozen, name),
        )

    @cached_property
    def _served(self) -> dict[Slot, set[str]]:
        trials = self.run.trials.values()
        return {t.slot: {call.model for call in t.calls if call.model} for t in trials}

    @cached_property
    def _planned(self) -> dict[str, tuple[str | None, tuple[str, ...]]]:
        agents = {arm: self.run.plan.agent_of(arm) for arm in self.run.plan.arms}
        return {arm: (agent.model, agent.command) for arm, agent in agents.items()}

    def _mixed(self, arm: str, other: str) -> list[Slot]:
        """The pairs in which a model served one side and not the other, against the plan."""
        if self._planned[arm] != self._planned[other]:
            return model_mismatches(self.run, arm, other)

        def lacks(these: set[str], those: set[str]) -> bool:
            return any(not any(same_model(one, two) for two in those) for one in these)

        return [
            slot
            for slot, ours in self._served.items()
            if slot.arm == arm and ours and (theirs := self._served.get(slot._replace(arm=other)))
            if lacks(ours, theirs) or lacks(theirs, ours)
        ]

    @property
    def _review_decides(self) -> bool:
        return self.run.plan.decision.reviewed or RULES[self.run.plan.rule].screen

    def _absent(self, rows: Rows, arm: str) -> Mapping[Slot, set[str]]:
        """The pairs that lack a verdict which the plan asked for, and whose it is."""
        plan, absent = rows.plan, {}
        if plan.review is None or self.run.imported:
            return {}
        for trial in self.run.trials.values():
            is_read = trial.slot.repeat <= min(self.run.rounds, rows.reviews.judged_rounds)
            if trial.slot.arm == arm and is_read and is_reviewed(plan, trial.case):
                for gave in _verdicts(rows, trial.slot, trial.case.questions):
                    named = plan.judge or plan.review.reviewers
                    if lacking := set(plan.reviewers) - gave if named or not gave else set():
                        absent[trial.slot] = lacking
        return absent

    def _as_planned(self, rows: Rows) -> Rows:
        """No verdict for a plan without a review, and each item's first if it names nobody."""
        plan = rows.plan
        if self.posthoc or (plan.review and (plan.reviewers != (ANYONE,) or plan.review.reviewers)):
            return rows
        if plan.review is None:
            return replace(rows, reviews=Reviews(self.run, None))
        reviews = copy(rows.reviews)
        reviews.readings = {
            item: dict(list(readers.items())[:1]) for item, readers in reviews.readings.items()
        }
        again = rows_of(self.run, reviews)
        by_slot = {
            slot: replace(row, score=again.row(slot).score) if row.ending else row
            for slot, row in rows.by_slot.items()
        }
        return replace(rows, by_slot=by_slot, reviews=reviews)


def _verdicts(rows: Rows, slot: Slot, questions: Iterable[str]) -> Iterator[set[str]]:
    """For each verdict that this pair needs, who gave it. Identical outputs tie without one."""
    reviews, rule = rows.reviews, rows.plan.decision
    sides = (slot, slot._replace(arm=rule.baseline))
    finished = [side for side in sides if rows.row(side).ending == "finished"]
    if rule.score in ("rubric", "checklist"):
        value = reviews.rubric if rule.score == "rubric" else recall(questions)
        yield from (set(reviews.values(side, value)) for side in finished)
    elif len(finished) == len(sides) and rule.baseline not in reviews.twins(slot):
        yield set(reviews.preferences(slot))


def _without(rows: Rows, slots: Iterable[Slot], other: str, costs: bool) -> Rows:
    """Both sides of these pairs lose their scores, and with `costs` all else that was measured."""
    by_slot = dict(rows.by_slot)
    for slot in slots:
        for side in (slot, slot._replace(arm=other)):
            row = rows.row(side)
            by_slot[side] = Row() if costs else replace(row, ending=None, score=None, checks=None)
    return replace(rows, by_slot=by_slot)


def mostly_failed(rows: Rows, arms: Iterable[str], rounds: int) -> bool:
    def mostly(arm: str) -> bool:
        ended = [rows.row(slot).ending for own in rows.slots(arm, rounds).values() for slot in own]
        return ended.count("agent_failure") > ended.count("finished")

    return all(map(mostly, arms))


def rests_on_unknown_cost(rows: Rows, arm: str, result: ArmResult) -> bool:
    """A rule fills unknown costs in against the arm, which is safe for neither of these two."""
    if (unit := result.cost_unit or next(iter(rows.plan.decision.cost_units), None)) is None:
        return False
    if result.reason == "as-good-and-cheaper":
        own = (rows.row(s) for slots in rows.slots(arm, result.rounds).values() for s in slots)
        return any(row.ending == "agent_failure" and row.cost(unit) is None for row in own)
    costs = rows.costs(arm, result.rounds, unit)
    if result.reason != "no-benefit" or all(pair.complete for pair in flat(costs)):
        return False
    swapped = {case: [Pair(*reversed(pair)) for pair in pairs] for case, pairs in costs.items()}
    inverse = cost_ratio(swapped, Design(result.rounds))
    return inverse is None or 1 / inverse.value < _SAVING
