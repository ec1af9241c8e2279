"""Puts anyone's text into Markdown so that it stays text."""

import re
from collections.abc import Iterable, Sequence

from governor.model.text import inert, one_line

# Besides Markdown's own syntax: what GitHub turns into links, mentions, emoji and mathematics.
_SYNTAX = re.compile(
    r"[\\`*\[\]<>|~&#$]|^[-+=]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:(?!\d))|(?<=www)\.",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")


def escaped(text: str) -> str:
    """Return the text as one line that is safe in a paragraph, a heading or a table cell."""
    line = _SYNTAX.sub(r"\\\g<0>", one_line(text, limit=len(text) * 6))
    return _NUMBERED.sub(r"\1\\\2", line).replace("@", "@\u200b")


def fenced(text: str, language: str = "text") -> str:
    """Return a code block that nothing in the text can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    body = inert(text.replace("\r\n", "\n")).removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table with every cell escaped."""
    lines = [[escaped(str(cell)) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def bullets(lines: Iterable[str]) -> str:
    """Return a list with every line escaped."""
    return "\n".join(f"- {escaped(line)}" for line in lines)
