"""Finds the JSON objects in a model's reply."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from governor.model.codec import unique_keys

DECODER = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=Decimal)


def json_objects(text: str) -> Iterator[tuple[str, object]]:
    """Each outermost JSON object in the text, with its source. A repeated key is a ValueError."""
    at = 0
    for _ in range(1000):
        if (at := text.find("{", at)) < 0:
            return
        try:
            value, end = DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            at = max(error.pos, at + 1)
        else:
            yield text[at:end], value
            at = end


_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<quote>["'])(?P<text>(?:\\.|[^\\])*?)(?P=quote)(?=\s*(?:[:}\]]|,\s*(?:["'}\]{/]|\w+\s*:|$)|\n\s*["'/]|$))
    |(?P<mark>[{}\[\]:])
    |(?P<word>[^\s,{}\[\]:"']+)
    |(?P<open>["'])""",
    re.DOTALL | re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def mended_objects(text: str) -> Iterator[tuple[str, object]]:
    """As `json_objects`, for the slips that models make: commas, quotes, comments, Python's words.

    Brackets that the text leaves open are closed. A string that it leaves open ends the search.
    It is no library's repair, because `verify` must read the same in every release.
    """
    at = 0
    while (start := text.find("{", at)) >= 0:
        stack: list[tuple[str, list[object]]] = []
        value, at = None, len(text)
        for token in _TOKEN.finditer(text, start):
            if token["open"]:
                return
            if token["mark"] in ("{", "["):
                stack.append((token["mark"], []))
            elif token["mark"] in ("}", "]"):
                value = _closed(stack)
                if not stack:
                    at = token.end()
                    break
            elif token["quote"]:
                stack[-1][1].append(_unescaped(token["text"]))
            elif (word := token["word"]) and not word.startswith("`"):
                stack[-1][1].append(_WORDS.get(word.lower(), word))
        while stack:
            value = _closed(stack)
        yield text[start:at], value


def _closed(stack: list[tuple[str, list[object]]]) -> object:
    """Ends the innermost bracket. An object whose keys and values do not pair up is None."""
    mark, parts = stack.pop()
    value: object = parts
    if mark == "{":
        pairs = list(zip(map(str, parts[::2]), parts[1::2], strict=False))
        value = None if len(parts) % 2 else unique_keys(pairs)
    if stack:
        stack[-1][1].append(value)
    return value


def _unescaped(text: str) -> str:
    def one(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code[1:], 16)) if len(code) == 5 else " " if code in "nrt" else code

    halves = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", one, text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
