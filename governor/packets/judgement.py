"""Reads one reviewer's verdict on one item, however it was spelled, and checks it against the item."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import TypeVar

from governor.model.codec import require_unique
from governor.model.numbers import number
from governor.model.packet import Item, Packet
from governor.model.review import Judgement
from governor.model.typed_words import nearest, plain_name, yes_or_no

T = TypeVar("T")

_TIES = ("TIE", "TIED", "DRAW", "EQUAL", "SAME", "=")
_NOTHING = ("NONE", "NULL", "UNKNOWN", "UNSURE", "N/A", "?", "-")
_UNSEEN = ("UNSEEN", "NOTSEEN", "CANNOTSEE", "CANNOTTELL", "UNKNOWN")


def by_name(given: object, known: Iterable[str], what: str) -> dict[str, object]:
    """Return an object's values under their known names, whatever the letter case. Blanks are dropped."""
    if _blank(given):
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"expected an object of {what}s")
    names = {plain_name(name): name for name in known}
    require_unique(what, map(plain_name, given))
    values = {}
    for key, value in given.items():
        if _blank(value):
            continue
        if plain_name(key) not in names:
            raise ValueError(f'unknown {what} "{key}"; {nearest(key, list(names.values()))}')
        values[names[plain_name(key)]] = value
    return values


def read_judgement(
    given: object, packet: Packet, item: Item, unseen: bool = False
) -> Judgement | None:
    """Return the judgement of one item, or None if it was left blank.

    Raise ValueError for one that is wrong or half done. With `unseen`, a checklist's answer
    may say that the work could not be seen.
    """
    fields = by_name(given, Judgement.__struct_fields__, "key")

    labels = list(item.outputs)

    def per_output(key: str, read: Callable[[object], T]) -> dict[str, T]:
        given = by_name(fields.get(key), labels, "output")
        values = {label: read(value) for label, value in given.items()}
        return {label: values[label] for label in labels if values.get(label)}

    def optional(key: str, read: Callable[[str], T]) -> T | None:
        return read(str(fields[key])) if key in fields else None

    judgement = Judgement(
        item=item.id,
        winner=optional("winner", lambda winner: _ranking(winner, labels)),
        scores=per_output("scores", lambda value: _scores(value, packet)),
        flags=per_output("flags", lambda value: _flags(value, packet)),
        checklist=per_output("checklist", lambda value: _answers(value, item, unseen=unseen)),
        baseline_guess=optional("baseline_guess", lambda guess: _guess(guess, labels)),
        material_improvement=optional("material_improvement", yes_or_no),
        supported_scope=optional("supported_scope", _text) or "",
        correctable_hypothesis=optional("correctable_hypothesis", _text) or "",
        notes=optional("notes", _text) or "",
    )
    if not (judgement.winner or judgement.scores or judgement.checklist):
        return None
    _require_complete(judgement, packet, item)
    return judgement


def _scores(given: object, packet: Packet) -> dict[str, Decimal | None]:
    scores = by_name(given, packet.dimensions, "dimension")
    return {name: _score(score, packet) for name, score in scores.items()}


def _answers(given: object, item: Item, *, unseen: bool) -> dict[str, bool | None]:
    if isinstance(given, list):
        given = {str(number): answer for number, answer in enumerate(given, 1)}
    answers: dict[str, bool | None] = {}
    for line, answer in by_name(given, item.checklist, "line").items():
        is_unseen = unseen and _word(str(answer)) in _UNSEEN
        answers[line] = None if is_unseen else yes_or_no(str(answer))
    return answers


def _flags(given: object, packet: Packet) -> tuple[str, ...]:
    names = given if isinstance(given, list) else re.split("[,;|]", str(given))
    no_flag = set(_NOTHING) - {flag.upper() for flag in packet.flags}
    named = [str(name) for name in names if not _blank(name) and _word(str(name)) not in no_flag]
    raised = by_name(dict.fromkeys(named, True), packet.flags, "flag")
    return tuple(flag for flag in packet.flags if flag in raised)


def _require_complete(judgement: Judgement, packet: Packet, item: Item) -> None:
    if packet.asks == "preference" and judgement.winner is None:
        raise ValueError("winner is missing")
    for label in item.outputs:
        for name in packet.dimensions if packet.asks == "rubric" else ():
            if name not in judgement.scores.get(label, {}):
                raise ValueError(f'output {label} has no score for "{name}"')
        for line in item.checklist if packet.asks == "checklist" else ():
            if line not in judgement.checklist.get(label, {}):
                raise ValueError(f"output {label} has no answer for checklist line {line}")
    if packet.screen and packet.asks == "preference":
        if judgement.material_improvement is None and ">" in (judgement.winner or ""):
            raise ValueError("material_improvement is missing: say true or false")
        if judgement.material_improvement and not judgement.supported_scope:
            raise ValueError("a material improvement needs supported_scope: say where it holds")


def _ranking(given: str, labels: list[str]) -> str:
    """Return a winner or a ranking in its sealed form, such as "B>A=C"."""
    text = _word(given)
    if text in _TIES:
        return "=".join(labels)
    if text in labels and len(labels) <= 2:
        return ">".join([text, *(label for label in labels if label != text)])
    tiers = [sorted(tier.split("=")) for tier in text.split(">")]
    if sorted(label for tier in tiers for label in tier) != labels:
        forms = " or ".join(labels)
        if len(labels) > 2:
            forms = f'a ranking such as "{">".join(labels)}"'
        raise ValueError(f'winner "{given}" must be {forms}, or "tie"')
    return ">".join(map("=".join, tiers))


def _word(given: str) -> str:
    return re.sub(r"\s+|OUTPUT", "", given.upper())


def _guess(given: str, labels: list[str]) -> str | None:
    label = _word(given)
    if label in _NOTHING:
        return None
    if label not in labels:
        raise ValueError(f'baseline_guess "{given}" must be one of {", ".join(labels)}, or blank')
    return label


def _score(given: object, packet: Packet) -> Decimal:
    score = number(str(given))
    low, high = packet.scale
    if not low <= score <= high:
        raise ValueError(f"the score {given} is off the scale of {low} to {high}")
    return score


def _text(text: str) -> str:
    """Return the text trimmed, and without the half characters that JSON can spell."""
    return text.strip().encode(errors="replace").decode()


def _blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
