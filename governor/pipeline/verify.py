"""`verify`: checks an experiment with no key, network, git or write access.

The steps, as docs/evidence.md numbers them:

1. Ledger: each manifest is signed, follows the one before, and comes in a legal order.
2. Objects: each pack is whole, and holds every object named and not withheld.
3. Files: each derived file and key file has the bytes that were sealed.
4. Recomputation: the sealed rows give each sealed decision.
5. Identity: with `trust`, the verifier trusts every signer.
6. Witnesses: the ledger extends what the verifier holds.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from governor.formats.signers import Trusted, read_signers
from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.model.records import ApprovalRecord
from governor.model.text import counted, one_line
from governor.pipeline.experiment import AnyPath, Experiment, locate
from governor.pipeline.objects import check_objects, excuse
from governor.pipeline.recomputation import check_decisions
from governor.pipeline.writer import key_file
from governor.seal.digests import digest_of
from governor.seal.files import inside, partial, read_regular
from governor.seal.keys import PublicKey
from governor.state.references import quoted_by
from governor.state.run import Run

_MOST_PROBLEMS = 200


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str


@dataclass(frozen=True)
class Account:
    state: str
    planned: int
    sealed: int
    attempts: int


@dataclass(frozen=True)
class Line:
    status: Literal["ok", "failed", "not checked"]
    text: str


@dataclass(frozen=True)
class Verification:
    """`lines` says separately what is known of each claim, and what was not checked."""

    ok: bool
    head: str | None
    problems: tuple[Problem, ...]
    runs: dict[str, Account]
    lines: dict[str, Line]
    withheld: tuple[str, ...]
    notes: tuple[str, ...]


def verify(
    experiment: AnyPath = ".", *, trust: AnyPath | None = None, expect_head: str | None = None
) -> Verification:
    """Damaged evidence gives problems. Only a fault in the verifier's own arguments raises."""
    trusted = None if trust is None else read_signers(Path(trust))
    expected = None if expect_head is None else _as_head(expect_head)
    try:
        opened = Experiment(locate(experiment))
        holdings = check_objects(opened)
    except EvidenceError as problem:
        lines = {"integrity": Line("failed", "the folder cannot be read")}
        return Verification(False, None, listed([problem]), {}, lines, (), ())
    history, runs = opened.history, opened.history.runs
    if not len(opened.ledger):
        opened.problems.append(EvidenceError("chain", "ledger: it holds no record"))
    folded = not opened.problems
    of = {
        kind: [p for p in opened.problems if p.kind == kind]
        for kind in ("illegal-order", "approval")
    }
    integrity = [p for p in opened.problems if p.kind not in of] + holdings.problems
    integrity += _check_files(opened)
    decisions = check_decisions(opened)
    identity = [] if trusted is None else list(_check_signers(opened, trusted))
    witnesses = []
    if expected is not None and expected not in opened.heads:
        witnesses.append(EvidenceError("head", f"ledger: it does not extend the head {expected}"))

    def line(problems: list[EvidenceError], checked: bool, text: str, unchecked: str) -> Line:
        if problems:
            return Line("failed", counted(len(problems), "problem"))
        if not folded:
            return Line("not checked", "the ledger is damaged")
        return Line("ok", text) if checked else Line("not checked", unchecked)

    decided = sum(len(run.posthocs) + 1 for run in runs.values() if run.decision)
    keys = ", ".join(PublicKey.parse(s).fingerprint for s in history.signers) if folded else ""
    lines = {
        "integrity": line(
            integrity,
            True,
            f"{counted(len(history.records), 'record')} and all that they name are as signed",
            "",
        ),
        "completeness": line(
            of["illegal-order"], True, "; ".join(map(_progress, runs.values())), ""
        ),
        "recomputation": line(
            decisions,
            decided > 0,
            f"the sealed rows give {counted(decided, 'decision')} again",
            "no decision yet",
        ),
        "identity": line(
            identity,
            trusted is not None,
            "signed by "
            + ", ".join(dict.fromkeys(t.name for t in trusted or () if t.key in history.signers)),
            f"signed by {keys}, but anyone can sign it all again; use --trust",
        ),
        "approval": line(of["approval"], True, "; ".join(map(_approval, runs.values())), ""),
        "witnesses": line(
            witnesses,
            expected is not None,
            f"the ledger extends the head {expected}",
            "the key's holder could have cut or rewritten the ledger; use --expect-head",
        ),
    }
    problems = [
        *integrity,
        *of["illegal-order"],
        *of["approval"],
        *decisions,
        *identity,
        *witnesses,
    ]
    return Verification(
        ok=not problems,
        head=opened.heads[-1] if opened.heads else None,
        problems=listed(problems),
        runs={r.id: Account(r.state, r.planned, r.sealed, len(r.attempts)) for r in runs.values()},
        lines=lines,
        withheld=tuple(sorted(holdings.withheld)),
        notes=tuple(f"ledger/{name} was never committed" for name in opened.ledger.leftovers),
    )


