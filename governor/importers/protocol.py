"""What every reader of results is given, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from governor.importers.source import ResultFiles
from governor.model.typed_words import nearest

COSTS = ("tokens", "usd", "seconds")
LETTERS = {"C": Decimal(1), "P": Decimal("0.5"), "I": Decimal(0), "N": Decimal(0)}
"""Inspect's marks: correct, partly correct, incorrect, and no answer."""


class Sample(NamedTuple):
    """One trial as another harness recorded it.

    `where` locates it in the source. Without a `repeat`, it is the next of its case and arm.
    """

    where: str
    case: str
    arm: str
    repeat: int | None
    score: Decimal | None = None
    tokens: Decimal | None = None
    usd: Decimal | None = None
    seconds: Decimal | None = None
    measures: Mapping[str, Decimal | None] = {}
    tags: Sequence[str] = ()


class Wanted(NamedTuple):
    """What to read: the `score` to choose among several, and the `measures` that a plan declares."""

    score: str | None = None
    measures: Collection[str] = ()


class ReadResults(NamedTuple):
    """A source's trials. `aliases` are the other names by which a user may know each arm."""

    samples: Sequence[Sample]
    warnings: Sequence[str] = ()
    aliases: Mapping[str, Collection[str]] = {}


class ResultFormat(NamedTuple):
    """One format of results.

    `description` tells a user what to import. `read` raises ValueError for bad input.
    """

    name: str
    description: str
    recognises: Callable[[ResultFiles], bool]
    read: Callable[[ResultFiles, Wanted], ReadResults]


def choose_score(
    names: Iterable[str], wanted: Wanted, default: str | None = None
) -> tuple[str, list[str]]:
    """Return the name of the score to read, with a warning if the user left the choice open."""
    known = list(dict.fromkeys(names))
    if wanted.score is not None:
        if wanted.score not in known:
            raise ValueError(f'it has no score "{wanted.score}"; {nearest(wanted.score, known)}')
        return wanted.score, []
    if not known:
        raise ValueError("no trial in it has a score")
    chosen = default if default in known else known[0]
    others = ", ".join(name for name in known if name != chosen)
    if not others:
        return chosen, []
    return chosen, [f'the score is "{chosen}"; name another with --score: {others}']


def total_of(parts: Iterable[Decimal | None]) -> Decimal | None:
    """Return the sum, or None if any part is unknown or there are no parts."""
    given = list(parts)
    known = [part for part in given if part is not None]
    if not known or len(known) < len(given):
        return None
    return sum(known, Decimal(0))
