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
from governor.model.packet import Packet
from governor.model.plan import ANYONE, JUDGE
from governor.model.records import CorrectionRecord, VerdictRecord
from governor.model.review import Verdict
from governor.model.text import counted, one_line
from governor.pipeline.blind import restore_templates
from governor.review.changes import VerdictChanges, changes_of, describe_changes
from governor.review.verdict_file import ParsedVerdict, read_verdict
from governor.runner.awaited import awaited
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.seal.digests import digest_of
from governor.seal.user_files import read_bytes
from governor.state.packets import Standing, standing_of
from governor.state.run import Run
from governor.verifier.experiment import Experiment
from governor.verifier.packets import packet_of


@dataclass(frozen=True)
class Sealed:
    """What `verdict` did.

    `records` counts the new verdicts and corrections, and `sealed` says what each file changed.
    `awaited` lists what the review still waits for. Once that is nothing, `next` is the command
    that decides.
    """

    run_id: str
    records: int
    awaited: tuple[str, ...]
    head: str
    sealed: tuple[str, ...] = ()
    next: str | None = None


class SealedVerdicts(NamedTuple):
    """How many records were sealed, and a line for each file on what it changed."""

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
    """Seal verdict files. One that changes an earlier verdict is a correction, and needs a reason."""
    files = [str(file) for file in verdicts]
    with writing(experiment, key) as writer:
        run = writer.run(run_id)
        decide = f"governor decide {writer.flags(run)}"
        if run.decision is not None:
            flags = [word for file in files for word in ("--verdict", file)]
            if reason:
                flags += ["--reason", reason]
            raise InputError(
                f"run {run.id} is decided, so a verdict cannot change it; "
                f"to seal it as post-hoc, run `{decide} {shlex.join(flags)}`"
            )
        taken = take_verdicts(writer, run, files, reason)
        with errors_mention_sealed(taken):
            waiting = tuple(awaited(writer, run))
        return Sealed(
            run_id=run.id,
            records=taken.records,
            awaited=waiting,
            head=writer.head,
            sealed=taken.lines,
            next=None if waiting else decide,
        )


@contextmanager
def errors_mention_sealed(taken: SealedVerdicts) -> Iterator[None]:
    """Make an error that follows the sealing of verdicts say first that they were sealed."""
    try:
        yield
    except (InputError, FaultError) as error:
        error.args = (". ".join([*taken.lines, str(error)]),)
        raise


def take_verdicts(
    writer: Writer, run: Run, files: Iterable[AnyPath], reason: str
) -> SealedVerdicts:
    """Seal what is new in these files. If any of them is wrong, nothing is sealed."""
    paths = [Path(file) for file in files]
    if not paths:
        return SealedVerdicts()
    intake = _Intake(writer, run, reason)
    lines = tuple(intake.read(path) for path in paths)
    if intake.records:
        writer.require_signer_of(run)
        with writer.store.batch() as batch:
            for data in intake.sources:
                batch.put(data)
            batch.commit()
    for record in intake.records:
        writer.append(record)
    taken = SealedVerdicts(len(intake.records), lines)
    with errors_mention_sealed(taken):
        restore_templates(writer, run)
    return taken


