"""`verdict`: seals what people said, without revealing anything."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from governor.decision.soundness import is_checked
from governor.model import limits
from governor.model.errors import FaultError, InputError
from governor.model.layout import AnyPath
from governor.model.plan import ANYONE, JUDGE
from governor.model.records import CorrectionRecord, Judged, VerdictRecord
from governor.model.review import Verdict
from governor.model.text import counted, one_line
from governor.packets.judge_questions import questions_of
from governor.pipeline.blind import restore_templates
from governor.review.changes import VerdictChanges, account_of, changes_of
from governor.review.verdict_file import read_verdict
from governor.runner.judging import folder_of
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.seal.digests import digest_of
from governor.seal.files import read_bytes
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.state.standing import Standing, answered_by, standing_of
from governor.verifier.experiment import Experiment, packet_of


@dataclass(frozen=True)
class Sealed:
    """`records` counts the verdicts and corrections that were new. `awaited` is what remains.

    `sealed` says, for each file, what it changed.
    """

    run_id: str
    records: int
    awaited: tuple[str, ...]
    head: str
    sealed: tuple[str, ...] = ()


class SealedVerdicts(NamedTuple):
    records: int = 0
    lines: tuple[str, ...] = ()


def seal_verdicts(
    experiment: AnyPath,
    verdicts: Iterable[AnyPath],
    *,
    run_id: str | None = None,
    reason: str = "",
    key: Key = None,
) -> Sealed:
    """A file that changes a reviewer's earlier verdict is a correction, and needs a `reason`."""
    with writing(experiment, key) as writer:
        run = writer.run(run_id)
        if run.decision is not None:
            raise InputError(f"run {run.id} is decided; `decide --verdict` takes it as post-hoc")
        taken = take_verdicts(writer, run, verdicts, reason)
        with telling(taken):
            waiting = tuple(awaited(writer, run))
        return Sealed(run.id, taken.records, waiting, writer.head, taken.lines)


@contextmanager
def telling(taken: SealedVerdicts) -> Iterator[None]:
    """A step that stops after it took verdicts says first what became of them."""
    try:
        yield
    except (InputError, FaultError) as error:
        error.args = (". ".join([*taken.lines, str(error)]),)
        raise


def take_verdicts(
    writer: Writer, run: Run, files: Iterable[AnyPath], reason: str
) -> SealedVerdicts:
    """Reads every file before it seals any. What was sealed before is passed over."""
    if not (paths := [Path(file) for file in files]):
        return SealedVerdicts()
    if run.packet is None:
        raise InputError(
            f"run {run.id} has no packet for a verdict to answer; see `governor blind`"
        )
    packets = {d: packet_of(writer, d) for name, d in run.packet.packets.items() if name != JUDGE}
    named = bool(run.plan.review and run.plan.review.reviewers)
    spelled = {verdict.reviewer.casefold(): verdict.reviewer for verdict in run.verdicts}
    standing: dict[str, Standing] = {name: standing_of(run, name) for name in spelled.values()}
    why = one_line(reason) or ("given after the reveal" if run.decision else "")
    records, sources, lines = list[VerdictRecord | CorrectionRecord](), [], []
    for path in paths:
        sources.append(data := read_bytes(path, limits.TABLE_BYTES))
        verdict, bound = read_verdict(data, path, packets)
        owner = packets[verdict.packet].reviewer
        if named and verdict.reviewer.casefold() != owner.casefold():
            raise InputError(f"{path}: it is by {verdict.reviewer}, but answers {owner}'s packet")
        who = owner if named else spelled.setdefault(verdict.reviewer.casefold(), verdict.reviewer)
        own = standing.setdefault(who, {})
        changes = changes_of(verdict, own, {item.id for item in packets[verdict.packet].items})
        _require_allowed(run, path, changes, who, why)
        own |= {given.item: given for given in verdict.items} | dict.fromkeys(changes.withdrawn)
        records += _records(run, verdict, changes, who, why, digest_of(data), bound)
        said = [*account_of(changes, who, bool(reason.strip()))]
        said += [] if named else _overlaps(run, changes, who, standing)
        lines.append(f"{path}: {'; '.join(said)}")
    if records:
        writer.require_signer_of(run)
        with writer.store.batch() as batch:
            for data in sources:
                batch.put(data)
            batch.commit()
    for sealed in records:
        writer.append(sealed)
    with telling(taken := SealedVerdicts(len(records), tuple(lines))):
        restore_templates(writer, run)
    return taken


def _require_allowed(run: Run, path: Path, changes: VerdictChanges, who: str, reason: str) -> None:
    if changes.withdrawn and run.format == 1:
        raise InputError(
            f"{path}: run {run.id} is in evidence format 1, where a verdict can be changed but not "
            'withdrawn; answer the item again, or take it out of "withdrawn"'
        )
    if changes.corrected and not reason:
        raise InputError(
            f"{path}: it changes {counted(changes.corrected, 'verdict')} by {who}; give --reason "
            "to seal it as a correction, or set reviewer if it is someone else's"
        )


def _overlaps(
    run: Run, changes: VerdictChanges, who: str, standing: dict[str, Standing]
) -> Iterator[str]:
    """Where anyone may answer, a second name on an item may be one person twice."""
    for other, theirs in standing.items():
        if other != who and (both := sum(bool(theirs.get(given.item)) for given in changes.new)):
            name = f'a file without a name (sealed as "{ANYONE}")' if other == ANYONE else other
            counts = "only an item's first verdict decides" if is_checked(run) else "both count"
            yield f"{name} has answered {both:,} of these items already, and {counts}"
            if ANYONE in (who, other) and run.format > 1:
                yield "if that is the same person, withdraw one of the two"


def _records(
    run: Run,
    verdict: Verdict,
    changes: VerdictChanges,
    who: str,
    reason: str,
    source: str,
    bound: bool,
) -> Iterator[VerdictRecord | CorrectionRecord]:
    record = VerdictRecord(
        run=run.id,
        packet=verdict.packet,
        reviewer=who,
        reviewer_kind=verdict.reviewer_kind,
        items=changes.new,
        source=source,
        bound=bound,
    )
    if changes.new:
        yield record
    if changes.corrected:
        shared = {name: getattr(record, name) for name in Judged.__struct_fields__}
        shared["items"] = changes.changed
        yield CorrectionRecord(**shared, reason=reason, withdrawn=changes.withdrawn)


def awaited(experiment: Experiment, run: Run) -> list[str]:
    """Each thing that the review still waits for, with what to do about it."""
    where = experiment.flags(run)
    if is_judged_by_round(run.plan):  # A round that was not judged to its end is not read.
        return []
    if run.packet is None:
        return [f"no packet has been made: run `governor blind {where}`"]
    lines = []
    for reviewer, digest in run.packet.packets.items():
        packet = packet_of(experiment, digest)
        if reviewer == JUDGE:
            questions = questions_of(packet, run.packets[-1].singly)
            if left := sum(not run.has_asked(question.subject) for question in questions):
                calls = counted(left, "call")
                lines.append(f"the judge has {calls} to make: run `governor judge {where}`")
            continue
        given = set[str]().union(*answered_by(run, digest).values())
        if left := sum(item.id not in given for item in packet.items):
            folder = shlex.quote(
                str(experiment.folder / folder_of(run, len(run.packets) - 1, reviewer))
            )
            lines.append(
                f"{reviewer} has {counted(left, 'item')} to judge: open it with `governor review "
                f"{folder}`, and pass the saved file to `governor decide {where} --verdict`"
            )
    return lines
