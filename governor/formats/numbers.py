"""Reads a table's numbers as spreadsheets show them: 1,234.5 or 1.234,5 or 1 234,5 or 80%."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from governor.formats.csv_table import CsvRow
from governor.model.numbers import readings

_UNKNOWN = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_ORNAMENT = re.compile(r"^'|^(US)?\$\s*|\s*(\$|USD)$|(?<=\d)[\s'’](?=\d{3}(?!\d))", re.IGNORECASE)
_LONGEST = 60


def is_unknown(cell: str) -> bool:
    """Return whether a cell is empty, or holds a word for "no value" such as N/A."""
    return cell.lower() in _UNKNOWN


class Numbers:
    """Reads the numbers in some columns of a table.

    Whether 1.234 has a decimal mark or a thousands mark is learned from the other cells.
    """

    def __init__(self, rows: Sequence[CsvRow], columns: Collection[str]) -> None:
        self._column_marks = {column: _decimal_marks(rows, column) for column in columns}
        self._table_marks = {mark for marks in self._column_marks.values() for mark in marks}
        self._cache: dict[tuple[str, str], Decimal | None] = {}

    def read(self, row: CsvRow, column: str, whole: bool = False) -> Decimal | None:
        """Return a cell's number, or None if it is unknown. Raise ValueError if it is unclear.

        `whole` is for a count, which seldom has decimals.
        """
        cell = row.cells.get(column, "")
        if (column, cell) not in self._cache:
            self._cache[column, cell] = self._value(column, cell, row.separator, whole)
        return self._cache[column, cell]

    def _value(self, column: str, cell: str, separator: str, whole: bool) -> Decimal | None:
        if is_unknown(cell):
            return None
        values = _readings(cell)
        if not values:
            raise ValueError(f'{column} "{cell}" is not a number')
        low = min(values.values())
        high = max(values.values())
        if low == high:
            return low
        marks = self._column_marks[column] or self._table_marks
        if len(marks) == 1:
            (mark,) = marks
            likelier = high if whole else low
            # Another tool may have written another column, so its mark must give the likelier value.
            if self._column_marks[column] or values[mark] == likelier:
                return values[mark]
        if not marks and separator == "," and not whole and "," not in cell:
            return values["."]  # Where commas separate the cells, the decimal mark is a point.
        raise ValueError(
            f'{column} "{cell}" could be {low} or {high}; save the numbers without a thousands '
            "mark, and with other than three decimal places"
        )


def _decimal_marks(rows: Sequence[CsvRow], column: str) -> set[str]:
    """Return the decimal marks of those cells in a column that can be read in only one way."""
    marks: set[str] = set()
    for cell in {row.cells.get(column, "") for row in rows}:
        if not is_unknown(cell) and len(_readings(cell)) == 1:
            marks.update(_readings(cell))
    return marks


def probability(word: str) -> Fraction:
    """Parse a number from 0 to 1, or a ratio such as 1/252. Anything else raises ValueError."""
    ratio = re.fullmatch(r"(\d{1,30})/([1-9]\d{0,29})", word, re.ASCII)
    if ratio:
        values = [Fraction(int(ratio[1]), int(ratio[2]))]
    else:
        values = [Fraction(value) for value in _readings(word).values()]
    if not values or not 0 <= min(values) <= 1:
        raise ValueError(f'"{word}" is not a number from 0 to 1')
    return min(values)


@lru_cache(maxsize=1 << 16)
def _readings(cell: str) -> dict[str, Decimal]:
    """Return the cell's value under each decimal mark that fits it."""
    if len(cell) > _LONGEST:
        return {}
    bare = _ORNAMENT.sub("", cell)
    return readings(re.sub(r"\s", " ", bare).replace("−", "-"))
