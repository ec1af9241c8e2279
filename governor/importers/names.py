"""Names for the arms and cases of a harness that has only settings and inputs."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from governor.model.text import one_line
from governor.seal.digests import digest_of

K = TypeVar("K", bound=Hashable)

Setup = Mapping[str, str]
"""Each setting of a trial, the most telling first, with the words for its value."""

_LONGEST = 80


def as_label(name: str) -> str:
    """A trial's id has "/" between its parts, so no name may hold one."""
    return name.replace("/", "-")


def fingerprint(value: object) -> str:
    return digest_of(json.dumps(value, sort_keys=True, default=str).encode())[-12:]


def setting(name: str, value: object) -> str:
    """A short value is shown, and a long one only told apart."""
    is_plain = isinstance(value, str | Decimal)
    shown = str(value) if is_plain else json.dumps(value, sort_keys=True, default=str)
    return f"{name}={shown if len(shown) <= 40 else fingerprint(value)[:6]}"


def labels(names: Mapping[K, str]) -> dict[K, str]:
    """Fit for a trial's id, and different for different keys, so that no two are pooled."""
    fitted = {key: _fitted(name) for key, name in names.items()}
    uses = Counter(label.casefold() for label in fitted.values())
    return {
        key: label if uses[label.casefold()] == 1 else f"{label} {fingerprint(key)}"
        for key, label in fitted.items()
    }


def arms_of(setups: Sequence[Setup], suites: Sequence[str] = ()) -> list[str]:
    """Each setup's arm, named by as few settings as tell the setups apart.

    A setting that differs only between `suites` of cases belongs to the cases, and not to an arm.
    """
    groups: list[tuple[str, ...]] = [(suite,) for suite in suites or [""] * len(setups)]
    for name in dict.fromkeys(name for setup in setups for name in setup):
        finer = [(*group, own.get(name, "")) for group, own in zip(groups, setups, strict=True)]
        if len(set(finer)) > len(set(groups)):
            groups = finer
    named = labels({g[1:]: " ".join(filter(None, g[1:])) or "default" for g in groups})
    return [named[group[1:]] for group in groups]


def aliases_of(arms: Sequence[str], names: Sequence[Sequence[str]]) -> dict[str, set[str]]:
    aliases = defaultdict[str, set[str]](set)
    for arm, own in zip(arms, names, strict=True):
        aliases[arm].update(own)
    return aliases


def _fitted(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name[:1000])
    return one_line(as_label(printable), _LONGEST) or "unnamed"
