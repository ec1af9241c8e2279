"""What went wrong in a run, by cause, and how each failure was counted."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from governor.model.calls import Call
from governor.model.text import counted, one_line
from governor.report.document import Block, Lines, Table
from governor.report.paths import pathless
from governor.report.view import View
from governor.state.attempts import Trial

_MOST_CAUSES = 15
_NO_SCORE = "missing score"
_NO_VERDICT = "missing verdict"


class _Cause(NamedTuple):
    arm: str
    what: str
    counted_as: str


def failure_blocks(view: View) -> Iterator[Block]:
    """Yield a table of the commonest causes, or a line that there was none."""
    subjects: defaultdict[_Cause, list[str]] = defaultdict(list)
    for cause, subject in (*_in_trials(view), *_in_judging(view), *_in_import(view)):
        subjects[cause].append(subject)
    if not subjects:
        if view.run.imported:
            yield Lines(["Every trial has a score; the table tells no more."])
        else:
            yield Lines(["No trial crashed, timed out or was lost, and no check broke."])
        return

    ranked = sorted(subjects, key=lambda cause: (-len(subjects[cause]), cause))
    rows = [
        (cause.arm, cause.what, f"{len(subjects[cause]):,}", cause.counted_as, subjects[cause][0])
        for cause in ranked[:_MOST_CAUSES]
    ]
    notes = []
    if any(cause.counted_as in (_NO_SCORE, _NO_VERDICT) for cause in ranked):
        notes.append(
            "A missing score counts against the skill in the lower bound, and for it in the upper."
        )
    if len(ranked) > _MOST_CAUSES:
        notes.append(f"{counted(len(ranked) - _MOST_CAUSES, 'rarer cause')} not listed.")
    yield Table(("arm", "what happened", "times", "counted as", "first in"), rows, notes=notes)


def _in_trials(view: View) -> Iterator[tuple[_Cause, str]]:
    for trial in view.run.trials.values():
        arm = trial.slot.arm
        is_analysed = trial.slot.repeat <= view.rounds(arm)
        if trial.ending is None and is_analysed:
            faults = [("the run closed before the trial ended", _NO_SCORE)]
        else:
            faults = list(dict.fromkeys(_faults(trial)))
        for what, counted_as in faults:
            if not (is_analysed and trial.case.scored):
                counted_as = "not scored"
            yield _Cause(arm, _shareable(what), counted_as), trial.id


def _faults(trial: Trial) -> Iterator[tuple[str, str]]:
    """Yield each thing that went wrong in the trial, and what it was counted as."""
    for attempt in trial.attempts:
        call = attempt.call
        if call is None or call.outcome == "finished":
            continue
        if call.counts:
            yield _what_happened(call), "score 0"
        else:
            yield _what_happened(call), _NO_SCORE if trial.ending == "lost" else "retried"
    for check in trial.scored.checks if trial.scored else ():
        if check.passed is None:
            yield f"a check broke: {check.detail}", _NO_SCORE
        if check.tampered:
            yield "the agent edited protected files", "restored"


def _in_judging(view: View) -> Iterator[tuple[_Cause, str]]:
    for subject, question in view.run.judging.items():
        counted_as = "retried" if question.ending == "finished" else _NO_VERDICT
        for attempt in question.attempts:
            if attempt.call and attempt.call.outcome != "finished":
                yield _Cause("judge", _shareable(_what_happened(attempt.call)), counted_as), subject


def _in_import(view: View) -> Iterator[tuple[_Cause, str]]:
    if not view.run.imported:
        return
    for arm in view.run.plan.arms:
        for slot in view.analysed_slots(arm):
            if view.rows.row(slot).score is None:
                yield _Cause(arm, "the table gives no score", _NO_SCORE), str(slot)


def _what_happened(call: Call) -> str:
    what = "the agent failed" if call.outcome == "agent_failure" else call.outcome
    return f"{what}: {call.detail}" if call.detail else what


def _shareable(text: str) -> str:
    return one_line(pathless(text), 200)
