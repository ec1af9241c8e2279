"""The JSON Schema of a model's reply, in the subset that providers' strict modes accept."""

from collections.abc import Mapping


def strict_object(properties: Mapping[str, object]) -> dict[str, object]:
    """Return the schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }
