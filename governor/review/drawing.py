"""Prepares a file for a page: Markdown, CSV and workbooks become trees for assets/shell/files.js.

A tree holds no markup, so nothing in a file can become a script, a style or a link.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from governor.model.packet import ShownFile

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_MOST_ROWS = 500
_MOST_COLUMNS = 100
_MOST_TITLES = 3
_SAMPLED_ROWS = 20


class Node(Struct, frozen=True, array_like=True):
    """An element. `value` is a link's or picture's address, or the first number of a list."""

    tag: str
    children: tuple["Node | str", ...] = ()
    value: str = ""


Tree = tuple[Node | str, ...]
Rows = list[list[str]]


class PageFile(ShownFile, frozen=True):
    """A shown file with its tree, if it is of a kind that has one."""

    tree: Tree | None = None


def with_tree(file: ShownFile) -> PageFile:
    """Return the file as the page's `filesView` takes it."""
    return PageFile(**asdict(file), tree=_tree(file))


def _tree(file: ShownFile) -> Tree | None:
    if not file.text:
        return None
    text = file.text.removeprefix("\ufeff")
    if file.media == "markdown":
        return _markdown(text)
    if file.media == "csv":
        return _csv(text)
    if file.media == "xlsx":
        return tuple(_workbook(text))
    return None


def _markdown(text: str) -> Tree | None:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    try:
        return tuple(_nodes(SyntaxTreeNode(MarkdownIt("js-default").parse(text)).children))
    except RecursionError:  # Emphasis may nest without limit. The source is shown.
        return None


def _nodes(parsed: Iterable["SyntaxTreeNode"]) -> Iterator[Node | str]:
    for node in parsed:
        if node.type in ("fence", "code_block"):
            yield Node("pre", (node.content,))
        elif node.type == "code_inline":
            yield Node("code", (node.content,))
        elif node.type == "softbreak":
            yield " "
        elif node.type == "inline" or node.hidden:
            yield from _nodes(node.children)
        elif node.tag:
            names = [name for name in ("href", "src", "start") if name in node.attrs]
            value = node.attrs[names[0]] if names else ""
            yield Node(node.tag, tuple(_nodes(node.children)), str(value))
        else:
            yield node.content


def _csv(text: str) -> Tree | None:
    """Return a table, split by whichever separator gives its first rows the most even width."""
    try:
        rows = max((_split(text, separator) for separator in ",;\t"), key=_evenness)
    except csv.Error:
        return None
    start = _header_index(rows)
    titles = [Node("p", (row[0],)) for row in rows[:start]]
    return (*_cut_notes(rows[start:]), *titles, _table("table", rows[start:]))


def _split(text: str, separator: str) -> Rows:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return [row for row in rows if row]


def _evenness(rows: Rows) -> tuple[int, int]:
    """Return how many of the first rows share the commonest width, and that width."""
    widths = Counter(len(row) for row in rows[:_SAMPLED_ROWS] if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_index(rows: Rows) -> int:
    """Lone cells above the first wider row are the table's title."""
    for index, row in enumerate(rows[:-1][: _MOST_TITLES + 1]):
        if len(row) > 1:
            return index
    return 0


def _workbook(text: str) -> Iterator[Node]:
    """Yield the headings, grids and remarks that trial/converter/workbook.py wrote."""
    for is_grid, lines in groupby(text.rstrip("\n").split("\n"), key=_is_grid_line):
        if is_grid:
            rows = [_grid_cells(line) for line in lines]
            yield from _cut_notes(rows)
            yield _table("grid", rows)
            continue
        for line in lines:
            tag = "h3" if line.startswith("## ") else "p"
            yield Node(tag, (line.removeprefix("## "),))


def _is_grid_line(line: str) -> bool:
    return line.startswith("| ") and line.endswith(" |")


def _grid_cells(line: str) -> list[str]:
    return [cell.replace("\\|", "|") for cell in line[2:-2].split(" | ")]


def _table(tag: str, rows: Rows) -> Node:
    """Return the rows as a table. The first row is a header. In a grid, so is each row's number."""
    lines = []
    for row_index, row in enumerate(rows[:_MOST_ROWS]):
        cells = []
        for column, text in enumerate(row[:_MOST_COLUMNS]):
            is_header = row_index == 0 or (tag == "grid" and column == 0)
            cells.append(Node("th" if is_header else "td", (text,)))
        lines.append(Node("tr", tuple(cells)))
    return Node(tag, tuple(lines))


def _cut_notes(rows: Rows) -> Iterator[Node]:
    width = max(map(len, rows), default=0)
    for size, most, what in ((len(rows), _MOST_ROWS, "rows"), (width, _MOST_COLUMNS, "columns")):
        if size > most:
            note = f"The table has the first {most} of {size:,} {what}. The next tab has the rest."
            yield Node("cut", (note,))
