"""Tells an answer's prose from its code. What may be either is taken for code, and so left alone."""

import ast
import json
import re
import warnings
from bisect import bisect_right
from itertools import accumulate

from markdown_it import MarkdownIt

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_INLINE_CODE = re.compile(r"(?<!`)(`+)(?!`)(?:(?!\n\s*\n).){1,2000}?(?<!`)\1(?!`)", re.DOTALL)
_ELEMENT = re.compile(r"<([a-z][\w:-]*)[\s>].{0,2000}?</\1>", re.DOTALL | re.IGNORECASE)
# What opens a block of several lines: an element, a here-document, or a string in triple quotes.
_OPENING = re.compile(
    r"^\s*<(?P<tag>[a-zA-Z][\w:-]*)[\s>]|<<[-~]? ?['\"]?(?P<word>\w+)|(?P<quotes>\"{3}|'{3})"
)
_MOST_OPENINGS = 200
_FENCE = re.compile(r"\s*(?:```|~~~)")
_LIST_MARK = re.compile(r"\s*(?:>\s*)*(?:[-*+]|\d+[.)])\s+")
_COMMENT = re.compile(r"\s*(?:#|//|/\*|\*[ /]|--|;|%|<!--)")
_PROGRAMS = (
    r"npm|npx|pnpm|yarn|bun|bunx|deno|node|pip3?|pipx|uvx?|poetry|conda|python3?|pytest|cargo|gem"
    r"|composer|brew|apt|apt-get|dnf|git|gh|docker|kubectl|helm|curl|wget|sudo|mkdir|chmod|cd|ls"
    r"|rm|cp|mv|grep|echo|bash|sh|mvn|gradle|dotnet|terraform"
)
_COMMAND = re.compile(rf"(?<![\w-])(?:(?:{_PROGRAMS}|go get)(?: +[^\s,]*[^\s,.]){{0,6}}|make) +$")
_CODE_LINE = re.compile(
    rf"""^(?:[$%]\ |>>>\ |\./|(?:{_PROGRAMS}|cat|make|go)\ )        # a command
    |^(?:import|export|const|let|var|def|class|func|fn|package|return|\#include)\ .*[=({{:;"']
    |^(?:import|use|using|package)\ \S+$|^from\ \S+\ import\s
    |^(?:FROM|RUN|COPY|CMD|ENV|SELECT|INSERT|UPDATE|DELETE|CREATE)\s
    |^[\w.\[\]$"'-]+\ *[-+:]?=                                      # an assignment
    |^["']?[a-z_][\w.-]*["']?:(?:\ +\S+)?$                          # a key and its value
    |^[\w.]+\(.*[(),;]$                                             # a call
    |[{{}}\[]$|[)\]"'];$|^[)\]}}]
    |^</?[a-zA-Z!?][^>]*>                                           # markup
    |^(?:@@\ |diff\ --git|---\ \S|\+\+\+\ )                         # a diff
    """,
    re.VERBOSE,
)
_WHOLLY_CODE = re.compile(r"\s*(?:#!|<\?|<!doctype|<html|<svg|diff --git|--- \S+.*\n\+\+\+ )", re.I)
_SENTENCE_END = re.compile(r"[.!?:…。\uff01\uff1f][*_\"'”)]*$")
_PARSED_CHARS = 100_000


