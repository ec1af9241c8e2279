"""Compares a sealed verdict with the span of the judge's reply that holds it."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NoReturn

from msgspec import UNSET

from governor.decision.questions import JudgeQuestion
from governor.model.codec import unique_keys
from governor.model.review import Judgement

REPLY_BYTES = 1 << 20
Comparison = Literal["same", "not-plain", "set-aside", "failed"]
"""`set-aside`: an answer was sealed as missing. `failed`: an "unseen" was sealed as false."""

_VERDICT_KEYS = {b"winner", b"checklist", b"scores"}
_WHITE_SPACE = b" \t\r\n"
_Answers = dict[tuple[str, ...], object]
"""Answers by their keys, such as ("checklist", "A", "1"), under the packet's labels."""


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


_STRICT = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_float=Decimal, parse_int=Decimal, parse_constant=_refuse
)


def compare_verdict(
    reply: bytes, span: tuple[int, int], question: JudgeQuestion, sealed: Judgement
) -> Comparison:
    """Return how far the reply bears the verdict out. Raise ValueError where it contradicts it."""
    start, end = span
    if not start < end <= len(reply) or not reply.startswith(b"{", start):
        raise ValueError("its span of the reply does not start at a JSON object")
    bounds = len(reply) - len(reply.lstrip(_WHITE_SPACE)), len(reply.rstrip(_WHITE_SPACE))
    whole = _strict_object(reply, bounds[0])
    if whole and whole[1] == bounds[1] and span != bounds:
        raise ValueError("its span is only a part of the JSON object that the judge gave")
    found = _strict_object(reply, start)
    if found is None:
        return "not-plain"
    fields, object_end = found
    if object_end != end or not _is_verdict(fields):
        raise ValueError("its span of the reply is not that of a verdict")
    return _compare(dict(_plain_answers(fields, question)), _sealed_answers(sealed), question)


def unsealed_span(reply: bytes) -> tuple[int, int] | None:
    """Return the verdict's span for a record that has none, where the reply leaves no doubt."""
    start = reply.find(b"{")
    found = _strict_object(reply, start) if start >= 0 else None
    if found is None:
        return None
    fields, end = found
    is_alone = b"{" not in reply[end:]
    return (start, end) if is_alone and _is_verdict(fields) else None


def _strict_object(reply: bytes, start: int) -> tuple[dict[str, object], int] | None:
    """Return the strict JSON object that starts at this byte, and where it ends."""
    text = reply[start:].decode(errors="surrogateescape")
    try:
        value, length = _STRICT.raw_decode(text)
        end = start + len(text[:length].encode())
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return (value, end) if isinstance(value, dict) else None


def _is_verdict(fields: dict[str, object]) -> bool:
    return any(key.encode(errors="replace").lower() in _VERDICT_KEYS for key in fields)


def _compare(said: _Answers, sealed: _Answers, question: JudgeQuestion) -> Comparison:
    comparison: Comparison = "same"
    for key, answer in said.items():
        if sealed.get(key) == answer:
            continue
        if sealed.get(key) is None and _may_be_set_aside(key, answer, question):
            comparison = "set-aside"
        elif sealed.get(key) is False and answer is None and _is_about_a_failure(key, question):
            comparison = "failed"
        else:
            raise ValueError(f"its verdict is not the judge's reply, on {' '.join(key)}")
    if any(answer is not None and key not in said for key, answer in sealed.items()):
        return "not-plain"
    return comparison


def _may_be_set_aside(key: tuple[str, ...], answer: object, question: JudgeQuestion) -> bool:
    """Return whether the answer may rest on something that the judge did not see.

    What the judge did not see may explain a ranking, a score or a "no", but never a "yes".
    """
    outputs = question.shown.outputs.values()
    may_be_unseen = any(output.shown is not UNSET or output.cut for output in outputs)
    is_no = key[0] == "checklist" and answer is False
    return may_be_unseen and (is_no or key[0] in ("winner", "scores"))


def _is_about_a_failure(key: tuple[str, ...], question: JudgeQuestion) -> bool:
    """Return whether this is a line about an output with a file that is broken or not written."""
    if key[0] != "checklist":
        return False
    seen = next(seen for seen, label in question.packet_labels.items() if label == key[1])
    return not all(file.is_sound for file in question.shown.outputs[seen].shown or ())


def _sealed_answers(judgement: Judgement) -> _Answers:
    answers: _Answers = {
        ("winner",): judgement.ranks or None,
        ("material_improvement",): judgement.material_improvement,
        ("baseline_guess",): judgement.baseline_guess,
    }
    for label, lines in judgement.checklist.items():
        answers |= {("checklist", label, line): met for line, met in lines.items()}
    for label, scores in judgement.scores.items():
        answers |= {("scores", label, name): score for name, score in scores.items()}
    for label, flags in judgement.flags.items():
        answers["flags", label] = set(flags) or None
    return answers


def _plain_answers(
    fields: dict[str, object], question: JudgeQuestion
) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield each answer that the reply gives in the very form that was asked for."""
    labels = question.packet_labels
    ranks = _plain_ranks(fields.get("winner"), list(labels))
    if ranks:
        yield ("winner",), {labels[seen]: place for seen, place in ranks.items()}
    if isinstance(fields.get("material_improvement"), bool):
        yield ("material_improvement",), fields["material_improvement"]
    guess = fields.get("baseline_guess")
    if isinstance(guess, str) and guess in (*labels, "unknown"):
        yield ("baseline_guess",), labels.get(guess)
    for seen, label in labels.items():
        for line in question.shown.checklist:
            met = _inside(fields, "checklist", seen, line)
            if isinstance(met, bool) or met == "unseen":
                yield ("checklist", label, line), None if met == "unseen" else met
        for name in question.packet.dimensions:
            score = _inside(fields, "scores", seen, name)
            if isinstance(score, Decimal):
                yield ("scores", label, name), score
        flags = _inside(fields, "flags", seen)
        if isinstance(flags, list) and all(flag in question.packet.flags for flag in flags):
            yield ("flags", label), set(flags) or None


def _plain_ranks(winner: object, labels: list[str]) -> dict[str, int] | None:
    """Return each label's place, where 0 is best, or None for a winner in no plain form."""
    if not isinstance(winner, str):
        return None
    if winner == "tie":
        return dict.fromkeys(labels, 0)
    if winner in labels and len(labels) <= 2:
        return {label: int(label != winner) for label in labels}
    tiers = [tier.split("=") for tier in winner.split(">")]
    if sorted(label for tier in tiers for label in tier) != sorted(labels):
        return None
    return {label: place for place, tier in enumerate(tiers) for label in tier}


def _inside(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
