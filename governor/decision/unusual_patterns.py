"""Bounds the size of a regex whose syntax `patterns.py` cannot follow, such as a verbose one."""

import re

from governor.decision.patterns import MOST_PARTS, least_count

_FOLDED_SET_PARTS = 150  # Full case folding turns a set into a branch for each member.
_FULL_FOLDING = re.compile(r"\(\?[A-Za-z0-9-]*(f|V1)")
_LOOSE_REPEAT = re.compile(r"\+|\{(?P<least>[\s0-9]*#?)")


def parts_at_worst(pattern: str) -> int:
    """Bound the parts without parsing, as if each repeat that may follow a group held the rest."""
    parts = len(pattern)
    if _FULL_FOLDING.search(pattern):
        parts += _FOLDED_SET_PARTS * pattern.count("[")
    most_copies = 1
    end_of_last = 0
    for repeat in _LOOSE_REPEAT.finditer(pattern):
        before = pattern[end_of_last : repeat.start()]
        end_of_last = repeat.end()
        code = before.rstrip()
        may_follow_comment = "\n" in before[len(code) :]
        if code.endswith(")") or may_follow_comment:
            parts *= 1 + least_count(repeat)
        else:
            most_copies = max(most_copies, 1 + least_count(repeat))
        if parts > MOST_PARTS:
            break
    return parts * most_copies
