"""Compiles a check's regex, unless it would need too much memory.

The `regex` library copies the body of `{n}` n + 1 times, at about 300 bytes a part, so nested
counts multiply. The size is therefore estimated from the pattern's text before it is compiled.
"""

import re
from functools import lru_cache

import regex

MOST_PARTS = 250_000
_CACHED_PARTS = 1000  # The library's cache counts entries and not bytes.

_TOKEN = re.compile(
    r"""
    (?P<flags> \(\?[A-Za-z0-9-]*\) )
    | (?P<repeat> \+ | \{(?P<least>[0-9]*)(?:,[0-9]*)?\} )
    | (?P<optional> [*?] )
    | \[\^?\]?(?:\\.|[^\]\\])*+\]?
    | \\.
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
# Verbose mode, nested sets, full case folding, comments and POSIX classes change what a token is.
_UNUSUAL_SYNTAX = re.compile(r"\(\?[A-Za-z0-9-]*(x|f|V1)|\(\?#|\[:")
_GROUP_CALL = re.compile(r"\(\?\s*(R|[+-]?\s*[0-9]|&|P\s*[>&])")


def regex_fault(pattern: str, ignore_case: bool = False) -> str | None:
    """Return why the pattern cannot be used, or None if it can."""
    if estimated_parts(pattern) > MOST_PARTS:
        return f"it expands to over {MOST_PARTS:,} parts; use smaller counts, or nest fewer"
    try:
        compiled(pattern, ignore_case)
    except regex.error as error:
        return str(error)
    except Exception as error:  # The library raises KeyError and others too, as for `(?V0)(?V1)`.
        return f"it does not compile: {error!r}"
    return None


def compiled(pattern: str, ignore_case: bool) -> regex.Pattern[str]:
    """Return the compiled form of a pattern in which `regex_fault` found no fault."""
    flags = regex.IGNORECASE if ignore_case else 0
    is_small = estimated_parts(pattern) <= _CACHED_PARTS
    return regex.compile(pattern, flags, cache_pattern=is_small)


@lru_cache(maxsize=4096)
def estimated_parts(pattern: str) -> int:
    """Return about how many parts the compiled pattern has. It errs on the high side."""
    if len(pattern) > MOST_PARTS:
        return len(pattern)
    if _UNUSUAL_SYNTAX.search(pattern):
        from governor.decision.unusual_patterns import parts_at_worst

        parts = parts_at_worst(pattern)
    else:
        parts = _parts_by_nesting(pattern)
    # A group that is called from a lookbehind or a fuzzy part is compiled once more.
    return parts * (1 + len(_GROUP_CALL.findall(pattern)))


def _parts_by_nesting(pattern: str) -> int:
    """Add up the parts of a pattern in ordinary syntax, with each repeat applied to its body."""
    enclosing: list[int] = []  # The parts so far of each group that is still open.
    total = 0
    last = 0  # The parts of the item that a repeat would apply to.
    is_repeated = False
    for token in _TOKEN.finditer(pattern):
        if token["flags"]:
            continue
        if token["repeat"] or token["optional"]:
            is_modifier = is_repeated and token[0] in "+?"  # As in `a{2}+` or `a*?`.
            copies = 0 if is_modifier else least_count(token)
            total += last * copies
            last += last * copies
        elif token[0] == "(":
            enclosing.append(total)
            total = last = 0
        elif token[0] == ")" and enclosing:
            last = total + 1
            total = enclosing.pop() + last
        else:
            last = 1 + len(token[0]) // 3
            total += last
        is_repeated = bool(token["repeat"] or token["optional"])
        if total > MOST_PARTS:
            break
    return total + sum(enclosing)


def least_count(repeat: re.Match[str]) -> int:
    """Return the fewest times that a repeat matches. A count that is hard to read is vast."""
    if repeat[0] == "+":
        return 1
    digits = "".join((repeat["least"] or "").split()).lstrip("0")
    if digits.endswith("#") or len(digits) > len(str(MOST_PARTS)):
        return MOST_PARTS
    return int(digits or 0)
