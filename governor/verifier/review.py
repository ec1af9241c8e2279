"""Builds each packet and each question to the judge again, and reads the judge's replies again."""

from collections.abc import Iterator

from msgspec.structs import replace

from governor.decision.blinding import key_of_packet, revealed
from governor.decision.controls import control_questions
from governor.model import limits
from governor.model.codec import encode
from governor.model.errors import EvidenceError
from governor.model.plan import JUDGE
from governor.model.records import ControlRecord, VerdictRecord
from governor.model.review import Packet
from governor.packets.judge_questions import (
    JudgeQuestion,
    in_any_unicode,
    prompt_for,
    questions_of,
)
from governor.packets.judge_replies import REPLY_BYTES, read_reply
from governor.packets.judge_sight import all_given, sight_of, workspace_of
from governor.packets.packet import build_packets
from governor.seal.digests import digest_of
from governor.seal.memory import Memory
from governor.state.packets import SealedPacket
from governor.state.run import Run
from governor.verifier.coverage import Coverage, Gap
from governor.verifier.experiment import Experiment, packet_of
from governor.verifier.markers import has_secrets, is_redaction_of


def check_review(experiment: Experiment, run: Run, coverage: Coverage) -> Iterator[EvidenceError]:
    questions = {q.subject: q for q in control_questions(experiment.store, run)}
    is_whole = True
    for sealed in run.packets:
        yield from _of_packet(experiment, run, sealed, coverage)
        if (digest := sealed.record.packets.get(JUDGE)) and run.plan.judge:
            if digest in experiment.store:
                every = questions_of(
                    packet_of(experiment, digest), sealed.singly, sight_of(run.plan.judge)
                )
                questions |= {question.subject: question for question in every}
            else:
                is_whole = False
    endings = {record.start: record for record in run.controls} | {
        r.start: r for r in run.verdicts if isinstance(r, VerdictRecord) and r.start
    }
    for subject, asks in run.judging.items():
        if subject not in questions:
            if is_whole:
                start = asks.attempts[0].start
                yield EvidenceError("mapping", f"{start.file}: no packet has this question")
            coverage.count("judge's call", Gap.WITHHELD)
            continue
        unreadable = ""
        for attempt in asks.attempts:
            if record := endings.get(attempt.start.seq):
                prompt = prompt_for(questions[subject], attempt.start.format, unreadable)
                yield from _of_call(experiment, run, record, questions[subject], prompt, coverage)
                unreadable = record.unreadable


def _of_packet(
    experiment: Experiment, run: Run, sealed: SealedPacket, coverage: Coverage
) -> Iterator[EvidenceError]:
    """Until the secret is revealed, all but the ids, the labels and the order can be compared."""
    record, key = sealed.record, key_of_packet(run, sealed, revealed(run))
    for path, digest in record.derived.items():
        if path.endswith("/packet.json") and digest not in record.packets.values():
            yield EvidenceError("mapping", f"{path}: not a packet that {record.file} names")
    try:
        built = build_packets(
            experiment.store, run, sealed.items, key or bytes(32), record.format, record.renditions
        )
        given = {name: packet_of(experiment, digest) for name, digest in record.packets.items()}
    except EvidenceError as problem:
        if problem.kind != "missing-object":  # Step 2 has said whether it may be absent.
            raise
        coverage.count("packet", Gap.WITHHELD)
        return
    coverage.count("packet")
    for reviewer, packet in given.items():
        own = built.by_reviewer[reviewer]
        if replace(packet, items=()) != replace(own, items=()):
            yield EvidenceError("mapping", f"{record.file}: its rubric or terms are not the plan's")
        elif packet != own if key else _unlabelled(packet) != _unlabelled(own):
            yield EvidenceError("mapping", f"{record.file}: it does not show this run's outputs")
    if record.identical != built.identical:
        yield EvidenceError("mapping", f"{record.file}: other outputs than it says are identical")
    leaks = digest_of(encode(built.leaks)), built.total("masked"), built.total("flagged")
    if (record.leaks, record.masked, record.flagged) != leaks:
        yield EvidenceError("mapping", f"{record.file}: its leak scan is not that of these outputs")


def _unlabelled(packet: Packet) -> list[tuple[bytes, list[bytes]]]:
    return sorted(
        (encode(replace(item, id="", outputs={})), sorted(map(encode, item.outputs.values())))
        for item in packet.items
    )


def _of_call(
    experiment: Experiment,
    run: Run,
    record: ControlRecord | VerdictRecord,
    question: JudgeQuestion,
    prompt: str,
    coverage: Coverage,
) -> Iterator[EvidenceError]:
    store, call = experiment.store, record.call
    if call is None or not call.counts:
        return
    if any(digest and digest not in store for digest in (call.prompt, call.answer)):
        coverage.count("judge's call", Gap.WITHHELD)
        return
    wanted = prompt.encode(errors="backslashreplace")
    is_sent, is_redacted = call.prompt == digest_of(wanted), False
    if call.prompt and not is_sent:
        sent = store.read(call.prompt, limits.PACKET_BYTES)
        sent, wanted = in_any_unicode(sent), in_any_unicode(wanted)
        if not (is_sent := sent == wanted) and "prompt" in call.redacted and has_secrets(run.plan):
            is_redacted = is_redaction_of(sent, wanted)
    if call.system or not (is_sent or is_redacted):
        yield EvidenceError("mapping", f"{record.file}: the judge was not asked its question")
    given = all_given(question.shown, question.sight)
    if given and call.before and call.before != workspace_of(Memory(store), given):
        yield EvidenceError("mapping", f"{record.file}: the judge was not given the packet's files")
    try:
        reply = store.excerpt(call.answer, REPLY_BYTES)[0]
        said = [read_reply(reply, question, record.format, call.pictures_refused)]
    except (ValueError, RecursionError):
        said = []
    coverage.count("judge's call", Gap.REDACTED if is_redacted else None)
    if said != list(record.items):
        yield EvidenceError("mapping", f"{record.file}: its verdict is not the judge's reply")
