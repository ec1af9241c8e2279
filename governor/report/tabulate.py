"""Turns what a page draws into tables and lists, for the formats that have only text."""

import math
from collections import defaultdict
from collections.abc import Iterator

from governor.model.text import counted, one_line
from governor.report.document import CaseRow, Grid, Lines, Plot, RowNote, Table, Trend
from governor.report.wording import plain, points, span

_MOST_LOOKS = 10
_MOST_REASONS = 20
# A comment on GitHub holds 65,536 characters.
_MOST_CELLS = 200
_FEWEST_ROWS = 20
_ASSERTION_CHARACTERS = 24_000


def shortened(table: Table) -> Table:
    """Return the table with no more rows than text can bear, and a note on any that were cut."""
    most = max(_FEWEST_ROWS, _MOST_CELLS // len(table.header))
    if len(table.rows) <= most or table.is_whole:
        return table
    note = f"The HTML report has all {len(table.rows):,} rows."
    return Table(table.header, table.rows[:most], table.title, [note, *table.notes])


def row_note_lines(table: Table) -> list[str]:
    """Return each note on a row once, after the names of the rows that it is about."""
    names: defaultdict[RowNote, list[str]] = defaultdict(list)
    for row, notes in zip(table.rows, table.row_notes, strict=False):
        for note in notes:
            names[note].append(str(row[0]))
    lines = []
    for note in sorted(names, key=lambda note: note.is_caution):
        is_about_all = len(names[note]) == len(table.rows) > 2
        subject = f"every {table.header[0]}" if is_about_all else ", ".join(names[note])
        if note.is_caution:
            subject = f"Caution, for {subject}"
        lines.append(f"{subject}: {note.text}")
    return lines


def trend_table(trend: Trend) -> Table:
    """Return the evidence at evenly spaced looks, always with the last."""
    counted_looks = [look for look in trend.looks if look.counted]
    step = math.ceil(len(counted_looks) / _MOST_LOOKS)
    looks = list(reversed(counted_looks[::-step]))
    if trend.bar is None:
        rows = [
            ["effect", *(points(look.values["effect"]) for look in looks)],
            ["interval", *(span(look.bounds) for look in looks)],
        ]
    else:
        rows = [
            [f"evidence that {claim}", *(plain(look.values.get(claim, 0)) for look in looks)]
            for claim in looks[-1].values
        ]
    header = ["after round", *(str(look.round) for look in looks)]
    return Table(header, rows, notes=trend.notes)


def plot_table(plot: Plot) -> Table:
    """Return a row for each bar of the plot."""
    rows = [(bar.arm, bar.label, points(bar.effect), span(bar.bounds)) for bar in plot.bars]
    return Table(("arm", "", "effect", "interval"), rows, notes=plot.notes)


def grid_blocks(grid: Grid) -> Iterator[Table | Lines]:
    """Yield each case's totals, then the assertions of as many cases as fit, the worst first."""
    totals = [(row.case, *(cell.total for cell in row.cells)) for row in grid.rows]
    yield Table(("case", *grid.arms), totals, notes=grid.notes)

    cases = sorted((row for row in grid.rows if row.assertions), key=_worst_first)
    room = _ASSERTION_CHARACTERS
    for shown, case in enumerate(cases):
        table = shortened(_assertion_table(grid, case))
        reasons = _failure_reasons(case)
        room -= len(f"{table}{reasons}")
        if room < 0 and shown:
            rest = counted(len(cases) - shown, "more case")
            yield Lines([f"The HTML report has the assertions of {rest}."])
            return
        yield table
        if reasons:
            yield Lines(reasons)


def _worst_first(case: CaseRow) -> tuple[bool, bool]:
    has_failures = any(assertion.failing for assertion in case.assertions)
    return not case.worse, not has_failures


def _assertion_table(grid: Grid, case: CaseRow) -> Table:
    rows = [(each.text, *each.counts, each.remark) for each in case.assertions]
    title = f"{case.case}: got worse" if case.worse else case.case
    return Table(("assertion", *grid.arms, "note"), rows, title)


def _failure_reasons(case: CaseRow) -> list[str]:
    trials: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for assertion in case.assertions:
        for slot, reason in assertion.failures:
            if reason:
                trials[assertion.text, reason].append(f"{slot.arm}/{slot.repeat}")
    lines = [
        f'"{one_line(text, 60)}" in {one_line(", ".join(names), 100)}. {one_line(reason, 300)}'
        for (text, reason), names in trials.items()
    ]
    if len(lines) > _MOST_REASONS:
        return [*lines[:_MOST_REASONS], f"The HTML report has all {len(lines):,} reasons."]
    return lines
