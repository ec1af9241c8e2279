"""The grid of every trial, by case and arm."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from heapq import nsmallest
from itertools import islice

from governor.analysis.exact import decimal, mean, total
from governor.model.cases import Case
from governor.model.results import Tally
from governor.report.comparisons import case_gains, paired_scores
from governor.report.document import CaseRow, Comparison, Grid, GridCell, Mark, MarkKind
from governor.report.edit import comparisons_of
from governor.report.sections.assertion_counts import assertion_rows
from governor.report.view import View
from governor.report.wording import is_pass_or_fail, plain, share
from governor.state.schedule import Slot

_MOST_SQUARES = 10_000
_MOST_ROUNDS = 100
_SCORE_LEGEND: dict[MarkKind, str] = {
    "pass": "full score",
    "part": "partial score",
    "fail": "zero",
    "crash": "crashed or timed out",
    "shown": "not scored",
    "missing": "no score",
    "lost": "lost to faults",
    "unrun": "never run",
}
_PREFERENCE_LEGEND: dict[MarkKind, str] = _SCORE_LEGEND | {
    "pass": "preferred",
    "part": "tied",
    "fail": "baseline preferred",
    "shown": "not scored by itself",
}

_Gains = dict[Comparison, Fraction]


def grid(view: View) -> Grid:
    """Return a row for each case, with a square for each trial."""
    plan = view.run.plan
    gains = _gains_by_case(view)
    cases, rounds = _shown(view, gains)
    passes = is_pass_or_fail(view.run)
    comparisons = comparisons_of(view)
    rows = [
        CaseRow(
            case=case.id,
            tags=", ".join(case.tags),
            cells=[_cell(view, case, arm, passes, rounds) for arm in plan.arms],
            assertions=list(assertion_rows(view, case, comparisons)),
            gain=min(gains[case.id].values(), default=None),
            worse=[comparison for comparison, gain in gains[case.id].items() if gain < 0],
        )
        for case in cases
    ]
    kinds = {mark.kind for mark in _marks(rows)}
    legend = _PREFERENCE_LEGEND if plan.decision.score == "preference" else _SCORE_LEGEND
    return Grid(
        arms=[_column_title(arm, plan.decision.baseline) for arm in plan.arms],
        rows=rows,
        legend={kind: meaning for kind, meaning in legend.items() if kind in kinds},
        notes=list(_notes(view, rows, rounds)),
    )


def marks_of(view: View, case: Case, arm: str) -> Iterator[Mark]:
    """Yield every trial that ended, and every one that the decision counts as missing."""
    run = view.run
    analysed_rounds = view.rounds(arm)
    cut_round = run.whole_rounds + 1 if run.close and run.close.reason == "budget" else None
    for repeat in range(1, view.rows.rounds_of(case.id, run.plan.repeats) + 1):
        slot = Slot(case.id, arm, repeat)
        is_analysed = repeat <= analysed_rounds
        has_ended = view.rows.row(slot).ending is not None
        was_cut = repeat == cut_round and str(slot) in run.trials
        if has_ended or was_cut or (is_analysed and case.scored):
            score = _score(view, case, slot)
            kind, outcome = _outcome(view, case, slot, score)
            yield Mark(slot, kind, outcome, is_analysed, score)


def _is_reference(view: View, arm: str) -> bool:
    """Return whether the arm has no score of its own, since the others' are preferences over it."""
    rule = view.run.plan.decision
    return rule.score == "preference" and arm == rule.baseline


def _score(view: View, case: Case, slot: Slot) -> Fraction | None:
    if not case.scored or _is_reference(view, slot.arm):
        return None
    if view.run.plan.decision.score == "preference":
        return view.rows.pair(slot).treatment
    return view.rows.row(slot).score


