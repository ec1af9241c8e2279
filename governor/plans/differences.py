"""What differs between two frozen plans."""

from collections.abc import Iterator, Mapping

import msgspec

from governor.model.frozen import Frozen
from governor.model.text import one_line


def differences(old: Frozen, new: Frozen) -> list[str]:
    """One line for each setting and each frozen input, such as "repeats: 3 → 5"."""
    lines = list(_changed("", _settings(old), _settings(new)))
    for key in sorted(old.inputs.keys() & new.inputs.keys()):
        role, _, source = key.partition(":")
        whole_tools = role == "tools" and ":" not in source
        if old.inputs[key].digest != new.inputs[key].digest and not whole_tools:
            lines.append(
                f"{role} {new.inputs[key].called(source.rpartition(':')[2])}: its contents changed"
            )
    return lines


def pin_differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return list(_changed("", dict(old), dict(new)))


def _settings(frozen: Frozen) -> object:
    """A newer table of prices changes nothing that is tested."""
    plan = msgspec.to_builtins(frozen.plan.with_list_prices(lambda _: None))
    plan["cases"] = {case["id"]: case for case in plan["cases"]}
    return plan


def _changed(place: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            inner = f"{place}.{key}".lstrip(".")
            if key in old and key in new:
                yield from _changed(inner, old[key], new[key])
            else:
                yield f"{inner}: {'added' if key in new else 'removed'}"
    elif old != new:
        was, now = (one_line(msgspec.json.encode(value).decode(), 120) for value in (old, new))
        yield f"{place}: {was} → {now}" if was != now else f"{place}: changed"
