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

_FLAT = frozenset({str, int, bool, type(None)})


def as_format_1(value: T) -> T:
    """Return the value with every field that format 1 lacks unset."""
    if isinstance(value, msgspec.Struct):
        added = added_in_2(type(value))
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


def default_of(field: msgspec.structs.FieldInfo) -> object:
    """Return the value that the field has when it is not given."""
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


@cache
def added_in_2(kind: type[msgspec.Struct]) -> dict[str, object]:
    """Return the default of each field that format 1 lacks."""
    return {
        field.name: default_of(field)
        for field in msgspec.structs.fields(kind)
        if SINCE_2 in getattr(field.type, "__metadata__", ())
    }
