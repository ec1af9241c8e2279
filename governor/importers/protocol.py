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
    """One trial. `where` finds it in the source. Without a `repeat`, it is its arm's next."""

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
    """`score` names one of several scores. `measures` are those that a plan declares."""

    score: str | None = None
    measures: Collection[str] = ()


class ReadResults(NamedTuple):
    """`aliases` are other names by which a user may know each arm."""

    samples: Sequence[Sample]
    warnings: Sequence[str] = ()
    aliases: Mapping[str, Collection[str]] = {}


class ResultFormat(NamedTuple):
    """`shape` says what to import, for a message. `read` raises ValueError."""

    name: str
    shape: str
    knows: Callable[[ResultFiles], bool]
    read: Callable[[ResultFiles, Wanted], ReadResults]


def choose_score(
    names: Iterable[str], wanted: Wanted, usual: str | None = None
) -> tuple[str, list[str]]:
    """The score to read, with a warning where it is only the first of several."""
    known = list(dict.fromkeys(names))
    if wanted.score is not None:
        if wanted.score not in known:
            raise ValueError(f'it has no score "{wanted.score}"; {nearest(wanted.score, known)}')
        return wanted.score, []
    if not known:
        raise ValueError("no trial in it has a score")
    chosen = usual if usual in known else known[0]
    others = ", ".join(name for name in known if name != chosen)
    said = f'the score is "{chosen}"; name another with --score: {others}'
    return chosen, [said] if others else []


def total_of(parts: Iterable[Decimal | None]) -> Decimal | None:
    """Unknown if any part is, or if there is none."""
    given = list(parts)
    known = [part for part in given if part is not None]
    return sum(known, Decimal(0)) if known and len(known) == len(given) else None
