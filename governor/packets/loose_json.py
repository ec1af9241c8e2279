"""Finds the JSON objects in a model's reply, and repairs the slips that leave no doubt.

It repairs commas, quotes, comments, Python's words and brackets left open. json-repair goes
further and guesses: even in its strict mode it reads `{"winner": "A", "winner": "B"}` as B.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from governor.model.codec import unique_keys

DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=Decimal)

_MOST_OBJECTS = 1000
_AFTER_A_STRING = r"""\s*(?:[:}\]]|,\s*(?:["'}\]{/]|\w+\s*:|$)|\n\s*["'/]|$)"""
_TOKEN = re.compile(
    rf"""(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<quote>["'])(?P<text>(?:\\.|[^\\])*?)(?P=quote)(?={_AFTER_A_STRING})
    |(?P<mark>[{{}}\[\]:])
    |(?P<word>[^\s,{{}}\[\]:"']+)
    |(?P<open>["'])""",
    re.DOTALL | re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_COLON = object()

_Stack = list[tuple[str, list[object]]]
"""Each open bracket, with the keys, colons and values that have followed it."""


class FoundObject(NamedTuple):
    """An object in a text, from the character `start` up to `end`."""

    start: int
    end: int
    value: object


def strict_objects(text: str) -> Iterator[FoundObject]:
    """Yield each outermost object that needs no repair. A repeated key is a ValueError."""
    position = 0
    for _ in range(_MOST_OBJECTS):
        start = text.find("{", position)
        if start < 0:
            return
        try:
            value, position = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            position = max(error.pos, start + 1)
        else:
            yield FoundObject(start, position, value)


def repaired_objects(text: str) -> Iterator[FoundObject]:
    """Yield each outermost object, repaired. A string that is left open ends the search."""
    start = text.find("{")
    while start >= 0:
        found = _repaired(text, start)
        if found is None:
            return
        yield found
        start = text.find("{", found.end)


def _repaired(text: str, start: int) -> FoundObject | None:
    stack: _Stack = []
    for token in _TOKEN.finditer(text, start):
        word = token["word"]
        if token["open"]:
            return None
        if token["mark"] in ("{", "["):
            stack.append((token["mark"], []))
        elif token["mark"] == ":":
            stack[-1][1].append(_COLON)
        elif token["mark"]:
            value = _close(stack)
            if not stack:
                return FoundObject(start, token.end(), value)
        elif token["quote"]:
            stack[-1][1].append(_unescaped(token["text"]))
        elif word and not word.startswith("`"):
            # A word at the very end may be the start of another, as 1 is of 10.
            if token.end() == len(text) and word.lower() not in _WORDS:
                return None
            stack[-1][1].append(_WORDS.get(word.lower(), word))
    while len(stack) > 1:
        _close(stack)
    return FoundObject(start, len(text), _close(stack))


def _close(stack: _Stack) -> object:
    """End the innermost bracket. An object is None unless each key has one colon and one value."""
    mark, parts = stack.pop()
    value: object = parts
    if mark == "{":
        colons = [index for index, part in enumerate(parts) if part is _COLON]
        is_regular = len(parts) % 3 == 0 and colons == list(range(1, len(parts), 3))
        pairs = zip(map(str, parts[::3]), parts[2::3], strict=False)
        value = unique_keys(list(pairs)) if is_regular else None
    if stack:
        stack[-1][1].append(value)
    return value


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if len(code) == 5:
            return chr(int(code[1:], 16))
        return " " if code in "nrt" else code

    halves = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", character, text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
