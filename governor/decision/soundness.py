"""The check `soundness/1`: the result of any rule stands only if the measurement was sound.

It applies to a run that lists it as a feature, and so never to format 1.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from governor.analysis.pairs import Pair, flat
from governor.analysis.rules import RULES
from governor.analysis.rules.protocol import CHEAP
from governor.decision.rows import NOT_RUN, Rows
from governor.decision.starts import setup_of
from governor.model.calls import Call
from governor.model.results import ArmResult
from governor.state.features import SOUNDNESS
from governor.state.run import Run
from governor.state.schedule import Slot, is_judged_by_round

ApplyRule = Callable[[Rows], ArmResult]


def is_checked(run: Run) -> bool:
    """Return whether the check applies to the run."""
    return SOUNDNESS in run.terms.features


def soundness_fault_in(call: Call) -> str | None:
    """Return the reason code, if this call shows that its arm is not what the plan describes."""
    if not call.counts:
        return None
    if call.treatment in ("absent", "leaked"):
        return f"treatment-{call.treatment}"
    return "prompt-cut" if call.reply == "prompt-cut" else None


def soundness_faults(run: Run) -> Iterator[tuple[Slot, str]]:
    """Yield each such fault with its trial, in the order of the schedule."""
    if is_checked(run):
        for trial in run.trials.values():
            for fault in filter(None, map(soundness_fault_in, trial.counted)):
                yield trial.slot, fault


@dataclass(frozen=True)
class Soundness:
    """The check on one run. A `posthoc` analysis may use a review that the plan did not ask for."""

    run: Run
    posthoc: bool = False

    def result(self, rows: Rows, arm: str, rule: ApplyRule) -> ArmResult:
        """Return what the rule makes of the arm's sound pairs, or `unresolved` and the cause."""
        if not is_checked(self.run):
            return rule(rows)
        rows = self._without_unplanned_review(rows)
        baseline = rows.plan.decision.baseline
        mixed = self.mixed_pairs(arm, baseline)
        absent = self.absent_reviewers(rows, arm)

        of_all_pairs = result = rule(rows)
        doubt = None
        unjudged = list(absent) if self._review_decides else []
        for name, slots in (("models-differ", mixed), ("reviewer-absent", unjudged)):
            if slots:
                rows = without_pairs(rows, slots, baseline, keep_costs=slots is unjudged)
                result = rule(rows)
                if doubt is None and result.decision != of_all_pairs.decision:
                    doubt = name

        cause = self._lasting_fault(arm, baseline)
        if cause is None and of_all_pairs.decision != "unresolved":
            cause = doubt or self._overclaim(rows, arm, result, rule)
        elif cause is None and (mixed or unjudged):
            cause = of_all_pairs.reason

        missed = [names for slot, names in absent.items() if slot.repeat <= result.rounds]
        result = structs.replace(
            result,
            absent_reviewers=tuple(sorted(set[str]().union(*missed))),
            mixed_pairs=sum(slot.repeat <= result.rounds for slot in mixed),
        )
        if rows.plan.decision.cost == "none":
            result = structs.replace(
                result, cost_ratio=None, cost_interval=None, scope_cost_ratio=None
            )
        return result if cause is None else _unresolved(result, cause)

    def analysed(self, rows: Rows, arm: str) -> Rows:
        """Return the rows that the figures of `result` are from: doubtful pairs are missing."""
        if not is_checked(self.run):
            return rows
        return self._sound_rows(self._without_unplanned_review(rows), arm, judged=True)

    def readings(self, rows: Rows, arm: str) -> list[Rows]:
        """Return the rows with and without doubtful pairs. A look ends an arm only if both would."""
        sound = self._sound_rows(rows, arm, judged=is_judged_by_round(self.run.plan))
        return [rows] if sound is rows else [rows, sound]

    def fault_in(self, *arms: str) -> str | None:
        """Return the first fault that a call of these arms shows."""
        return next((fault for slot, fault in soundness_faults(self.run) if slot.arm in arms), None)

    def mixed_pairs(self, arm: str, other: str) -> list[Slot]:
        """Return the arm's slots in which the two sides were not served as the plan says."""
        agents = [self.run.plan.agent_of(name) for name in (arm, other)]
        is_alike = len({(agent.model, agent.command) for agent in agents}) == 1
        if is_alike and len(self._served_models) <= 1:
            return []
        from governor.decision.served import mixed_pairs, model_mismatches

        find = mixed_pairs if is_alike else model_mismatches
        return find(self.run, arm, other)

    def absent_reviewers(self, rows: Rows, arm: str) -> Mapping[Slot, set[str]]:
        """Return the pairs that lack a verdict which the plan asked for, and whose it is."""
        if rows.plan.review is None or rows.imported:
            return {}
        from governor.decision.review_gaps import absent_reviewers

        return absent_reviewers(rows, arm)

    @cached_property
    def _served_models(self) -> set[str]:
        calls = (attempt.call for attempt in self.run.attempts)
        return {call.model for call in calls if call and call.model}

    @property
    def _review_decides(self) -> bool:
        return self.run.plan.decision.reviewed or RULES[self.run.plan.rule].screen

    def _without_unplanned_review(self, rows: Rows) -> Rows:
        if self.run.plan.review is None and not self.posthoc:
            return replace(rows, verdicts=None)
        return rows

    def _sound_rows(self, rows: Rows, arm: str, judged: bool) -> Rows:
        baseline = rows.plan.decision.baseline
        mixed = self.mixed_pairs(arm, baseline) if is_checked(self.run) else []
        unjudged = self.absent_reviewers(rows, arm) if judged and self._review_decides else {}
        if mixed:
            rows = without_pairs(rows, mixed, baseline, keep_costs=False)
        return without_pairs(rows, unjudged, baseline, keep_costs=True) if unjudged else rows

    def _lasting_fault(self, arm: str, baseline: str) -> str | None:
        """Return a cause that no number of further rounds could undo."""
        if self.run.plan.judge:
            from governor.decision.controls import calibration_of

            calibration = calibration_of(self.run)
            if calibration and calibration.fault:
                return "judge-unreliable"
        fault = self.fault_in(arm, baseline)
        if fault is None and not self.run.imported and self._inputs(arm) == self._inputs(baseline):
            return "identical-arms"
        return fault

    def _overclaim(self, rows: Rows, arm: str, result: ArmResult, rule: ApplyRule) -> str | None:
        """Return a cause for which this decision says more than its rows do."""
        if mostly_failed(rows, (arm, rows.plan.decision.baseline), result.rounds):
            return "mostly-failed"
        if rests_on_unknown_cost(rows, arm, result):
            return "saving-unknown"
        if rows.verdicts and not self.posthoc:
            from governor.decision.review_gaps import with_first_verdicts

            as_planned = with_first_verdicts(rows)
            if as_planned and rule(as_planned).decision != result.decision:
                return "unplanned-review"
        return None

    def _inputs(self, name: str) -> object:
        """Return all that an arm's trials get, by content."""
        frozen = self.run.frozen
        files = frozen.plan.arms[name].files
        return (
            [frozen.start(case.id, name) for case in frozen.plan.scored_cases],
            [skill.digest for skill in frozen.skills(name)],
            {place: frozen.input("file", source).digest for place, source in files.items()},
            setup_of(frozen, name),
        )


