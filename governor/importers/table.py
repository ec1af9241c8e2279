"""A CSV table with one trial in each row."""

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


def _knows(source: ResultFiles) -> bool:
    return not (source.is_folder or source.is_json)


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    score = plain_name(wanted.score or "score")
    required = ("case", "arm", score)
    lines = read_table(as_text(source.data(source.path), source.path), required, limits.TRIALS)
    lines = [line for line in lines if any(plain_name(line.cells[c]) != c for c in required)]
    if not lines:
        raise ValueError("it has no rows below the header")
    table, samples = _Table(lines, score, wanted), []
    for line in lines:
        try:
            samples.append(table.sample(line))
        except ValueError as error:
            raise ValueError(f"line {line.number}: {error}") from None
    unread = [column for column in lines[0].cells if column not in table.columns]
    warnings = [f"these columns are not read: {', '.join(unread)}"] if unread else []
    if "repeat" not in lines[0].cells and len({(s.case, s.arm) for s in samples}) < len(samples):
        warnings.append("there is no repeat column, so each case's rows are paired in their order")
    return ReadResults(samples, warnings)


class _Table:
    def __init__(self, lines: Sequence[CsvRow], score: str, wanted: Wanted) -> None:
        self._score = score
        self._measures = {
            name: plain_name(name) for name in wanted.measures if plain_name(name) in lines[0].cells
        }
        self.columns = {"case", "arm", "repeat", score, *COSTS, "tags", *self._measures.values()}
        self._numbers = Numbers(lines, self.columns - {"case", "arm", "tags"})
        # By itself, P might as well stand for "pass".
        self._lettered = any(line.cells[score].upper() in ("C", "I") for line in lines)

    def sample(self, line: CsvRow) -> Sample:
        cells = line.cells
        for column in ("case", "arm", "repeat"):
            if cells.get(column) == "":
                raise ValueError(f"its {column} is empty; each row is one trial")
        tokens, usd, seconds = (self._cost(line, unit) for unit in COSTS)
        tags = [] if is_unknown(cell := cells.get("tags", "")) else re.split("[,;|\n]", cell)
        return Sample(
            f"line {line.number}",
            cells["case"],
            cells["arm"],
            self._repeat(line) if "repeat" in cells else None,
            self._score_in(line),
            tokens,
            usd,
            seconds,
            {name: self._value(line, column) for name, column in self._measures.items()},
            [tag for tag in tags if tag.strip()],
        )

    def _repeat(self, line: CsvRow) -> int:
        repeat = self._numbers.read(line, "repeat", whole=True)
        if repeat is None or not 0 <= repeat <= limits.TRIALS or repeat != int(repeat):
            raise ValueError(f'repeat "{line.cells["repeat"]}" is not a round: 1, 2, 3 and so on')
        return int(repeat)

    def _cost(self, line: CsvRow, unit: str) -> Decimal | None:
        return self._numbers.read(line, unit, whole=unit == "tokens")

    def _score_in(self, line: CsvRow) -> Decimal | None:
        if self._lettered and (letter := line.cells[self._score].upper()) in LETTERS:
            return LETTERS[letter]
        return self._value(line, self._score)

    def _value(self, line: CsvRow, column: str) -> Decimal | None:
        with suppress(ValueError):
            return Decimal(yes_or_no(line.cells[column]))
        return self._numbers.read(line, column)


READER = ResultFormat(
    "csv",
    "a CSV file with the columns case, arm and score",
    _knows,
    _read,
)