def _as_head(given: str) -> str:
    digits = given.strip().lower().removeprefix("sha256:")
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise InputError(f'--expect-head takes "sha256:" and 64 hex digits, not "{given}"')
    return f"sha256:{digits}"


def _check_files(experiment: Experiment) -> Iterator[EvidenceError]:
    history, folder = experiment.history, experiment.folder
    for path, record in history.derived.items():
        try:
            place = inside(folder, path)
            if not place.exists() and record is history.records[-1] and partial(place).exists():
                place = partial(place)  # A crash came between the record and the file's name.
            if not place.exists() and excuse(history, record, quoted_by(path)):
                continue
            if digest_of(read_regular(place, limits.PACKET_BYTES)) != record.derived[path]:
                yield EvidenceError("derived-file", f"{path}: not as {record.file} sealed it")
        except OSError as error:
            yield EvidenceError("derived-file", f"{path}: {error.strerror}")
    for run in history.runs.values() if not experiment.problems else ():
        for name in (
            "decision/decision.json",
            "decision/decision.md",
            "decision/report.html",
            "grader/packet.json",
        ):
            if (path := f"runs/{run.id}/{name}") not in history.derived and os.path.lexists(
                folder / path
            ):
                yield EvidenceError("derived-file", f"{path}: no record sealed it")
    for index, signer in enumerate(history.signers if not experiment.problems else ()):
        path = key_file(signer, first=not index)
        try:
            if read_regular(inside(folder, path), 4096) != PublicKey.parse(signer).pem:
                yield EvidenceError("key-file", f"{path}: not the key that signed the ledger")
        except OSError as error:
            yield EvidenceError("key-file", f"{path}: {error.strerror}")


def _check_signers(experiment: Experiment, trusted: list[Trusted]) -> Iterator[EvidenceError]:
    named = set()
    for record in experiment.history.records:
        for key in {
            record.signer,
            record.approver if isinstance(record, ApprovalRecord) else record.signer,
        }:
            if key not in named and not any(entry.covers(key, record.time) for entry in trusted):
                named.add(key)
                yield EvidenceError(
                    "untrusted-signer", f"{record.file}: signed by {key}, whom you do not trust"
                )


def _progress(run: Run) -> str:
    why = f" ({run.close.reason})" if run.close else " (imported)" * run.imported
    return f"{run.id} is {run.state}{why}, {run.sealed} of {counted(run.planned, 'trial')} sealed"


def _approval(run: Run) -> str:
    first = min((attempt.start.seq for attempt in run.attempts), default=None)
    timely = {a.approver for a in run.approvals if first is None or a.seq < first}
    if others := timely - {run.record.signer}:
        return f"{run.id}: independent, by " + ", ".join(
            sorted(PublicKey.parse(k).fingerprint for k in others)
        )
    return f"{run.id}: self-approved" if timely else f"{run.id}: none"


def listed(problems: list[EvidenceError]) -> tuple[Problem, ...]:
    distinct = list(dict.fromkeys(Problem(p.kind, one_line(p.message)) for p in problems))
    if len(distinct) > _MOST_PROBLEMS:
        distinct[_MOST_PROBLEMS:] = [
            Problem("limit", f"and {len(distinct) - _MOST_PROBLEMS:,} more")
        ]
    return tuple(distinct)