def _unresolved(result: ArmResult, cause: str) -> ArmResult:
    return structs.replace(
        result,
        decision="unresolved",
        reason=cause,
        scope=None,
        scope_cost_ratio=None,
        hypothesis=None,
        open_tags=(),
        rounds_needed=None,
    )


def without_pairs(rows: Rows, slots: Iterable[Slot], other: str, keep_costs: bool) -> Rows:
    """Return the rows with both sides of these pairs missing, or with only their scores missing."""
    by_slot = dict(rows.by_slot)
    for slot in slots:
        for side in (slot, slot._replace(arm=other)):
            unscored = replace(rows.row(side), ending=None, score=None, checks=None)
            by_slot[side] = unscored if keep_costs else NOT_RUN
    return replace(rows, by_slot=by_slot)


def mostly_failed(rows: Rows, arms: Iterable[str], rounds: int) -> bool:
    """Return whether the agent failed more often than it finished, in each of these arms."""
    for arm in arms:
        endings = [row.ending for case in rows.of_arm(arm, rounds).values() for row in case]
        if endings.count("agent_failure") <= endings.count("finished"):
            return False
    return True


def rests_on_unknown_cost(rows: Rows, arm: str, result: ArmResult) -> bool:
    """Return whether unknown costs could hide a saving that is denied, or fake one that is found.

    A rule fills unknown costs in against the arm, which is safe for neither of those reasons.
    """
    unit = result.cost_unit or next(iter(rows.plan.decision.cost_units), None)
    if unit is None:
        return False
    if result.reason == "as-good-and-cheaper":
        trials = (row for case in rows.of_arm(arm, result.rounds).values() for row in case)
        return any(row.ending == "agent_failure" and row.cost(unit) is None for row in trials)
    costs = rows.costs(arm, result.rounds, unit)
    if result.reason != "no-benefit" or all(pair.complete for pair in flat(costs)):
        return False
    from governor.analysis.estimate import Design, cost_ratio

    swapped = {case: [Pair(*reversed(pair)) for pair in pairs] for case, pairs in costs.items()}
    inverse = cost_ratio(swapped, Design(result.rounds))
    return inverse is None or 1 / inverse.value < CHEAP
