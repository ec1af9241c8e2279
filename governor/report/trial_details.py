"""What a trial shows when it is opened. The more trials there are, the less each one quotes.

The output of a check is never quoted, since it can hold lines of the hidden tests.
"""

from functools import cache

import msgspec

from governor.decision.prompts import task_of
from governor.model.cases import Case
from governor.model.errors import EvidenceError
from governor.model.packet import Artifact
from governor.model.text import one_line
from governor.packets.shared_diff import shared_diff
from governor.report.document import CaseRow, Grid, Mark
from governor.report.excerpts import both_ends, shortened
from governor.report.paths import pathless, quotable
from governor.report.trial_files import TrialFiles
from governor.report.view import View
from governor.report.wording import UNITS, amount
from governor.review.drawing import DrawnFile
from governor.state.attempts import Trial

_QUOTED_BYTES = 1_200_000  # for all the answers together, and again for the diffs and the tasks
_MOST_BYTES = 8000
_LEAST_BYTES = 40
_LEAST_DIFF_BYTES = 1000
_ARTIFACTS = 20
_ABSENT = "[not in this copy of the evidence]"


class Opened(msgspec.Struct, array_like=True, omit_defaults=True):
    """Each number is a place in `TrialData.texts`, where a text that recurs stands once.

    `findings` has a state and a reason for each of the case's assertions. `totals` has each
    file's whole line counts, where the diff is cut.
    """

    arm: int
    repeat: int
    outcome: int
    costs: str
    answer: int | None = None
    findings: list[tuple[int, int]] = []
    notes: list[int] = []
    diff: int = 0
    artifacts: list[tuple[int, int]] = []
    files: list[DrawnFile] = []
    totals: list[Artifact] = []


class Counted(msgspec.Struct, array_like=True):
    """An assertion, with its count in each arm."""

    text: int
    remark: int
    counts: list[int]


class ShownCase(msgspec.Struct, array_like=True):
    """`order` is what the page sorts by: the least gain, and then each arm's mean."""

    id: str
    task: int
    order: list[float | None]
    assertions: list[Counted]
    trials: list[Opened]


class TrialData(msgspec.Struct):
    """In the order of the grid. `run` is None where `governor show` has no more to tell."""

    run: str | None
    arms: list[str]
    baseline: int
    texts: list[str]
    cases: list[ShownCase]


def trial_data(view: View, grid: Grid) -> TrialData:
    run, quoter, arms = view.run, _Quoter(view), list(view.run.plan.arms)
    by_id = {case.id: case for case in run.plan.cases}
    cases = [quoter.case(by_id[row.case], row) for row in grid.rows]
    return TrialData(
        None if run.imported else run.id,
        arms,
        arms.index(run.plan.decision.baseline),
        list(quoter.places),
        cases,
    )


def _share_of(texts: int) -> int:
    return max(_LEAST_BYTES, min(_MOST_BYTES, _QUOTED_BYTES // max(texts, 1)))


class _Quoter:
    def __init__(self, view: View) -> None:
        trials = view.run.trials.values()
        self.places = {"": 0}
        self._view, self._files = view, TrialFiles(view)
        self._answer_bytes = _share_of(len({trial.answer for trial in trials}))
        self._diff_bytes = _share_of(sum(trial.before != trial.after for trial in trials))
        self._answer = cache(self._read_answer)
        self._arms = list(view.run.plan.arms)
        reasons = {f.reasons for trial in trials for f in view.findings(trial.slot)}
        self._reason_length = _share_of(len(reasons))

    def case(self, case: Case, row: CaseRow) -> ShownCase:
        run = self._view.run
        task = "" if run.imported else task_of(self._view.objects, run.frozen, case)
        order = (row.gain, *(cell.mean for cell in row.cells))
        return ShownCase(
            case.id,
            self._quote(shortened(task, _share_of(len(run.plan.cases)))),
            [None if value is None else round(float(value), 4) for value in order],
            [
                Counted(self._place(a.text), self._place(a.remark), [*map(self._place, a.counts)])
                for a in row.assertions
            ],
            [self._opened(mark) for cell in row.cells for mark in cell.marks],
        )

    def _opened(self, mark: Mark) -> Opened:
        slot, row = mark.slot, self._view.rows.row(mark.slot)
        costs = [(unit, row.cost(unit)) for unit in UNITS]
        opened = Opened(
            self._arms.index(slot.arm),
            slot.repeat,
            self._place(mark.outcome + (", not analysed" if not mark.analysed else "")),
            "|".join("" if cost is None else amount(cost, unit) for unit, cost in costs),
        )
        if trial := self._view.run.trials.get(str(slot)):
            opened.answer = self._answer(trial.answer) if trial.answer else None
            opened.findings = [
                (
                    self._place(f.state),
                    self._place(one_line(" ".join(f.reasons), self._reason_length)),
                )
                for f in self._view.findings(slot)
            ]
            notes = self._notes(trial) + self._add_changes(opened, trial)
            opened.notes = [self._place(one_line(note, 300)) for note in notes]
        return opened

    def _place(self, text: str) -> int:
        return self.places.setdefault(text, len(self.places))

    def _quote(self, text: str) -> int:
        return self._place(quotable(text))

    def _read_answer(self, digest: str) -> int:
        if digest not in self._view.objects:
            return self._place(_ABSENT)
        return self._quote(both_ends(self._view.objects, digest, self._answer_bytes))

    def _notes(self, trial: Trial) -> list[str]:
        notes = [
            f"Attempt {attempt.start.attempt} ended as {call.outcome.replace('_', ' ')}"
            + (f": {pathless(call.detail)}" if call.detail else "")
            for attempt in trial.attempts
            if (call := attempt.call) and call.outcome != "finished"
        ]
        arm = self._view.run.plan.arms[trial.slot.arm]
        if arm.additions and trial.loaded is not None:
            notes.append(f"What the arm adds was {'' if trial.loaded else 'not '}used.")
        elif arm.skills and trial.loaded is not None:
            notes.append(f"The skill was {'' if trial.loaded else 'not '}loaded.")
        if any(check.tampered for check in (trial.scored.checks if trial.scored else ())):
            notes.append("The agent edited protected files, which were restored for the checks.")
        for reviewer, readings in self._view.rows.reviews.of(trial.slot).items():
            notes += [
                f"{reviewer}, who saw this as {label}: {quotable(reading.judgement.notes)}"
                for reading in readings[:1]
                if reading.judgement.notes and (label := reading.labels.get(trial.slot.arm))
                if self._answer_bytes >= _LEAST_DIFF_BYTES
            ]
        return notes

    def _add_changes(self, opened: Opened, trial: Trial) -> list[str]:
        """Returns a note on what could not be shown."""
        if trial.before == trial.after and not trial.case.outputs:
            return []
        if self._diff_bytes < _LEAST_DIFF_BYTES:
            too_many = "The workspace changed. This run has too many diffs for one page."
            return [] if trial.before == trial.after else [too_many]
        try:
            diff, artifacts, cut = shared_diff(
                self._view.objects, trial.before, trial.after, (), self._diff_bytes, most=_ARTIFACTS
            )
            opened.files = self._files.of(trial)
        except EvidenceError as problem:
            if problem.kind != "missing-object":
                raise
            return ["The workspace is not in this copy of the evidence."]
        opened.diff = self._quote(diff)
        opened.artifacts = [(self._place(a.change), self._place(a.path)) for a in artifacts]
        opened.totals = list(artifacts) if cut else []
        return ["The changes are shortened."] if cut else []