def _outcome(view: View, case: Case, slot: Slot, score: Fraction | None) -> tuple[MarkKind, str]:
    ending = view.rows.row(slot).ending
    if ending == "agent_failure":
        return "crash", "the agent crashed or timed out"
    if ending is None:
        return "unrun", "not run"
    if ending == "lost" and not view.run.imported:
        return "lost", "lost: its retries ran out"
    if score is not None:
        return _scored_outcome(score, view.run.plan.decision.score == "preference")
    if not case.scored:
        return "shown", "not scored"
    if _is_reference(view, slot.arm):
        return "shown", "the others are compared with it"
    return "missing", "no score"


@lru_cache(maxsize=1024)  # Scores take few values, and fractions are slow.
def _scored_outcome(score: Fraction, is_preference: bool) -> tuple[MarkKind, str]:
    if is_preference:
        is_pass = 2 * score > 1
        is_fail = 2 * score < 1
    else:
        is_pass = score == 1
        is_fail = score == 0
    kind: MarkKind = "part"
    if is_pass:
        kind = "pass"
    elif is_fail:
        kind = "fail"
    if is_preference:
        return kind, _PREFERENCE_LEGEND[kind]
    return kind, f"score {plain(round(decimal(score), 3))}"


def _gains_by_case(view: View) -> dict[str, _Gains]:
    gains: dict[str, _Gains] = {case.id: {} for case in view.run.plan.cases}
    for comparison in comparisons_of(view):
        for case, gain in case_gains(paired_scores(view, comparison)).items():
            gains[case][comparison] = gain
    return gains


def _shown(view: View, gains: dict[str, _Gains]) -> tuple[Sequence[Case], int]:
    """Return the cases and the rounds that get squares.

    Those are all, unless an import has too many to look at.
    """
    plan = view.run.plan
    if not view.run.imported or view.run.planned <= _MOST_SQUARES:
        return plan.cases, plan.repeats
    rounds = min(plan.repeats, _MOST_ROUNDS)
    room = _MOST_SQUARES // (rounds * len(plan.arms))
    worst = set(nsmallest(room, gains, key=lambda case: min(gains[case].values(), default=1)))
    return [case for case in plan.cases if case.id in worst], rounds


def _cell(view: View, case: Case, arm: str, passes: bool, rounds: int) -> GridCell:
    marks = list(islice(marks_of(view, case, arm), rounds))
    if not case.scored:
        return GridCell("not scored", None, marks)
    if _is_reference(view, arm):
        return GridCell("reference", None, marks)
    if rounds < view.rounds(arm):  # Some analysed trials have no square.
        scores = [row.score for row in view.rows.of_arm(arm, view.rounds(arm))[case.id]]
    else:
        scores = [mark.score for mark in marks if mark.analysed]
    known = [score for score in scores if score is not None]
    tally = Tally(decimal(total(known)), len(known))
    return GridCell(share(tally, passes), mean(known) if known else None, marks)


def _column_title(arm: str, baseline: str) -> str:
    return f"{arm} (baseline)" if arm == baseline and arm != "baseline" else arm


def _marks(rows: Sequence[CaseRow]) -> Iterator[Mark]:
    for row in rows:
        for cell in row.cells:
            yield from cell.marks


def _notes(view: View, rows: Sequence[CaseRow], rounds: int) -> Iterator[str]:
    plan = view.run.plan
    if len(rows) < len(plan.cases):
        yield f"These are the {len(rows):,} of {len(plan.cases):,} cases that gained least."
    if rounds < plan.repeats:
        yield f"Only the first {rounds:,} rounds have squares; the totals cover all."
    if len(rows) < len(plan.cases) or rounds < plan.repeats:
        yield "The report in CSV has every trial."
    if not all(mark.analysed for mark in _marks(rows)):
        yield "Trials after the last round that an arm's decision read are not in its totals."
    assertions = (assertion for row in rows for assertion in row.assertions)
    if any("." in count for assertion in assertions for count in assertion.counts):
        yield "Where reviewers disagree, an assertion counts in part."
