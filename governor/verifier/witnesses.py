"""Checks a ledger against what the verifier holds: a head, a root certificate, a repository."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from governor.model.errors import EvidenceError, InputError
from governor.model.layout import AnyPath
from governor.model.records import AnchorRecord, StartRecord
from governor.model.text import counted
from governor.seal.files import read_bytes
from governor.seal.git_anchor import Kept, kept_heads
from governor.seal.git_witness import Note, known_runs
from governor.seal.timestamp import TOKEN_BYTES, Roots
from governor.state.fold import History
from governor.state.run import Run
from governor.verifier.experiment import Experiment
from governor.verifier.result import StepResult
from governor.verifier.trust_basis import Seen


@dataclass(frozen=True)
class Witnesses:
    head: str | None
    roots: Roots | None
    kept: list[Kept] | None
    runs: list[Note]

    def held_of(self, heads: list[str]) -> tuple[int, ...]:
        """The numbers of this ledger's records whose heads the repository has, in order."""
        return tuple(entry.seq for entry in self.kept or () if entry.ledger in heads[:1])

    def seen(self, experiment: Experiment, run: Run) -> Seen:
        anchors = (anchor for anchor in experiment.history.anchors if anchor.type == "git")
        others = _others(experiment, self.runs, run.plan.name)
        return Seen(
            self.held_of(experiment.heads),
            frozenset(anchor.seq - 1 for anchor in anchors),
            sum(note.state != "prepared" for note in others),
        )


def read_witnesses(head: str | None, root: AnyPath | None, repo: AnyPath | None) -> Witnesses:
    return Witnesses(
        None if head is None else _as_head(head),
        None if root is None else read_roots(Path(root)),
        None if repo is None else kept_heads(Path(repo)),
        [] if repo is None else known_runs(Path(repo)),
    )


def read_roots(path: Path) -> Roots:
    try:
        return Roots(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _as_head(given: str) -> str:
    digits = given.strip().lower().removeprefix("sha256:")
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise InputError(f'--expect-head takes "sha256:" and 64 hex digits, not "{given}"')
    return f"sha256:{digits}"


def check_witnesses(experiment: Experiment, given: Witnesses) -> StepResult:
    found, heads, anchors = StepResult(), experiment.heads, experiment.history.anchors
    held = 0  # How many records the verifier's own witnesses keep from being cut or rewritten.
    if given.head in heads:
        held = heads.index(given.head) + 1
        found.shown.append(f"{_first(held)} unchanged since your head was taken")
    elif given.head is not None:
        found.fail("head", f"ledger: it does not extend the head {given.head}")
    is_registered = any(note.ledger in heads[:1] for note in given.runs)
    has_results = any(run.last_launch for run in experiment.history.runs.values())
    if is_registered and not (has_results or given.held_of(heads)):
        found.shown += [
            "the witness knows of it, and of no call",
            *_namesakes(experiment, given.runs),
        ]
    elif given.kept is not None:
        held = max(held, _check_repository(heads, given.kept, found))
        found.shown += _namesakes(experiment, given.runs)
    elif any(run.plan.approval.witness for run in experiment.history.runs.values()):
        found.unchecked.append("the plan's witness would need --anchor-repo, with a clone of it")
    elif commits := sum(anchor.type == "git" for anchor in anchors):
        found.unchecked.append(f"{counted(commits, 'git anchor')} would need --anchor-repo")
    stamps = [anchor for anchor in anchors if anchor.type == "rfc3161"]
    if given.roots is not None:
        _check_stamps(experiment, stamps, given.roots, found)
    elif stamps:
        found.unchecked.append(f"{counted(len(stamps), 'timestamp')} would need --tsa-root")
    if not held:
        found.unchecked.append(
            "the key's holder could have cut or rewritten the ledger; use --expect-head"
        )
    elif later := sum(r.kind != "anchor" for r in experiment.history.records[held:]):
        found.unchecked.append(f"you hold no witness of the {counted(later, 'later record')}")
    return found


def _check_repository(heads: list[str], kept: list[Kept], found: StepResult) -> int:
    own = [entry for entry in kept if entry.ledger in heads[:1]]
    if not own:
        found.fail("witness", "ledger: your repository holds no head of it")
        return 0
    for entry in own:
        if heads[entry.seq - 1 : entry.seq] != [entry.head]:
            found.fail(
                "witness",
                f"ledger: it does not extend the head {entry.head}, which commit "
                f"{entry.commit[:12]} holds as record {entry.seq}",
            )
    last = own[-1]
    found.shown.append(
        f"{_first(last.seq)} unchanged since commit {last.commit[:12]} of your repository "
        f"(its date, {_when(last.date)}, is the committer's own word)"
    )
    if others := len({entry.ledger for entry in kept}) - 1:
        found.unchecked.append(
            f"the repository also has heads of {counted(others, 'other ledger')}"
        )
    return last.seq


def _others(experiment: Experiment, known: list[Note], name: str) -> list[Note]:
    """The runs of that name which are not in this evidence."""
    return [
        note
        for note in known
        if note.name == name
        and not (note.ledger in experiment.heads[:1] and note.run_id in experiment.history.runs)
    ]


def _namesakes(experiment: Experiment, known: list[Note]) -> list[str]:
    runs, texts = experiment.history.runs, []
    for name in dict.fromkeys(run.plan.name for run in runs.values() if known):
        others = _others(experiment, known, name)
        text = f'the witness knows {counted(len(others), "other run")} named "{name}"'
        unreported = sum(note.is_unreported for note in others)
        texts.append(f"{text}, {unreported} of them never reported" if others else text)
    return texts


def _check_stamps(
    experiment: Experiment, stamps: list[AnchorRecord], roots: Roots, found: StepResult
) -> None:
    if not stamps:
        found.fail("witness", "ledger: it holds no timestamp")
    for record in stamps:
        try:
            token = experiment.store.read(record.token or "", TOKEN_BYTES)
            stamp = roots.verified(token, record.head)
        except (ValueError, EvidenceError) as error:
            found.fail("witness", f"{record.file}: its timestamp fails: {error}")
            continue
        found.shown.append(
            f"{_first(record.seq - 1)} in existence by {_when(stamp.time)}, says {stamp.authority}"
        )
        if late := _launched_late(experiment.history, record.seq, stamp.time):
            found.fail(
                "witness",
                f"{late.file}: it follows the timestamp of {_when(stamp.time)} in {record.file}, "
                "so it was written after its approval expired",
            )


def _launched_late(history: History, seq: int, stamped: datetime) -> StartRecord | None:
    """A record that builds on a timestamp is younger than it, whatever time it claims."""
    for run in history.runs.values():
        if (expires := run.plan.approval.expires) is not None and stamped > expires:
            for record in history.records[seq:]:
                if isinstance(record, StartRecord) and record.run == run.id:
                    return record
    return None


def _first(count: int) -> str:
    return "record 1" if count == 1 else f"records 1 to {count}"


def _when(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
