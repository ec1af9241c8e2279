"""Leaves the unset fields out of a record that is about to be written."""

from functools import cache

import msgspec

from governor.model.versions import added_in_2, default_of

_ALWAYS_WRITTEN = ("prev", "run", "derived")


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


@cache
def _unset(kind: type[msgspec.Struct]) -> dict[str, object]:
    """Return the defaults that mean unset: the empty ones, and those of fields that format 1 lacks.

    Any other default is written out, so that a reader need not know it.
    """
    defaults = {field.name: default_of(field) for field in msgspec.structs.fields(kind)}
    empty = {
        name: default
        for name, default in defaults.items()
        if (default is False or default in (None, "", (), {})) and name not in _ALWAYS_WRITTEN
    }
    return empty | added_in_2(kind)