class _Intake:
    """Turns verdict files into records. Each file is compared with all that came before it."""

    def __init__(self, experiment: Experiment, run: Run, reason: str) -> None:
        if run.packet is None:
            raise InputError(
                f"run {run.id} has no packet for a verdict to answer; "
                f"run `governor blind {experiment.flags(run)}`"
            )
        self._run = run
        self._packets = {
            digest: packet_of(experiment, digest)
            for reviewer, digest in run.packet.packets.items()
            if reviewer != JUDGE
        }
        self._reason = one_line(reason)
        self._names_reviewers = bool(run.plan.review and run.plan.review.reviewers)
        # A name keeps the letter case that it was first sealed in.
        self._spellings = {record.reviewer.casefold(): record.reviewer for record in run.verdicts}
        self._standing: dict[str, Standing] = {
            name: standing_of(run, name) for name in self._spellings.values()
        }
        self.sources: list[bytes] = []
        self.records: list[VerdictRecord | CorrectionRecord] = []

    def read(self, path: Path) -> str:
        """Add the file's records, and return a line that says what it changes."""
        data = read_bytes(path, limits.TABLE_BYTES)
        parsed = read_verdict(data, path, self._packets)
        verdict = parsed.verdict
        packet = self._packets[verdict.packet]
        reviewer = self._reviewer(path, verdict, packet)
        standing = self._standing.setdefault(reviewer, {})
        changes = changes_of(verdict, standing, {item.id for item in packet.items})
        self._require_allowed(path, changes, reviewer)
        standing |= {judgement.item: judgement for judgement in verdict.items}
        standing |= dict.fromkeys(changes.withdrawn)
        self.sources.append(data)
        self.records += self._records(parsed, changes, reviewer, source=digest_of(data))
        phrases = list(describe_changes(changes, reviewer, has_reason=bool(self._reason)))
        if self._run.plan.review is None and is_checked(self._run):
            phrases.append("the plan has no [review], so no verdict can decide the run")
        if not self._names_reviewers:
            phrases += self._overlaps(changes, reviewer)
        return f"{path}: {'; '.join(phrases)}"

    def _reviewer(self, path: Path, verdict: Verdict, packet: Packet) -> str:
        name = verdict.reviewer.casefold()
        if not self._names_reviewers:
            return self._spellings.setdefault(name, verdict.reviewer)
        if name != packet.reviewer.casefold():
            raise InputError(
                f"{path}: it is by {verdict.reviewer}, but answers {packet.reviewer}'s packet"
            )
        return packet.reviewer

    def _require_allowed(self, path: Path, changes: VerdictChanges, reviewer: str) -> None:
        run = self._run
        if changes.withdrawn and run.format == 1:
            raise InputError(
                f"{path}: run {run.id} is in evidence format 1, where a verdict can be changed but "
                'not withdrawn; answer the item again, or take it out of "withdrawn"'
            )
        if changes.corrected and not self._reason and run.decision is None:
            raise InputError(
                f"{path}: it changes {counted(changes.corrected, 'verdict')} by {reviewer}; give "
                "--reason to seal it as a correction, or set reviewer if it is someone else's"
            )

    def _records(
        self, parsed: ParsedVerdict, changes: VerdictChanges, reviewer: str, source: str
    ) -> Iterator[VerdictRecord | CorrectionRecord]:
        if changes.new:
            yield VerdictRecord(
                run=self._run.id,
                packet=parsed.verdict.packet,
                reviewer=reviewer,
                reviewer_kind=parsed.verdict.reviewer_kind,
                items=changes.new,
                source=source,
                bound=parsed.bound,
            )
        if changes.corrected:
            yield CorrectionRecord(
                run=self._run.id,
                packet=parsed.verdict.packet,
                reviewer=reviewer,
                reviewer_kind=parsed.verdict.reviewer_kind,
                items=changes.changed,
                source=source,
                bound=parsed.bound,
                reason=self._reason or "given after the reveal",
                withdrawn=changes.withdrawn,
            )

    def _overlaps(self, changes: VerdictChanges, reviewer: str) -> Iterator[str]:
        """Say who else answered these items, and what `decide` makes of that."""
        for other, standing in self._standing.items():
            shared = sum(bool(standing.get(judgement.item)) for judgement in changes.new)
            if other == reviewer or not shared:
                continue
            name = f'a file without a name (sealed as "{ANYONE}")' if other == ANYONE else other
            yield f"{name} has answered {shared:,} of these items already"
            if self._run.decision is not None or self._run.plan.review is None:
                continue
            yield "the verdicts on an item are averaged"
            if is_checked(self._run):
                yield (
                    "the plan names no reviewers, so if that changes the decision, the run ends "
                    "unresolved"
                )
            if ANYONE in (reviewer, other) and self._run.format > 1:
                yield "if that is the same person, withdraw one of the two"
