"""The versions of the evidence format, and how a record is spelled in each.

A field that format 1 lacks is marked `SINCE_2`, and its default says that it is unset. A record
that leaves it unset has the same bytes as before the field existed.
"""

from functools import cache
from typing import TypeVar

import msgspec

T = TypeVar("T")

FORMAT = 2
SINCE_2 = msgspec.Meta(extra_json_schema={"x-since-format": 2})

_ALWAYS_WRITTEN = ("prev", "run", "derived")
_FLAT = frozenset({str, int, bool, type(None)})


def without_unset(value: object) -> object:
    """Return the value as it is written in a record, with each unset field left out."""
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        unset = _unset(type(value))
        written: dict[object, object] = {config.tag_field: config.tag} if config.tag else {}
        for name, inner in msgspec.structs.asdict(value).items():
            if name not in unset or inner != unset[name]:
                written[name] = without_unset(inner)
        return written
    if isinstance(value, dict):
        return {key: without_unset(inner) for key, inner in value.items()}
    return list(map(without_unset, value)) if isinstance(value, tuple) else value


def as_format_1(value: T) -> T:
    """Return the value with every field that format 1 lacks unset."""
    if isinstance(value, msgspec.Struct):
        added = _added_in_2(type(value))
        changes = {name: unset for name, unset in added.items() if getattr(value, name) != unset}
        for name, inner in msgspec.structs.asdict(value).items():
            if type(inner) not in _FLAT:
                older = as_format_1(inner)
                if older != inner:
                    changes.setdefault(name, older)
        return msgspec.structs.replace(value, **changes) if changes else value
    if isinstance(value, dict):
        return type(value)((key, as_format_1(inner)) for key, inner in value.items())
    return type(value)(map(as_format_1, value)) if isinstance(value, tuple) else value


def _default(field: msgspec.structs.FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


@cache
def _added_in_2(kind: type[msgspec.Struct]) -> dict[str, object]:
    """Return the default of each field that format 1 lacks."""
    return {
        field.name: _default(field)
        for field in msgspec.structs.fields(kind)
        if SINCE_2 in getattr(field.type, "__metadata__", ())
    }


@cache
def _unset(kind: type[msgspec.Struct]) -> dict[str, object]:
    """Return the defaults that mean unset: the empty ones, and those of fields that format 1 lacks.

    Any other default is written out, so that a reader need not know it.
    """
    defaults = {field.name: _default(field) for field in msgspec.structs.fields(kind)}
    empty = {
        name: default
        for name, default in defaults.items()
        if (default is False or default in (None, "", (), {})) and name not in _ALWAYS_WRITTEN
    }
    return empty | _added_in_2(kind)
