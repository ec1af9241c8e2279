"""The text of an Excel workbook: each sheet as a grid, with its comments and charts.

No formula is calculated here. Each comes with the value that was saved for it, or says that it was
never calculated. review/drawing.py reads the grid back, to draw it as a table.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from .errors import BrokenError, TooLargeError
from .number_formats import NumberFormats
from .office import drawing_lines, text_of
from .package import Package, tag_of

_GRID_BYTES = 360_000  # With the headings, under what a packet shows of one output's files.
_MERGES_LISTED = 100
_ARRAYS_FOLLOWED = 100
_TRUE = ("1", "true")
_SHEET_KINDS = ("worksheet", "chartsheet", "dialogsheet", "xlMacrosheet")
_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d{1,9})")
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")


def lines(package: Package) -> Iterator[str | None]:
    """Yield every sheet, and None where one is cut. A long sheet leaves room for those after it."""
    main = package.main_part("workbook", "xl/workbook.xml")
    book = _Workbook(package, main)
    sheets = list(package.listed(main, "sheet", _SHEET_KINDS, "xl/worksheets/sheet{}.xml"))
    room = _GRID_BYTES
    is_empty = True
    for number, (entry, part) in enumerate(sheets, 1):
        reserved = (len(sheets) - number) * _GRID_BYTES // (2 * len(sheets))
        is_chart = tag_of(package.root(part)) == "chartsheet"
        yield _heading(entry, is_chart)
        for line in _Sheet(book, room - reserved).lines(part):
            is_empty = False
            room -= len((line or "").encode(errors="replace")) + 1
            yield line
        for line in (*_comments(package, part), *drawing_lines(package, part)):
            is_empty = False
            yield _one_line(line)
    if is_empty:
        raise BrokenError("It is empty: no sheet has a cell or a chart.")


def _heading(entry: Element, is_chart: bool) -> str:
    kind = "Chart sheet" if is_chart else "Sheet"
    heading = f"## {kind} {_one_line(entry.get('name', ''))}"
    return heading if entry.get("state", "visible") == "visible" else f"{heading} (hidden)"


def _comments(package: Package, sheet: str) -> Iterator[str]:
    for part in package.related(sheet, "comments").values():
        for comment in package.elements(part, {"comment"}):
            yield f"Comment on {comment.get('ref')}: {text_of(comment)}"


class _Workbook:
    """What all the sheets share: strings, number formats, and whether saved values can be trusted."""

    def __init__(self, package: Package, main: str) -> None:
        self.package = package
        root = package.whole(main)
        styles = package.optional(package.first_related(main, "styles", "xl/styles.xml"))
        self.formats = NumberFormats(styles, root)
        self.is_calculated = _was_calculated(root.find("{*}calcPr"))
        version = root.find("{*}fileVersion")
        self.is_from_libreoffice = version is not None and version.get("appName") == "Calc"
        table = package.first_related(main, "sharedStrings", "xl/sharedStrings.xml")
        self._unread_strings = package.elements(table, {"si"})
        self._strings: list[str] = []

    def string(self, index: str) -> str:
        """Return a shared string. The table is read only as far as that one."""
        fault = BrokenError("It is corrupt: a cell refers to a text that the workbook lacks.")
        if not index.strip().isdecimal():
            raise fault
        while len(self._strings) <= int(index):
            element = next(self._unread_strings, None)
            if element is None:
                raise fault
            self._strings.append(text_of(element))
        return self._strings[int(index)]


def _was_calculated(settings: Element | None) -> bool:
    """Return whether the formulas' stored values were calculated.

    A library that cannot calculate asks Excel to do so on opening, or turns calculation off.
    """
    if settings is None:
        return True
    asks_excel = settings.get("fullCalcOnLoad") in _TRUE
    return not asks_excel and settings.get("calcOnSave", "1") in _TRUE


@dataclass
class _Row:
    label: str
    cells: dict[int, str] = field(default_factory=dict)


class _Sheet:
    """Reads one sheet into a grid of about `room` bytes, without its empty rows and columns."""

    def __init__(self, book: _Workbook, room: int) -> None:
        self._book = book
        self._room = room
        self._rows: list[_Row] = []
        self._row_number = 0
        self._hidden_columns: list[range] = []
        self._merged: list[str] = []
        self._saved_results: set[str] = set()
        self._shared_formulas: dict[str, str] = {}
        self._uncalculated_arrays: list[tuple[range, range]] = []

    def lines(self, part: str) -> Iterator[str | None]:
        """Yield the grid, and then None if it is cut. A fault is raised after the rows before it."""
        try:
            is_whole = self._read(part)
        except (BrokenError, TooLargeError):
            yield from self._grid(is_whole=True)
            raise
        yield from self._grid(is_whole)
        # LibreOffice saves a workbook again without calculating the zeros that a library left.
        if self._book.is_from_libreoffice and self._saved_results == {"0"}:
            yield "Every formula on this sheet was saved as 0, so they may not have been calculated."
        if self._merged:
            more = ", and more" if len(self._merged) > _MERGES_LISTED else ""
            yield _one_line(f"Merged cells: {', '.join(self._merged[:_MERGES_LISTED])}{more}")

    def _read(self, part: str) -> bool:
        """Read rows until the room is used up, and return whether that was all of them."""
        size = 0
        for element in self._book.package.elements(part, {"col", "row", "mergeCell"}):
            tag = tag_of(element)
            if tag == "row":
                row = self._row(element)
                if row.cells and size > self._room:
                    return False
                if row.cells:
                    self._rows.append(row)
                    size += sum(len(cell) + 3 for cell in row.cells.values())
            elif tag == "mergeCell":
                self._merged.append(element.get("ref", ""))
            elif element.get("hidden") in _TRUE:
                last = int(element.get("max", "0"))
                self._hidden_columns.append(range(int(element.get("min", "1")), last + 1))
        return True

    def _grid(self, is_whole: bool) -> Iterator[str | None]:
        columns = sorted({column for row in self._rows for column in row.cells})
        if not columns:
            return
        header = _grid_line(["", *map(self._column_label, columns)])
        yield header
        room = self._room - len(header)
        for count, row in enumerate(self._rows, 1):
            line = _grid_line([row.label, *(row.cells.get(column, "") for column in columns)])
            yield line
            room -= len(line.encode(errors="replace")) + 1
            has_more = count < len(self._rows) or not is_whole
            if has_more and (room < 0 or count == len(self._rows)):
                yield f"[cut: the rows after {row.label} are not shown]"
                yield None
                return

    def _column_label(self, column: int) -> str:
        is_hidden = any(column in columns for columns in self._hidden_columns)
        return f"{_letters(column)} (hidden)" if is_hidden else _letters(column)

    def _row(self, element: Element) -> _Row:
        """Read a row. A row or a cell that has no address follows the one before it."""
        stated = element.get("r", "")
        self._row_number = int(stated) if stated.isdecimal() else self._row_number + 1
        is_hidden = element.get("hidden") in _TRUE
        row = _Row(f"{self._row_number} (hidden)" if is_hidden else str(self._row_number))
        column = 0
        for cell in element.iterfind("{*}c"):
            address = _ADDRESS.fullmatch(cell.get("r", "").upper())
            column = _column_number(address[1]) if address else column + 1
            text = self._cell(cell, column)
            if text:
                row.cells[column] = text
        return row

    def _cell(self, cell: Element, column: int) -> str:
        value, note = self._value(cell)
        formula = cell.find("{*}f")
        if formula is None:
            if value == "0" and self._is_in_uncalculated_array(column):
                return f"(part of an array formula, not calculated){note}"
            if value.startswith("="):
                return f'"{value}" (text)'
            return value + note if value else ""
        text = self._formula(formula, column)
        saved = cell.findtext("{*}v")
        if formula.get("t") != "array":
            self._saved_results.add(saved or "")
        if self._book.is_calculated and saved == "" and cell.get("t") == "str":
            return f'{text} → ""'
        if not saved or (saved == "0" and not self._book.is_calculated):
            return f"{text} (not calculated){note}"
        if not self._book.is_calculated:
            return f"{text} → {value} (as saved, not calculated){note}"
        return f"{text} → {value}{note}"

    def _value(self, cell: Element) -> tuple[str, str]:
        """Return the saved value as a reader would see it, and a note of its number format."""
        saved = cell.findtext("{*}v") or ""
        kind = cell.get("t", "n")
        if kind == "n":
            return self._book.formats.read(cell.get("s", "0"), saved)
        if kind == "b" and saved:
            return ("TRUE" if saved in _TRUE else "FALSE"), ""
        if kind == "s" and saved:
            saved = self._book.string(saved)
        elif kind == "inlineStr":
            saved = text_of(cell)
        return _ESCAPED_CHARACTER.sub(lambda code: chr(int(code[1], 16)), saved), ""

    def _formula(self, formula: Element, column: int) -> str:
        """Return a cell's formula.

        Of cells that were filled with one formula, only the first spells it out.
        """
        group = formula.get("si", "")
        if not formula.text:
            return self._shared_formulas.get(group, "=")
        if formula.get("t") == "shared":
            address = f"{_letters(column)}{self._row_number}"
            self._shared_formulas[group] = f"(filled from {address}: ={formula.text})"
        elif formula.get("t") == "array" and not self._book.is_calculated:
            self._note_array(formula.get("ref", ""))
        return f"={formula.text}"

    def _note_array(self, reference: str) -> None:
        corners = _ADDRESS.findall(reference)
        if len(corners) == 2:
            (left, top), (right, bottom) = corners
            columns = range(_column_number(left), _column_number(right) + 1)
            self._uncalculated_arrays.append((columns, range(int(top), int(bottom) + 1)))
            del self._uncalculated_arrays[:-_ARRAYS_FOLLOWED]

    def _is_in_uncalculated_array(self, column: int) -> bool:
        arrays = self._uncalculated_arrays
        return any(column in columns and self._row_number in rows for columns, rows in arrays)


def _grid_line(cells: list[str]) -> str:
    escaped = (_one_line(cell).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _one_line(text: str) -> str:
    return re.sub(r"\r\n?|\n", "↵", text)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


def _letters(column: int) -> str:
    letters = ""
    while column:
        column, last = divmod(column - 1, 26)
        letters = chr(ord("A") + last) + letters
    return letters
