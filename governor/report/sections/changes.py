"""What an author should look at first: what got worse, what still fails, and what tells nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from governor.model.messages import some
from governor.model.plan import Plan
from governor.model.text import one_line
from governor.report.assertions import CRASH
from governor.report.document import AssertionRow, Block, CaseRow, Comparison, Grid, Lines
from governor.report.view import View

_LISTED = 6


def change_blocks(view: View, grid: Grid) -> Iterator[Block]:
    """Yield a short list of each kind of lead that the grid has."""
    plan = view.run.plan
    leads = {
        "Cases that got worse": _worse_cases(plan, grid),
        "Assertions that got worse": _worse_assertions(plan, grid),
        "Still failing, so the skill could say more": _still_failing(plan, grid),
        "Always failing in every arm: is the assertion right, and does the skill cover it?": (
            _same_in_every_arm(plan, grid, "fails")
        ),
        "Always passing in every arm, so they do not tell the arms apart": (
            _same_in_every_arm(plan, grid, "passes")
        ),
    }
    blocks = [_listed(title, lines) for title, lines in leads.items() if lines]
    if blocks:
        yield from blocks
        yield Lines(["These are leads, not findings: one case's trials can differ by chance."])
    elif any(row.gain is not None for row in grid.rows):
        if any(row.assertions for row in grid.rows):
            yield Lines(["No case got worse. No assertion stands out."])
        else:
            yield Lines(["No case got worse."])


def _listed(title: str, lines: list[str]) -> Lines:
    if len(lines) > _LISTED:
        lines = [*lines[:_LISTED], f"And {len(lines) - _LISTED:,} more, under Cases."]
    return Lines(lines, title)


def _assertions(grid: Grid) -> Iterator[tuple[CaseRow, AssertionRow]]:
    for case in grid.rows:
        for assertion in case.assertions:
            yield case, assertion


def _worse_cases(plan: Plan, grid: Grid) -> list[str]:
    lines = []
    for case in sorted((row for row in grid.rows if row.worse), key=lambda row: row.gain or 0):
        totals = [cell.total for cell in case.cells]
        lines.append(f"{case.case}: {_counts(plan, totals, case.worse)}.")
    return lines


def _worse_assertions(plan: Plan, grid: Grid) -> list[str]:
    return [
        _assertion_line(plan, case, assertion, assertion.worse)
        for case, assertion in _assertions(grid)
        if assertion.worse
    ]


def _still_failing(plan: Plan, grid: Grid) -> list[str]:
    lines = []
    for case, assertion in _assertions(grid):
        worse = {comparison.arm for comparison in assertion.worse}
        failing = [arm for arm in assertion.failing if arm not in worse]
        if failing and assertion.always is None:
            comparisons = [Comparison(arm, plan.decision.baseline) for arm in failing]
            lines.append(_assertion_line(plan, case, assertion, comparisons))
    return lines


def _same_in_every_arm(plan: Plan, grid: Grid, outcome: str) -> list[str]:
    """Cases that share an assertion share a line."""
    by_text: dict[str, dict[str, AssertionRow]] = {}
    for case, assertion in _assertions(grid):
        if assertion.always == outcome:
            by_text.setdefault(assertion.text, {})[case.case] = assertion
    lines = []
    for text, by_case in by_text.items():
        reason = _usual_reason(by_case.values(), plan.treatments)
        lines.append(f'"{one_line(text, 200)}" in {some(list(by_case), most=_LISTED)}.{reason}')
    return lines


def _assertion_line(
    plan: Plan, case: CaseRow, assertion: AssertionRow, comparisons: Sequence[Comparison]
) -> str:
    counts = _counts(plan, assertion.counts, comparisons)
    reason = _usual_reason([assertion], [comparison.arm for comparison in comparisons])
    return f'{case.case}, "{one_line(assertion.text, 200)}": {counts}.{reason}'


def _counts(plan: Plan, counts: Sequence[str], comparisons: Sequence[Comparison]) -> str:
    """Return the count of each compared arm, then of each reference that has a count of its own."""
    by_arm = dict(zip(plan.arms, counts, strict=True))
    arms = [comparison.arm for comparison in comparisons]
    references = [comparison.reference for comparison in comparisons]
    named = dict.fromkeys((*arms, *references))
    return ", ".join(f"{arm} {by_arm[arm]}" for arm in named if by_arm[arm] != "reference")


def _usual_reason(assertions: Iterable[AssertionRow], arms: Sequence[str]) -> str:
    """Return the commonest reason for the failures. Crashes are counted unless they are all."""
    failures = (failure for assertion in assertions for failure in assertion.failures)
    reasons = Counter(reason for slot, reason in failures if slot.arm in arms)
    crashes = reasons.pop(CRASH, 0)
    if crashes and not reasons:
        return f" {CRASH}"
    usual = next((f" {one_line(reason, 200)}" for reason, _ in reasons.most_common() if reason), "")
    if crashes:
        return f"{usual} Of {reasons.total() + crashes:,} failures, {crashes:,} came from a crash."
    return usual
