"""How a judge's reply is read. `verify` reads each sealed reply again, so this never changes."""

from collections.abc import Iterator

from msgspec.structs import replace

from governor.decision.judgement import read_judgement
from governor.model.review import Judgement
from governor.model.text import one_line, plain_name
from governor.packets.judge_questions import JudgeQuestion
from governor.packets.judge_sight import may_not_see, with_unseen_missing
from governor.packets.loose_json import json_objects, mended_objects
from governor.packets.outputs import texts_of

REPLY_BYTES = 1 << 20
_REASON_CHARS = 500
_PER_OUTPUT = ("checklist", "reasons", "scores", "flags")
_MET = ("met", "pass", "passed", "result", "verdict", "answer", "value")
_WHY = ("reason", "evidence", "explanation", "why")


def read_reply(
    reply: str, question: JudgeQuestion, format: int, pictures_refused: bool = False
) -> Judgement:
    """The judgement under the packet's own labels. Raises ValueError for an unreadable reply."""
    try:
        found = _verdicts(reply, json_objects(reply), question, format)
    except ValueError:
        if format == 1 or not (found := _verdicts(reply, mended_objects(reply), question, format)):
            raise
    if not found and format > 1:
        found = _verdicts(reply, mended_objects(reply), question, format)
    if len(found) != 1:
        raise ValueError("it holds several verdicts" if found else "it holds no verdict")
    said = found[0]
    if format > 1:
        said = with_unseen_missing(said, question.shown, question.sight, not pictures_refused)
    return _relabelled(said, question.own)


def _verdicts(
    reply: str, objects: Iterator[tuple[str, object]], question: JudgeQuestion, format: int
) -> list[Judgement]:
    """A verdict that an output spelled out, and that the judge quotes, is not the judge's."""
    outputs, found = question.shown.outputs.values(), []
    planted = [text for o in outputs for text in (*texts_of(o), *o.files.values())]
    unseen = may_not_see(question.shown)
    for source, value in objects:
        whole = source == reply.strip().removeprefix("```json").strip("` \n")
        if isinstance(value, dict) and (whole or not any(source in text for text in planted)):
            fields = {k: v for k, v in value.items() if k.lower() in Judgement.__struct_fields__}
            reasons = _with_reasons_apart(fields, list(question.own)) if format > 1 else {}
            if judgement := read_judgement(fields, question.packet, question.shown, unseen):
                said = {
                    label: given
                    for label in question.own
                    if (given := _reasons(reasons.get(label), question))
                }
                if (judgement := replace(judgement, reasons=said)) not in found:
                    found.append(judgement)
    return found


def _with_reasons_apart(fields: dict[str, object], labels: list[str]) -> dict[str, object]:
    """Puts the usual variations into the form that was asked for, and returns the reasons.

    One output may come without its label, and a line as an object with its answer and its reason.
    """
    for key in [key for key in fields if key.lower() in _PER_OUTPUT]:
        value = fields.pop(key)
        named = isinstance(value, dict) and any(name.upper() in labels for name in value)
        fields[key.lower()] = {labels[0]: value} if len(labels) == 1 and not named else value
    reasons = {label.upper(): own for label, own in _entries(fields.pop("reasons", None)).items()}
    if isinstance(checklist := fields.get("checklist"), dict):
        for label, lines in checklist.items():
            if (entries := _entries(lines)) and all(isinstance(e, dict) for e in entries.values()):
                checklist[label] = {n: _first(line, _MET) for n, line in entries.items()}
                reasons[label.upper()] = {n: _first(line, _WHY) for n, line in entries.items()}
    return reasons


def _entries(value: object) -> dict[str, object]:
    if isinstance(value, list):
        return {str(number): entry for number, entry in enumerate(value, 1)}
    return value if isinstance(value, dict) else {}


def _first(line: object, names: tuple[str, ...]) -> object:
    return next((v for k, v in _entries(line).items() if plain_name(k) in names), None)


def _reasons(given: object, question: JudgeQuestion) -> dict[str, str]:
    """A reason is welcome but not needed: a paid verdict is not thrown away for want of one."""
    texts = ((n, _entries(given).get(n)) for n in question.shown.checklist)
    return {n: one_line(t, _REASON_CHARS) for n, t in texts if isinstance(t, str) and t.strip()}


def _relabelled(judgement: Judgement, own: dict[str, str]) -> Judgement:
    tiers = judgement.winner.split(">") if judgement.winner else []
    ranking = ">".join("=".join(sorted(own[label] for label in tier.split("="))) for tier in tiers)
    return replace(
        judgement,
        winner=ranking or None,
        baseline_guess=own.get(judgement.baseline_guess or ""),
        **{
            key: {own[label]: value for label, value in getattr(judgement, key).items()}
            for key in _PER_OUTPUT
        },
    )
