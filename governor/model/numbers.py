"""Reads a number that a person or a model wrote, with a decimal point or a decimal comma."""

import re
from decimal import Decimal

_GROUPING = {".": ",", ",": "."}
_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d{{1,2}})? ?%?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in _GROUPING.items()
}


def readings(text: str) -> dict[str, Decimal]:
    """Return the value under each decimal mark that fits: 1,234 has two, and 1,234.5 has one."""
    found = {}
    for mark, form in _FORMS.items():
        if form.fullmatch(text):
            value = Decimal(text.rstrip(" %").replace(_GROUPING[mark], "").replace(mark, "."))
            found[mark] = value.scaleb(-2) if text.endswith("%") else value
    return found


def number(cell: str) -> Decimal:
    """Read a mark on a scale, which has no grouping, exponent or percent sign. Raise ValueError."""
    text = cell.strip()
    decimal_mark = "," if "," in text else "."
    is_plain = set(text) <= set(f"+-0123456789{decimal_mark}")
    value = readings(text).get(decimal_mark)
    if not is_plain or value is None:
        raise ValueError(f'"{cell}" is not a number')
    return value
