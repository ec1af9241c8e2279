"""Checks a ledger against the reader's git repository, and against its RFC 3161 timestamps."""

from datetime import UTC, datetime
from pathlib import Path

from governor.model.errors import EvidenceError
from governor.model.records import AnchorRecord, StartRecord
from governor.model.text import counted
from governor.seal.git import open_repository
from governor.seal.git_anchor import KeptHead, kept_heads
from governor.seal.git_remote import RunNote, known_runs
from governor.seal.timestamp import TOKEN_BYTES, Roots, read_roots
from governor.state.fold import History
from governor.state.run import Run
from governor.verifier.experiment import Experiment
from governor.verifier.result import StepResult
from governor.verifier.trust_basis import Seen
from governor.verifier.witnesses import first_records


class AnchorRepository:
    """The heads and the runs that the reader's clone of a witness holds."""

    def __init__(self, folder: Path) -> None:
        git = open_repository(folder)
        self._kept = kept_heads(git)
        self._runs = known_runs(git)

    def seen(self, experiment: Experiment, run: Run) -> Seen:
        """Return what the repository shows about this run."""
        others = _other_runs(experiment, self._runs, run.plan.name)
        return Seen(
            tuple(entry.seq for entry in self._kept_of(experiment)),
            frozenset(anchor.seq - 1 for anchor in _anchors(experiment, "git")),
            sum(note.state != "prepared" for note in others),
        )

    def check(self, experiment: Experiment, result: StepResult) -> int:
        """Add the findings to `result`, and return how many records the repository fixes."""
        kept = self._kept_of(experiment)
        is_registered = any(note.ledger in experiment.heads[:1] for note in self._runs)
        has_calls = any(run.last_launch for run in experiment.history.runs.values())
        if kept:
            _check_kept_heads(experiment.heads, kept, result)
            others = len({entry.ledger for entry in self._kept}) - 1
            if others:
                result.unchecked.append(
                    f"the repository also has heads of {counted(others, 'other ledger')}"
                )
        elif is_registered and not has_calls:
            result.shown.append("the witness knows of it, and of no call")
        else:
            result.fail("witness", "ledger: your repository holds no head of it")
        result.shown += _describe_other_runs(experiment, self._runs)
        return kept[-1].seq if kept else 0

    def _kept_of(self, experiment: Experiment) -> list[KeptHead]:
        return [entry for entry in self._kept if entry.ledger in experiment.heads[:1]]


class TimestampRoots:
    """The certificates under which the reader trusts timestamps."""

    def __init__(self, path: Path) -> None:
        self._roots = read_roots(path)

    def check(self, experiment: Experiment, result: StepResult) -> None:
        """Add the findings on each of the ledger's timestamps to `result`."""
        records = _anchors(experiment, "rfc3161")
        if not records:
            result.fail("witness", "ledger: it holds no timestamp")
        for record in records:
            _check_timestamp(experiment, record, self._roots, result)


def _check_kept_heads(heads: list[str], kept: list[KeptHead], result: StepResult) -> None:
    for entry in kept:
        if heads[entry.seq - 1 : entry.seq] != [entry.head]:
            result.fail(
                "witness",
                f"ledger: it does not extend the head {entry.head}, which commit "
                f"{entry.commit[:12]} holds as record {entry.seq}",
            )
    last = kept[-1]
    result.shown.append(
        f"{first_records(last.seq)} unchanged since commit {last.commit[:12]} of your repository "
        f"(its date, {_format_time(last.date)}, is the committer's own word)"
    )


def _other_runs(experiment: Experiment, known: list[RunNote], name: str) -> list[RunNote]:
    """Return the runs of that name which are not in this evidence."""

    def is_here(note: RunNote) -> bool:
        return note.ledger in experiment.heads[:1] and note.run_id in experiment.history.runs

    return [note for note in known if note.name == name and not is_here(note)]


def _describe_other_runs(experiment: Experiment, known: list[RunNote]) -> list[str]:
    if not known:
        return []
    lines = []
    for name in dict.fromkeys(run.plan.name for run in experiment.history.runs.values()):
        others = _other_runs(experiment, known, name)
        line = f'the witness knows {counted(len(others), "other run")} named "{name}"'
        if others:
            line += f", {sum(note.is_unreported for note in others)} of them never reported"
        lines.append(line)
    return lines


def _check_timestamp(
    experiment: Experiment, record: AnchorRecord, roots: Roots, result: StepResult
) -> None:
    try:
        token = experiment.store.read(record.token or "", TOKEN_BYTES)
        stamp = roots.verify(token, record.head)
    except (ValueError, EvidenceError) as error:
        result.fail("witness", f"{record.file}: its timestamp fails: {error}")
        return
    when = _format_time(stamp.time)
    result.shown.append(
        f"{first_records(record.seq - 1)} in existence by {when}, says {stamp.authority}"
    )
    late = _first_late_start(experiment.history, record.seq, stamp.time)
    if late is not None:
        result.fail(
            "witness",
            f"{late.file}: it follows the timestamp of {when} in {record.file}, "
            "so it was written after its approval expired",
        )


def _first_late_start(history: History, seq: int, stamped: datetime) -> StartRecord | None:
    """Return a `start` that follows a timestamp from after its approval expired.

    A record that builds on a timestamp is younger than it, whatever time it claims.
    """
    for run in history.runs.values():
        expires = run.plan.approval.expires
        if expires is None or stamped <= expires:
            continue
        for record in history.records[seq:]:
            if isinstance(record, StartRecord) and record.run == run.id:
                return record
    return None


def _anchors(experiment: Experiment, kind: str) -> list[AnchorRecord]:
    return [anchor for anchor in experiment.history.anchors if anchor.type == kind]


def _format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
