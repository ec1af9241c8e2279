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
"""Each setting of a trial with its value in words. Those that make the best names come first."""

_LONGEST = 80


def as_label(name: str) -> str:
    """Return a name without "/", which separates the parts of a trial's id."""
    return name.replace("/", "-")


def fingerprint(value: object) -> str:
    """Return a short digest of JSON data."""
    return digest_of(json.dumps(value, sort_keys=True, default=str).encode())[-12:]


def setting(name: str, value: object) -> str:
    """Return `name=value`, with a digest in the place of a long value."""
    is_plain = isinstance(value, str | Decimal)
    shown = str(value) if is_plain else json.dumps(value, sort_keys=True, default=str)
    if len(shown) > 40:
        shown = fingerprint(value)[:6]
    return f"{name}={shown}"


def unique_labels(names: Mapping[K, str]) -> dict[K, str]:
    """Return a label for each key that suits a trial's id.

    Different keys get different labels, so that no two cases or arms are pooled.
    """
    labels = {key: _printable_label(name) for key, name in names.items()}
    uses = Counter(label.casefold() for label in labels.values())
    return {
        key: label if uses[label.casefold()] == 1 else f"{label} {fingerprint(key)}"
        for key, label in labels.items()
    }


def name_arms(setups: Sequence[Setup], suites: Sequence[str] = ()) -> list[str]:
    """Return each setup's arm, named by as few settings as tell the setups apart.

    A setting that differs only between `suites` of cases belongs to the cases, and not to an arm.
    """
    # A setup's group is its suite, followed by its value of each setting that was needed.
    groups: list[tuple[str, ...]] = [(suite,) for suite in suites or [""] * len(setups)]
    for name in dict.fromkeys(name for setup in setups for name in setup):
        finer = [(*group, setup.get(name, "")) for group, setup in zip(groups, setups, strict=True)]
        if len(set(finer)) > len(set(groups)):
            groups = finer
    arms = [group[1:] for group in groups]
    labels = unique_labels({arm: " ".join(filter(None, arm)) or "default" for arm in arms})
    return [labels[arm] for arm in arms]


def aliases_of(arms: Sequence[str], names: Sequence[Sequence[str]]) -> dict[str, set[str]]:
    """Return all the other names of each arm, given each trial's arm and its names."""
    aliases: dict[str, set[str]] = defaultdict(set)
    for arm, other_names in zip(arms, names, strict=True):
        aliases[arm].update(other_names)
    return aliases


def _printable_label(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name[:1000])
    return one_line(as_label(printable), _LONGEST) or "unnamed"
