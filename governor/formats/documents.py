"""Reads a user's text file, and turns parsed data into structs with errors that say where."""

import difflib
import re
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import inspect

from governor.model import limits
from governor.model.errors import InputError

EXPERIMENTS = ".governor"
"""The folder in which `audit` keeps experiments unless it is told another."""

T = TypeVar("T")


def read_bytes(path: Path, limit: int = limits.TEXT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    if len(data) > limit:
        raise InputError(f"{path}: over the limit of {limit:,} bytes")
    return data


def as_text(data: bytes, name: object) -> str:
    """UTF-8 with or without a BOM, and with any kind of line ending."""
    try:
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    return as_text(read_bytes(path, limit), path)


def describe(error: OSError) -> str:
    return "does not exist" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()


def nearest(word: str, known: list[str]) -> str:
    """The end of a message about an unknown word."""
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f'did you mean "{close[0]}"?' if close else f"known: {', '.join(known) or 'none'}"


def convert(data: object, kind: type[T]) -> T:
    """Raises ValueError with the place, and with the nearest known key or value."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        what, _, where = str(error).rpartition(" - at `$")
        what, where = (what, where.rstrip("`")) if what else (where, "")
        raise ValueError(_explain(what, where, data, kind)) from None


def _explain(what: str, where: str, data: object, kind: type) -> str:
    expected = _types_at(inspect.type_info(kind), re.findall(r"\.(\w+)|\[", where))
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", what, re.DOTALL):
        keys = [f.name for t in expected if isinstance(t, inspect.StructType) for f in t.fields]
        what = f'unknown key "{found[1]}"; {nearest(found[1], keys)}'
    elif found := re.fullmatch(r"Object missing required field `(.*)`", what):
        what = f'the key "{found[1]}" is missing'
    elif found := re.fullmatch(r"Invalid enum value '(.*)'", what, re.DOTALL):
        values = [str(v) for t in expected if isinstance(t, inspect.LiteralType) for v in t.values]
        what = f'unknown value "{found[1]}"; choose from {", ".join(values)}'
    else:
        what = what.replace("`", "").replace("Expected", "expected").replace("decimal", "number")
        what = what.replace(" | null", "").replace("number places", "decimal places")
    place = where.lstrip(".").replace("[...]", "")
    if (found := re.match(r"cases\[(\d+)\]\.?", place)) and isinstance(data, dict):
        case = data["cases"][int(found[1])]
        if isinstance(case, dict) and "id" in case:
            place = f'case "{case["id"]}" {place[found.end() :]}'.strip()
    return f"{place}: {what}" if place else what


def _types_at(root: inspect.Type, steps: list[str]) -> list[inspect.Type]:
    """The types that may stand at a path of field names, where "" steps into a collection."""
    types = _alternatives(root)
    for step in steps:
        inner: list[inspect.Type] = []
        for outer in types:
            if isinstance(outer, inspect.StructType):
                inner += [field.type for field in outer.fields if field.name == step]
            elif isinstance(outer, inspect.CollectionType):
                inner.append(outer.item_type)
            elif isinstance(outer, inspect.DictType):
                inner.append(outer.value_type)
        types = [one for some in inner for one in _alternatives(some)]
    return types


def _alternatives(kind: inspect.Type) -> list[inspect.Type]:
    return list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]
