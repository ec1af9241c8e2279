"""A row for each trial, as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from fractions import Fraction

from governor.analysis.exact import decimal
from governor.model.text import one_line
from governor.report.assertions import Finding, assertions_of
from governor.report.document import Mark
from governor.report.sections.cases import marks_of
from governor.report.view import View
from governor.report.wording import UNITS

_TRIAL_COLUMNS = ("run", "case", "arm", "repeat", "outcome", "analysed", "score", *UNITS, "loaded")
_ASSERTION_COLUMNS = ("assertions", "passed", "failed", "reasons")
_MOST_CHARACTERS = 20_000
# Where the list separator is a semicolon, a spreadsheet starts a new cell there.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def csv_report(view: View) -> bytes:
    """Return the run's trials as CSV. An empty cell is unknown, and never zero."""
    plan = view.run.plan
    rows = view.rows.by_slot.values()
    measures = list(dict.fromkeys(name for row in rows for name in row.scored.measures))
    text = io.StringIO()
    writer = csv.writer(text)
    measure_columns = [_text(f"measure {name}") for name in measures]
    writer.writerow([*_TRIAL_COLUMNS, *_ASSERTION_COLUMNS, "tags", *measure_columns])
    for case in plan.cases:
        assertions = assertions_of(case)
        tags = _text(" | ".join(case.tags))
        for arm in plan.arms:
            for mark in marks_of(view, case, arm):
                checked = _assertion_cells(assertions, view.findings(mark.slot))
                measured = _measure_cells(view, mark, measures)
                writer.writerow([*_trial_cells(view, mark), *checked, tags, *measured])
    return text.getvalue().encode("utf-8-sig")


def _trial_cells(view: View, mark: Mark) -> list[object]:
    slot = mark.slot
    row = view.rows.row(slot)
    return [
        _text(view.run.id),
        _text(slot.case),
        _text(slot.arm),
        slot.repeat,
        row.ending or "not_run",
        _boolean(mark.analysed),
        _number(mark.score),
        *(_number(row.cost(unit)) for unit in UNITS),
        _boolean(row.loaded),
    ]


def _assertion_cells(assertions: Sequence[str], findings: Sequence[Finding]) -> list[object]:
    if not findings:
        return [""] * len(_ASSERTION_COLUMNS)
    failed = []
    reasons: list[str] = []
    for assertion, finding in zip(assertions, findings, strict=False):
        if finding.met is not None and finding.met < 1:
            failed.append(assertion)
            reasons += (f"{assertion}: {reason}" for reason in finding.reasons)
    passed = sum(finding.met == 1 for finding in findings)
    return [len(findings), passed, _text(" | ".join(failed)), _text(" | ".join(reasons))]


def _measure_cells(view: View, mark: Mark, names: Sequence[str]) -> list[str]:
    values = map(view.rows.row(mark.slot).scored.measures.get, names)
    return ["" if value is None else f"{value:f}" for value in values]


def _text(text: str) -> str:
    return _FORMULA.sub(r"\1'", one_line(text, _MOST_CHARACTERS))


def _number(value: Fraction | None) -> str:
    return "" if value is None else f"{decimal(value).normalize():f}"


def _boolean(value: bool | None) -> str:
    return "" if value is None else str(value).lower()