class Prose:
    """Says which parts of one answer are prose. Offsets count its characters."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: list[str] = _LINE.findall(text)
        self._starts = [0, *accumulate(map(len, self._lines))]
        self._code_lines = _code_lines(text, self._lines)
        # With the blocks blanked out, no backtick of a fence can open a span.
        outside = "".join(
            "\n" * len(line) if number in self._code_lines else line
            for number, line in enumerate(self._lines)
        )
        self._inline = bytearray(len(text))
        for found in (*_INLINE_CODE.finditer(outside), *_ELEMENT.finditer(outside)):
            self._inline[found.start() : found.end()] = b"\1" * len(found[0])

    def line_at(self, offset: int) -> tuple[int, int]:
        """Return where the line with this character starts and ends, without its line ending."""
        number = bisect_right(self._starts, offset) - 1
        start = self._starts[number]
        return start, start + len(self._lines[number].rstrip("\r\n"))

    def holds(self, start: int, end: int) -> bool:
        """Return whether this part of one line is prose.

        It may hold a whole span of inline code, as "the `pdf` skill" does, but not lie inside one.
        """
        if bisect_right(self._starts, start) - 1 in self._code_lines:
            return False
        splits_start = start > 0 and self._inline[start - 1] and self._inline[start]
        splits_end = end < len(self._text) and self._inline[end - 1] and self._inline[end]
        return not (splits_start or splits_end or all(self._inline[start:end]))

    def is_in_sentence(self, start: int) -> bool:
        """Return whether the word here is in a sentence, and not in a command or a bare list."""
        line_start, line_end = self.line_at(start)
        if _COMMAND.search(self._text[max(line_start, start - 200) : start]):
            return False
        near = self._text[max(line_start, start - 200) : min(line_end, start + 200)]
        return _is_sentence(near)


def _code_lines(text: str, lines: list[str]) -> set[int]:
    """Return the numbers, from 0, of the lines that are code."""
    everything = set(range(len(lines)))
    if _WHOLLY_CODE.match(text) or _is_json(text) or _is_python(text):
        return everything
    blocks = _fenced(lines) | _enclosed(lines)
    for token in MarkdownIt("commonmark").disable("inline").parse(text):
        if token.type in ("fence", "code_block", "html_block") and token.map:
            blocks.update(range(*token.map))
    rest = [number for number in sorted(everything - blocks) if lines[number].strip()]
    bare = {number for number in rest if _is_code(lines[number])}
    comments = {number for number in rest if _COMMENT.match(lines[number])} - bare
    sentences = [n for n in rest if n not in bare and n not in comments and _is_sentence(lines[n])]
    if bare and not sentences:
        return everything
    # A comment or an indented line belongs to the code beside it.
    attached = comments | {number for number in rest if lines[number][0] in " \t"}
    for step, order in ((-1, rest), (1, rest[::-1])):
        for number in order:
            if number in attached and number + step in bare:
                bare.add(number)
    if len(bare) > 3 * len(sentences):
        bare |= attached
    return blocks | bare


def _fenced(lines: list[str]) -> set[int]:
    """Return the lines between fences of any indent, which Markdown does not always take for one."""
    inside = set()
    is_open = False
    for number, line in enumerate(lines):
        is_fence = bool(_FENCE.match(line)) and line.count("```") < 2
        if is_fence or is_open:
            inside.add(number)
        is_open ^= is_fence
    return inside


def _enclosed(lines: list[str]) -> set[int]:
    """Return the lines from each opening of a block to its end, if it has one."""
    inside = set[int]()
    searched = enumerate(map(_OPENING.search, lines))
    openings = [(number, found) for number, found in searched if found]
    for first, opening in openings[:_MOST_OPENINGS]:
        if first in inside:
            continue
        end = opening["word"] or opening["quotes"] or f"</{opening['tag']}>"
        rest = [lines[first][opening.end() :], *lines[first + 1 :]]
        for count, line in enumerate(rest):
            is_end = line.strip() == end if opening["word"] else end in line
            if is_end:
                inside.update(range(first, first + count + 1))
                break
    return inside


def _is_code(line: str) -> bool:
    item = _LIST_MARK.match(line)
    if item:
        return bool(_CODE_LINE.search(line[item.end() :].strip()))
    return line.startswith(("    ", "\t")) or bool(_CODE_LINE.search(line.strip()))


def _is_sentence(line: str) -> bool:
    words = line.split()
    fewest = 3 if words and words[0].istitle() else 4
    return len(words) >= fewest or bool(_SENTENCE_END.search(line.strip()))


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_python(text: str) -> bool:
    """Return whether the text is a program. A few words, such as "Skill: pdf", parse as one too."""
    if len(text) > _PARSED_CHARS:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return any(not isinstance(each, ast.Expr | ast.AnnAssign) for each in statements)
