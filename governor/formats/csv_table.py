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
    """The text is not such a table at all."""


class CsvRow(NamedTuple):
    """`cells` is keyed by column name, as `plain_name` writes it."""

    number: int
    cells: dict[str, str]
    separator: str


def read_table(text: str, required: Collection[str], most: int = 2 * limits.TRIALS) -> list[CsvRow]:
    """The header is the first row that has every required column. Raises ValueError.

    `most` rows may be filled. By default that is both outputs of a pair for each trial.
    """
    if text.count("\n") > limits.TABLE_LINES:
        raise ValueError(
            f"it is over the limit of {limits.TABLE_LINES:,} lines, blank ones included"
        )
    source, lacking = io.StringIO(text), list(required)
    if max(map(len, source), default=0) > limits.TEXT_BYTES:
        raise ValueError(f"a line is over the limit of {limits.TEXT_BYTES:,} characters")
    for separator in _SEPARATORS:
        source.seek(0)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=separator != "\t")
        try:
            for row in islice(reader, _HEADER_WITHIN):
                header = [plain_name(cell) for cell in row[: limits.TABLE_COLUMNS]]
                lacking = min(lacking, [name for name in required if name not in header], key=len)
                if not lacking:
                    if len(row) > len(header):
                        raise ValueError(f"it is over the limit of {len(header):,} columns")
                    filled = ((reader.line_num, c) for c in reader if "".join(c).strip())
                    return _lines(header, filled, separator, most)
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num}: {error}") from None
    closest = f"; the closest lacks {', '.join(lacking)}" if len(lacking) < len(required) else ""
    raise NoHeaderError(f"no header row has the columns {', '.join(required)}{closest}")


def _lines(
    header: list[str], filled: Iterator[tuple[int, list[str]]], separator: str, most: int
) -> list[CsvRow]:
    require_unique("column", filter(None, header))
    named = {name: at for at, name in enumerate(header) if name}
    most, rows = min(most, limits.TABLE_CELLS // len(named)), list[tuple[int, list[str]]]()
    for number, cells in filled:
        if "".join(cells[len(header) :]).strip():
            raise ValueError(f"line {number} has more cells than the header; is a comma unquoted?")
        if len(rows) == most:
            raise ValueError(f"it is over the limit of {most:,} rows")
        rows.append((number, cells[: len(header)]))
    lines = (
        CsvRow(
            number,
            {n: cells[at].strip() if at < len(cells) else "" for n, at in named.items()},
            separator,
        )
        for number, cells in rows
    )
    return [line for line in lines if any(line.cells.values())]
