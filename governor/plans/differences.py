"""Lists what differs between two frozen plans."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from urllib.parse import urlsplit

import msgspec

from governor.model.frozen import Frozen
from governor.model.text import one_line
from governor.plans.price_list import without_list_prices

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def differences(
    old: Frozen, new: Frozen, counts: Callable[[str], bool] = lambda _: True
) -> list[str]:
    """Return one line for each setting and each frozen input that differs, such as "repeats: 3 → 5".

    `counts` says whether to list a setting, given its key, such as "decision.margin".
    """
    changed = _changed("", _settings(old), _settings(new))
    lines = [f"{key}: {how}" for key, how in changed if counts(key)]
    for key in sorted(old.inputs.keys() & new.inputs.keys()):
        role, _, source = key.partition(":")
        is_tree_of_tools = role == "tools" and ":" not in source  # Each tool has its own line.
        if old.inputs[key].digest != new.inputs[key].digest and not is_tree_of_tools:
            name = new.inputs[key].shown_as(source.rpartition(":")[2])
            lines.append(f"{role} {name}: its contents changed")
    return lines


def pin_differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return one line for each program or model whose version differs."""
    return [f"{key}: {how}" for key, how in _changed("", dict(old), dict(new))]


def _settings(frozen: Frozen) -> object:
    """Return the plan as plain data, less its list prices: a newer list changes nothing tested."""
    plan = without_list_prices(frozen.plan)
    settings = msgspec.to_builtins(plan, builtin_types=[Decimal])
    settings["cases"] = {case["id"]: case for case in settings["cases"]}
    return settings


def _changed(key: str, old: object, new: object) -> Iterator[tuple[str, str]]:
    """Yield the key of each value that differs, and how it does."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in dict.fromkeys([*old, *new]):
            inner = f"{key}.{name}".lstrip(".")
            if name not in old:
                yield inner, "added"
            elif name not in new:
                yield inner, "removed"
            else:
                yield from _changed(inner, old[name], new[name])
    elif _comparable(key, old) != _comparable(key, new):
        before = _shown(old)
        after = _shown(new)
        yield key, "changed" if before == after else f"{before} → {after}"


def _comparable(key: str, value: object) -> object:
    """Return a value so that the spellings of one base URL are equal."""
    if not (key.endswith(".base_url") and isinstance(value, str)):
        return value
    url = urlsplit(value)
    host = url.netloc.lower().removesuffix(_DEFAULT_PORTS.get(url.scheme, ""))
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    return url.scheme, host, path, url.query


def _shown(value: object) -> str:
    return one_line(msgspec.json.encode(value).decode(), 120)
