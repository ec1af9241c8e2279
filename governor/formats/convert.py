"""Turns parsed data into structs, with errors that say where the fault is."""

import re
from typing import TypeVar

import msgspec
from msgspec import inspect

from governor.model.typed_words import nearest

T = TypeVar("T")


def convert(data: object, kind: type[T]) -> T:
    """Return the data as a `kind`.

    A ValueError names the place of the fault, and the nearest known key or value.
    """
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        problem, path = _split_message(str(error))
        problem = _reword(problem, _types_at(kind, path))
        place = _describe_place(path, data)
        raise ValueError(f"{place}: {problem}" if place else problem) from None


def _split_message(message: str) -> tuple[str, str]:
    """Return the problem in a message of msgspec, and its path, such as `.cases[2].id`."""
    problem, _, path = message.rpartition(" - at `$")
    if not problem:
        return path, ""
    return problem, path.rstrip("`")


def _reword(problem: str, expected: list[inspect.Type]) -> str:
    unknown_key = re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)
    if unknown_key:
        structs = [kind for kind in expected if isinstance(kind, inspect.StructType)]
        keys = [field.name for struct in structs for field in struct.fields]
        return f'unknown key "{unknown_key[1]}"; {nearest(unknown_key[1], keys)}'
    missing_key = re.fullmatch(r"Object missing required field `(.*)`", problem)
    if missing_key:
        return f'the key "{missing_key[1]}" is missing'
    unknown_value = re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL)
    if unknown_value:
        literals = [kind for kind in expected if isinstance(kind, inspect.LiteralType)]
        values = [str(value) for literal in literals for value in literal.values]
        return f'unknown value "{unknown_value[1]}"; choose from {", ".join(values)}'
    problem = problem.replace("`", "").replace("Expected", "expected").replace(" | null", "")
    return problem.replace("decimal", "number").replace("number places", "decimal places")


def _describe_place(path: str, data: object) -> str:
    """Return a path for a message, in which a case goes by its id if it has one."""
    place = path.lstrip(".").replace("[...]", "")
    in_case = re.match(r"cases\[(\d+)\]\.?", place)
    if in_case and isinstance(data, dict):
        case = data["cases"][int(in_case[1])]
        if isinstance(case, dict) and "id" in case:
            return f'case "{case["id"]}" {place[in_case.end() :]}'.strip()
    return place


def _types_at(root: type, path: str) -> list[inspect.Type]:
    """Return the types that are allowed at a path."""
    steps = re.findall(r"\.(\w+)|\[", path)  # A field's name, or "" for an item of a collection.
    types = _alternatives(inspect.type_info(root))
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
    if isinstance(kind, inspect.Metadata):
        kind = kind.type
    return list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]
