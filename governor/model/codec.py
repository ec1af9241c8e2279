"""The base struct, and the one way that structs become JSON and back."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

T = TypeVar("T")

Digest = Annotated[str, Meta(pattern=r"^blake3:[0-9a-f]{64}$", max_length=71)]
Head = Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}$", max_length=71)]
Count = Annotated[int, Meta(ge=0, le=10**15)]
Positive = Annotated[int, Meta(ge=1, le=10**15)]

DECIMAL = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"
"""How a decimal is written inside a string: as a JSON number. Python would take far more."""
TIME = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})"
)
# A quick search for any other string that might be read as either, such as " 1" or "NaN".
_LOOSE = re.compile(
    rb'"(?<=[\s:,\[]")(?!(?:%b|%b)")' % (DECIMAL.encode(), TIME.encode())
    + rb'(?:[-+0-9.:_ \x80-\xffaefinstyzAEFINSTYZ]|\\u....|\\[fnrt])++"(?!:)'
)


class Struct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable, and closed to keys that it does not declare."""


def encode(value: object) -> bytes:
    """Return indented JSON with a final newline. Decimals become exact strings."""
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def as_json(value: object) -> str:
    """Return JSON in which decimals are numbers, as other programs expect of a result."""
    plain = msgspec.to_builtins(value, builtin_types=[Decimal], enc_hook=str)
    return json.dumps(plain, indent=2, default=float)


def decode(data: bytes, kind: type[T]) -> T:
    """Read JSON as that type. Raise ValueError on any fault, a repeated key included."""
    try:
        value = msgspec.json.decode(data, type=kind)  # First: it stops early at a wrong shape.
        if msgspec.json.encode(value) != data and not _survives_rewriting(data):
            json.loads(data, object_pairs_hook=unique_keys)
        if _LOOSE.search(data):
            _require_spelling(value, json.loads(data))
        return value
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def _require_spelling(value: object, written: object) -> None:
    if isinstance(value, Decimal | datetime) and isinstance(written, str):
        if not re.fullmatch(DECIMAL if isinstance(value, Decimal) else TIME, written):
            raise ValueError(f'"{written[:40]}" is not written as "0.10" or "2030-01-01T12:00:00Z"')
    elif isinstance(value, tuple) and isinstance(written, list):
        for item, inner in zip(value, written, strict=False):
            _require_spelling(item, inner)
    elif isinstance(written, dict):
        for key, inner in written.items():
            item = value.get(key) if isinstance(value, dict) else getattr(value, key, None)
            _require_spelling(item, inner)


def _survives_rewriting(data: bytes) -> bool:
    """Return whether the JSON is written back as it was read, which proves no key repeated."""
    try:
        rewritten = msgspec.json.encode(msgspec.json.decode(data))
        return rewritten == msgspec.json.format(data, indent=-1)
    except msgspec.DecodeError:
        return False


def unique_keys(pairs: list[tuple[str, T]]) -> dict[str, T]:
    """Return the pairs as a dict, and refuse a repeated key. It is an `object_pairs_hook`."""
    table = dict(pairs)
    if len(table) != len(pairs):
        require_unique("key", (key for key, _ in pairs))
    return table


def require_unique(what: str, names: Iterable[str]) -> None:
    """Raise ValueError if a name is repeated."""
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f'duplicate {what} "{name}"')
        seen.add(name)


def require_number(
    name: str, value: Decimal | None, low: int = 0, high: int = 10**15, *, above: bool = False
) -> None:
    """Raise ValueError if a number is out of range, or too long to become a fraction."""
    if value is None:
        return
    exponent = value.as_tuple().exponent
    if not isinstance(exponent, int):
        raise ValueError(f"{name} must be a finite number, not {value}")
    if value < low or (above and value == low):
        raise ValueError(f"{name} must be {'above' if above else 'at least'} {low}, not {value}")
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, not {value}")
    if abs(exponent) > 40:
        raise ValueError(f"{name} has more than 40 decimal places")
