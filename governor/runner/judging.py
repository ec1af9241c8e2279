"""Seals packets, and puts questions to the judge."""

from collections.abc import Iterable

from msgspec.structs import replace

from governor.decision.blinding import packet_key
from governor.decision.controls import control_questions
from governor.decision.reviews import unasked_subjects
from governor.model import limits
from governor.model.calls import Call
from governor.model.codec import encode
from governor.model.errors import InputError
from governor.model.plan import JUDGE
from governor.model.records import ControlRecord, PacketRecord, StartRecord, VerdictRecord
from governor.model.text import one_line
from governor.packets.judge_questions import JudgeQuestion, prompt_for, questions_of, schema_for
from governor.packets.judge_replies import REPLY_BYTES, read_reply
from governor.packets.judge_sight import all_given, sight_of, workspace_of
from governor.packets.packet import build_packets
from governor.review import sheets
from governor.review.page import review_page
from governor.runner.coordinator import Coordinator
from governor.runner.endings import ending_of
from governor.runner.private_files import secret_of
from governor.runner.progress import Watcher
from governor.runner.rendering import seal_renditions
from governor.runner.writer import Writer
from governor.seal.tree import EMPTY
from governor.state.advance import judge_attempts
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round, seed_for
from governor.trial.jobs import CallJob, Checkout
from governor.trial.next_job import tools_of
from governor.verifier.experiment import Experiment, packet_of

TEMPLATES = ("verdict-template.json", "verdict-template.csv")


def folder_of(run: Run, number: int, reviewer: str) -> str:
    """Of the run's packet with that number, from 0."""
    later = f"/packet-{number + 1}" if number or is_judged_by_round(run.plan) else ""
    return f"runs/{run.id}/grader{later}" + (f"/{reviewer}" if len(run.plan.reviewers) > 1 else "")


def seal_packets(writer: Writer, run: Run) -> PacketRecord:
    """One for each reviewer, of the items that are due."""
    key = packet_key(secret_of(writer, run), len(run.packets))
    renditions = seal_renditions(writer, run) if run.format > 1 else None
    built = build_packets(writer.store, run, run.due, key, run.format, renditions)
    files, digests = dict[str, bytes](), {}
    with writer.store.batch() as batch:
        for reviewer, packet in built.by_reviewer.items():
            if len(data := encode(packet)) > limits.PACKET_BYTES:
                raise InputError(f"the packet is over the limit of {limits.PACKET_BYTES:,} bytes")
            digests[reviewer] = digest = batch.put(data)
            own = {"packet.json": data, "packet.md": sheets.markdown(packet, digest)}
            if reviewer != JUDGE:
                own[TEMPLATES[0]] = sheets.json_template(packet, digest)
                own[TEMPLATES[1]] = sheets.csv_template(packet, digest)
                own["review.html"] = review_page(packet, digest)
            folder = folder_of(run, len(run.packets), reviewer)
            files |= {f"{folder}/{name}": data for name, data in own.items()}
        leaks = batch.put(encode(built.leaks))
        batch.commit()
    record = PacketRecord(
        run=run.id,
        packets=digests,
        leaks=leaks,
        masked=built.total("masked"),
        flagged=built.total("flagged"),
        identical=built.identical,
        renditions=renditions,
    )
    return writer.append(record, files)


def unasked(experiment: Experiment, run: Run) -> list[tuple[JudgeQuestion, str]]:
    """Each question that the judge has still to answer, with its packet's digest."""
    questions = []
    for sealed, subjects in unasked_subjects(run, secret_of(experiment, run)):
        digest = sealed.record.packets[JUDGE]
        every = questions_of(packet_of(experiment, digest), sealed.singly, sight_of(run.plan.judge))
        questions += [(question, digest) for question in every if question.subject in subjects]
    return questions


def unasked_controls(experiment: Experiment, run: Run) -> list[tuple[JudgeQuestion, str]]:
    left = {control.subject for control in run.unasked_controls}
    return [(q, "") for q in control_questions(experiment.store, run) if q.subject in left]


def ask(
    coordinator: Coordinator,
    unit: str,
    questions: Iterable[tuple[JudgeQuestion, str]],
    jobs: int | None,
    done: int,
    progress: Watcher | None,
) -> None:
    tasks = list(enumerate(questions, len(coordinator.run.judging)))
    coordinator.drive(unit, tasks, lambda t: _ask(coordinator, t[0], *t[1]), jobs, done, progress)


def _ask(coordinator: Coordinator, position: int, question: JudgeQuestion, packet: str) -> None:
    run, subject = coordinator.run, question.subject
    given, tree = all_given(question.shown, question.sight), EMPTY
    if given:
        with coordinator.writer.store.batch() as batch:
            tree = workspace_of(batch, given)
            batch.commit()
    sent = given if question.sight == "pictures" else []

    def ending(start: StartRecord, call: Call) -> ControlRecord | VerdictRecord:
        """A judge that crashes or babbles says nothing about the arms, so it is asked again."""
        record = ending_of(run, start, call)
        assert isinstance(record, ControlRecord | VerdictRecord)
        record = replace(record, packet=packet) if isinstance(record, VerdictRecord) else record
        if call.outcome == "finished":
            reply = coordinator.writer.store.excerpt(call.answer, REPLY_BYTES)[0]
            try:
                said = read_reply(reply, question, run.format, call.pictures_refused)
                return replace(record, items=(said,))
            except (ValueError, RecursionError) as error:
                why = "it was cut off at the token limit" if call.reply == "cut-off" else str(error)
                call = replace(call, detail=one_line(f"its reply is unreadable: {why}", 300))
                record = replace(record, unreadable=one_line(why, 200))
        return replace(
            record, call=replace(call, outcome="infrastructure") if call.counts else call
        )

    while (attempts := run.judging.get(subject) or judge_attempts(run)).ending is None:
        last = attempts.attempts[-1].start.seq if attempts.attempts else 0
        job = CallJob(
            role=JUDGE,
            place=Checkout(f"{run.id}/{JUDGE}/{subject}", tree),
            prompt=prompt_for(question, run.format, run.unreadable.get(last, "")),
            seed=seed_for(run.plan, run.id, position, limits.STAGES + attempts.upcoming[1]),
            tools=tools_of(run.frozen, JUDGE),
            schema=schema_for(question) if run.format > 1 else None,
            has_material=any(each.adds for each in given),
            pictures={each.place: each.mime for each in sent if each.mime},
        )
        if not coordinator.attempt(attempts, subject, job, ending):
            return
