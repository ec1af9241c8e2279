"""Reads a CSV table with one trial in each row."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from governor.formats.csv_table import CsvRow, read_table
from governor.formats.numbers import Numbers, is_unknown
from governor.importers.protocol import (
    COSTS,
    LETTERS,
    ReadResults,
    ResultFormat,
    Sample,
    Wanted,
)
from governor.importers.source import ResultFiles
from governor.model import limits
from governor.model.text import as_text
from governor.model.typed_words import plain_name, yes_or_no


def _recognises(source: ResultFiles) -> bool:
    return not (source.is_folder or source.is_json)


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    score = plain_name(wanted.score or "score")
    required = ("case", "arm", score)
    text = as_text(source.data(source.path), source.path)
    rows = read_table(text, required, most=limits.TRIALS)
    rows = [row for row in rows if not _repeats_header(row, required)]
    if not rows:
        raise ValueError("it has no rows below the header")
    reader = _RowReader(rows, score, wanted)
    samples = []
    for row in rows:
        try:
            samples.append(reader.sample(row))
        except ValueError as error:
            raise ValueError(f"line {row.number}: {error}") from None

    warnings = []
    columns = rows[0].cells
    unread = [column for column in columns if column not in reader.columns]
    if unread:
        warnings.append(f"these columns are not read: {', '.join(unread)}")
    has_repeats = len({(sample.case, sample.arm) for sample in samples}) < len(samples)
    if has_repeats and "repeat" not in columns:
        warnings.append("there is no repeat column, so each case's rows are paired in their order")
    return ReadResults(samples, warnings)


def _repeats_header(row: CsvRow, required: Sequence[str]) -> bool:
    return all(plain_name(row.cells[column]) == column for column in required)


class _RowReader:
    """Turns rows into samples. It sees the whole table first, to learn how values are written."""

    def __init__(self, rows: Sequence[CsvRow], score: str, wanted: Wanted) -> None:
        self._score = score
        self._measures = {
            name: plain_name(name) for name in wanted.measures if plain_name(name) in rows[0].cells
        }
        self.columns = {"case", "arm", "repeat", score, *COSTS, "tags", *self._measures.values()}
        self._numbers = Numbers(rows, self.columns - {"case", "arm", "tags"})
        # Without a C or an I beside it, P might as well stand for "pass".
        self._has_letters = any(row.cells[score].upper() in ("C", "I") for row in rows)

    def sample(self, row: CsvRow) -> Sample:
        for column in ("case", "arm", "repeat"):
            if row.cells.get(column) == "":
                raise ValueError(f"its {column} is empty; each row is one trial")
        return Sample(
            where=f"line {row.number}",
            case=row.cells["case"],
            arm=row.cells["arm"],
            tokens=self._numbers.read(row, "tokens", whole=True),
            usd=self._numbers.read(row, "usd"),
            seconds=self._numbers.read(row, "seconds"),
            repeat=self._repeat(row) if "repeat" in row.cells else None,
            score=self._score_in(row),
            measures={name: self._value(row, column) for name, column in self._measures.items()},
            tags=_split_tags(row.cells.get("tags", "")),
        )

    def _repeat(self, row: CsvRow) -> int:
        repeat = self._numbers.read(row, "repeat", whole=True)
        if repeat is None or not 0 <= repeat <= limits.TRIALS or repeat != int(repeat):
            raise ValueError(f'repeat "{row.cells["repeat"]}" is not a round: 1, 2, 3 and so on')
        return int(repeat)

    def _score_in(self, row: CsvRow) -> Decimal | None:
        letter = row.cells[self._score].upper()
        if self._has_letters and letter in LETTERS:
            return LETTERS[letter]
        return self._value(row, self._score)

    def _value(self, row: CsvRow, column: str) -> Decimal | None:
        with suppress(ValueError):
            return Decimal(yes_or_no(row.cells[column]))
        return self._numbers.read(row, column)


def _split_tags(cell: str) -> list[str]:
    if is_unknown(cell):
        return []
    return [tag for tag in re.split("[,;|\n]", cell) if tag.strip()]


READER = ResultFormat(
    name="csv",
    description="a CSV file with the columns case, arm and score",
    recognises=_recognises,
    read=_read,
)
