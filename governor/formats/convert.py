"""Reads a user's text file, and turns parsed data into structs with errors that say where."""

import re
from typing import TypeVar

import msgspec
from msgspec import inspect

from governor.model.typed_words import nearest

T = TypeVar("T")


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
    kind = kind.type if isinstance(kind, inspect.Metadata) else kind
    return list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]
