"""Checks that the judge was asked about the packet in the plan's words, and said what is sealed."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from governor.decision.questions import (
    JudgeQuestion,
    control_questions,
    fill_template,
    questions_of,
)
from governor.decision.replies import REPLY_BYTES, compare_verdict, unsealed_span
from governor.decision.spans import first_bytes
from governor.model import limits
from governor.model.calls import Call
from governor.model.codec import decode
from governor.model.errors import EvidenceError
from governor.model.packet import Item, Output
from governor.model.plan import JUDGE
from governor.model.records import ControlRecord, JudgeTemplate, VerdictRecord
from governor.seal.digests import digest_of
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, shown, walk
from governor.state.run import Run
from governor.verifier.coverage import Coverage, Gap
from governor.verifier.experiment import Experiment
from governor.verifier.markers import has_marker, has_secrets
from governor.verifier.packets import packet_of

_UNREADABLE_CHARS = 200


class _Material(msgspec.Struct, forbid_unknown_fields=True):
    """The line of a prompt that holds the task and the outputs."""

    task: str
    expected: str
    checklist: dict[str, str]
    outputs: dict[str, dict[str, object]]


def check_judge(experiment: Experiment, run: Run, coverage: Coverage) -> Iterator[EvidenceError]:
    """Yield what is wrong with the judge's calls."""
    questions, is_withheld = _questions(experiment, run)
    judged = [record for record in run.verdicts if isinstance(record, VerdictRecord)]
    records: list[ControlRecord | VerdictRecord] = [*run.controls, *judged]
    endings = {record.start: record for record in records}
    for subject, attempts in run.judging.items():
        if subject not in questions:
            if not is_withheld:
                start = attempts.attempts[0].start
                yield EvidenceError("mapping", f"{start.file}: no packet has this question")
            coverage.count("judge's call", Gap.WITHHELD)
            continue
        unreadable = ""
        for attempt in attempts.attempts:
            record = endings.get(attempt.start.seq)
            if record is None:
                continue
            try:
                _check_call(experiment.store, run, record, questions[subject], unreadable, coverage)
            except ValueError as error:
                yield EvidenceError("mapping", f"{record.file}: {error}")
            unreadable = record.unreadable


def _questions(experiment: Experiment, run: Run) -> tuple[dict[str, JudgeQuestion], bool]:
    """Return the questions by subject, and whether a withheld packet may hold more."""
    unrelated = run.judge_template.unrelated if run.judge_template else ""
    questions = list(control_questions(experiment.store, run, unrelated))
    is_withheld = False
    for sealed in run.packets if run.plan.judge else ():
        digest = sealed.record.packets[JUDGE]
        if digest in experiment.store:
            questions += questions_of(packet_of(experiment, digest), sealed.singly)
        else:
            is_withheld = True
    return {question.subject: question for question in questions}, is_withheld


def _check_call(
    objects: Objects,
    run: Run,
    record: ControlRecord | VerdictRecord,
    question: JudgeQuestion,
    unreadable: str,
    coverage: Coverage,
) -> None:
    call = record.call
    if call is None or not call.counts:
        return
    if any(digest and digest not in objects for digest in (call.prompt, call.answer, call.before)):
        coverage.count("judge's call", Gap.WITHHELD)
        return
    if call.system or not call.prompt:
        raise ValueError("the judge was not asked its question")
    template = run.judge_template
    prompt = objects.read(call.prompt, limits.PACKET_BYTES)
    is_unknown = template is None and isinstance(record, ControlRecord)
    if is_unknown or _is_asked(prompt.decode(errors="replace"), template, question, unreadable):
        coverage.count("judge's call")
    elif "prompt" in call.redacted and has_secrets(run.plan) and has_marker([prompt]):
        coverage.count("judge's call", Gap.REDACTED)
    else:
        raise ValueError("the judge was not asked its question")
    if template is None:
        coverage.count("prompt wording", Gap.EARLIER)
    _check_workspace(objects, call, question.shown)
    reply = first_bytes(objects, call.answer, REPLY_BYTES)
    span = record.reply_span or unsealed_span(reply)
    comparison = compare_verdict(reply, span, question, record.items[0]) if span else "not-plain"
    gaps = {"same": None, "not-plain": Gap.REPLY, "set-aside": Gap.UNSEEN}
    coverage.count("verdict", gaps[comparison])


def _is_asked(
    prompt: str, template: JudgeTemplate | None, question: JudgeQuestion, unreadable: str
) -> bool:
    """Return whether the prompt is the template around the question's material."""
    lines = set(prompt.split("\n"))
    candidates = (line for line in lines if line.startswith('{"task"'))
    materials = [line for line in candidates if _is_material(line, question.shown)]
    if template is None:
        return bool(materials)
    if len(unreadable) > _UNREADABLE_CHARS or "\n" in unreadable:
        return False
    for material in materials:
        filled = fill_template(
            template,
            question,
            material=material,
            unreadable=unreadable,
            is_chosen=lambda _, text: text in lines,
        )
        if filled == prompt:
            return True
    return False


def _is_material(line: str, item: Item) -> bool:
    try:
        material = decode(line.encode(), _Material)
        asked = Item(item.id, material.task, {}, material.checklist, material.expected)
        if asked != replace(item, outputs={}) or material.outputs.keys() != item.outputs.keys():
            return False
        return all(_is_output(material.outputs[at], item.outputs[at]) for at in item.outputs)
    except (ValueError, msgspec.ValidationError):
        return False


def _is_output(given: dict[str, object], output: Output) -> bool:
    """Return whether the judge got this output, and nothing of its files that the packet lacks."""
    told_of_files = given.pop("shown", [])
    told = msgspec.convert(given, Output)
    if replace(told, files=output.files, shown=output.shown) != output:
        return False
    files = output.shown or ()
    texts = {*output.files.items(), *((file.path, file.text or "") for file in files)}
    if not set(output.files.items()) <= set(told.files.items()) <= texts:
        return False
    described = [msgspec.to_builtins(file, builtin_types=[bytes]) for file in files]
    for entry in msgspec.convert(told_of_files, list[dict[str, object]]):
        entry.pop("given_as", None)
        if "path" not in entry or not any(_is_part(entry, file) for file in described):
            return False
    return True


def _is_part(part: object, whole: object) -> bool:
    """Return whether the two are the same JSON, but for keys that `part` leaves out."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and _is_part(part[key], whole[key]) for key in part)
    if isinstance(part, list) and isinstance(whole, list | tuple):
        return len(part) == len(whole) and all(map(_is_part, part, whole))
    return part == whole


def _check_workspace(objects: Objects, call: Call, item: Item) -> None:
    """Each file that the judge was given must be one of the output whose label it lies under."""
    entries = walk(objects, call.before) if call.before else ()
    given = {shown(path): entry.digest for path, entry in entries if entry.kind != FOLDER}
    if not given:
        return
    copies = {label: _copies_of(output) for label, output in item.outputs.items()}
    for path, digest in given.items():
        label = path.partition("/")[2].partition("/")[0]
        if digest not in copies.get(label, ()):
            raise ValueError("the judge was not given the packet's files")


def _copies_of(output: Output) -> set[str]:
    """Return the digest of every text, copy and picture of the output's files."""
    contents = []
    for file in output.shown or ():
        contents += [(file.text or "").encode(), file.data or b""]
        contents += [picture.data for view in file.views for picture in view.pictures]
    return set(map(digest_of, contents))
