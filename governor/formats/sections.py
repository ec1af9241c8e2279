"""Splits a SKILL.md at its headings."""

from itertools import pairwise
from typing import NamedTuple

from governor.model.skill_md import body_of
from governor.model.slim import Section
from governor.model.text import one_line

_LITERAL = ("<!--", "<pre", "<script", "<style", "<textarea")


class _Heading(NamedTuple):
    level: int
    line: int
    text: str


def sections_of(text: str) -> list[Section]:
    """Return the top-level sections of a SKILL.md, each with its subsections.

    A lone title, and all that comes before the first section, belong to none.
    """
    headings = _headings(text)
    while len(headings) > 1 and all(each.level > headings[0].level for each in headings[1:]):
        del headings[0]  # It is a title over all the others.
    starts: list[_Heading] = []
    for heading in headings:
        if not starts or heading.level <= starts[-1].level:
            starts.append(heading)
    last_line = text.removesuffix("\n").count("\n") + 1
    ends = [heading.line - 1 for heading in starts[1:]] + [last_line]
    return [
        Section(one_line(heading.text, 200), heading.line, end)
        for heading, end in zip(starts, ends, strict=False)
    ]


def _headings(text: str) -> list[_Heading]:
    """Return the headings, but for those inside code, a quotation, a list or a comment."""
    from markdown_it import MarkdownIt

    body = body_of(text)
    lines_above = text.removesuffix(body).count("\n")
    tokens = MarkdownIt().disable("html_block").parse(_without_literal_html(body))
    headings = []
    for token, inline in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            line = lines_above + token.map[0] + 1
            headings.append(_Heading(level=int(token.tag[1]), line=line, text=inline.content))
    return headings


def _without_literal_html(body: str) -> str:
    """Blank the blocks of HTML that hold code or a comment.

    Any other tag, such as <rules>, is only a wrapper: a heading or a fence right below it counts.
    """
    from markdown_it import MarkdownIt

    lines = body.split("\n")
    for token in MarkdownIt().parse(body):
        is_literal = token.content.lstrip().lower().startswith(_LITERAL)
        if token.type == "html_block" and is_literal and token.map:
            first, end = token.map
            lines[first:end] = [""] * (end - first)
    return "\n".join(lines)
