"""Reads CSV as spreadsheets save it: any separator, a title above the header, empty rows."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from governor.model import limits
from governor.model.codec import require_unique
from governor.model.typed_words import plain_name

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50


class NoHeaderError(ValueError):
    """No row of the text has the required columns."""


class CsvRow(NamedTuple):
    """One row and its line number. `cells` is keyed by column name, as `plain_name` writes it."""

    number: int
    cells: dict[str, str]
    separator: str


def read_table(text: str, required: Collection[str], most: int = 2 * limits.TRIALS) -> list[CsvRow]:
    """Return the rows below the first row that has every required column, or raise ValueError.

    Up to `most` rows may be filled. By default that is both outputs of a pair for each trial.
    """
    if text.count("\n") > limits.TABLE_LINES:
        raise ValueError(
            f"it is over the limit of {limits.TABLE_LINES:,} lines, blank ones included"
        )
    source = io.StringIO(text)
    if max(map(len, source), default=0) > limits.TEXT_BYTES:
        raise ValueError(f"a line is over the limit of {limits.TEXT_BYTES:,} characters")
    fewest_missing = list(required)
    for separator in _SEPARATORS:
        source.seek(0)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=separator != "\t")
        try:
            for row in islice(reader, _HEADER_WITHIN):
                header = [plain_name(cell) for cell in row[: limits.TABLE_COLUMNS]]
                missing = [name for name in required if name not in header]
                if missing:
                    fewest_missing = min(fewest_missing, missing, key=len)
                    continue
                if len(row) > len(header):
                    raise ValueError(f"it is over the limit of {len(header):,} columns")
                filled = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
                return _rows_under(header, filled, separator, most)
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num}: {error}") from None
    message = f"no header row has the columns {', '.join(required)}"
    if len(fewest_missing) < len(required):
        message += f"; the closest lacks {', '.join(fewest_missing)}"
    raise NoHeaderError(message)


def _rows_under(
    header: list[str], filled: Iterator[tuple[int, list[str]]], separator: str, most: int
) -> list[CsvRow]:
    require_unique("column", filter(None, header))
    columns = {name: index for index, name in enumerate(header) if name}
    most = min(most, limits.TABLE_CELLS // len(columns))
    # The limits are checked before any row is built, so that a huge file is refused quickly.
    lines: list[tuple[int, list[str]]] = []
    for number, cells in filled:
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"line {number} has more cells than the header; is a comma unquoted?")
        if len(lines) == most:
            raise ValueError(f"it is over the limit of {most:,} rows")
        lines.append((number, cells[: len(header)]))
    rows = []
    for number, cells in lines:
        padded = cells + [""] * (len(header) - len(cells))
        named = {name: padded[index].strip() for name, index in columns.items()}
        if any(named.values()):
            rows.append(CsvRow(number, named, separator))
    return rows
