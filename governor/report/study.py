"""The tables of a study, as plain strings that every view of a decision can show."""

from dataclasses import dataclass

from governor.report.view import View
from governor.report.wording import plain


@dataclass(frozen=True)
class StudyTable:
    """Cells may hold anyone's text, so a view escapes them."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    notes: tuple[str, ...] = ()


def study_tables(view: View) -> list[StudyTable]:
    """Hypotheses, rates by case, measures, stability and traps: those that this run has."""
    rows = tuple(
        (h.id, "unknown" if h.estimate is None else plain(h.estimate), h.status)
        for h in view.result.hypotheses
    )
    return [StudyTable("Hypotheses", ("id", "estimate", "outcome"), rows)] if rows else []
