"""The rows of results that another harness measured."""

from decimal import Decimal
from fractions import Fraction
from functools import cache

from governor.decision.rows import Row
from governor.model.calls import Scored
from governor.model.records import ImportRecord
from governor.state.features import UNEVEN
from governor.state.run import Run
from governor.state.schedule import Slot


def imported_rows(record: ImportRecord) -> dict[Slot, Row]:
    """Return a row for each imported trial. One without a score counts as lost."""

    @cache  # Many rows hold the same few numbers.
    def exact(value: Decimal | None) -> Fraction | None:
        return None if value is None else Fraction(value)

    unmeasured = Scored()
    rows = {}
    for given in record.rows:
        score = exact(given.score)
        rows[Slot(given.case, given.arm, given.repeat)] = Row(
            ending="lost" if score is None else "finished",
            score=score,
            checks=score,
            tokens=exact(given.tokens),
            usd=exact(given.usd),
            seconds=exact(given.seconds),
            scored=Scored(measures=given.measures) if given.measures else unmeasured,
            output=(given.score, given.tokens, given.usd, given.seconds),
        )
    return rows


def last_rounds(run: Run) -> dict[str, int]:
    """Return each case's last round, for an import whose cases were run unequally often."""
    last: dict[str, int] = {}
    if isinstance(run.record, ImportRecord) and UNEVEN in run.record.features:
        for row in run.record.rows:
            last[row.case] = max(row.repeat, last.get(row.case, 0))
    return last
