"""`show` and `checkout`: what happened in one trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from msgspec.structs import replace

from governor.decision.reviews import Reviews
from governor.model.calls import Call, CheckResult
from governor.model.errors import InputError, ReviewPendingError
from governor.model.layout import AnyPath
from governor.model.packet import Artifact
from governor.model.records import UnblindRecord
from governor.model.typed_words import nearest
from governor.packets.shared_diff import shared_diff
from governor.report.assertions import Finding, State, findings_of
from governor.report.excerpts import both_ends
from governor.runner.folders import is_occupied
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.seal.container import is_zip
from governor.seal.restore import filling
from governor.state.attempts import Trial
from governor.state.run import Run
from governor.trial.next_job import place_of
from governor.trial.workspaces import check_out
from governor.verifier.experiment import Experiment, read

CAPTURES = ("system", "prompt", "answer", "commands", "stdout", "stderr")
EXPORT_LOOK = "an export"
_SHOWN_BYTES = 20_000


@dataclass(frozen=True)
class ShownAttempt:
    """`texts` holds each capture, or its two ends. `call` is None for a call still in flight."""

    stage: str
    attempt: int
    worker: str | None
    call: Call | None
    texts: dict[str, str]


@dataclass(frozen=True)
class ShownCheck:
    name: str
    result: CheckResult
    output: str


@dataclass(frozen=True)
class ShownLine:
    """A line of the checklist. Until the run is decided it is "pending", and has no reasons."""

    text: str
    state: State | Literal["pending"]
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shown:
    trial: str
    ending: str | None
    attempts: tuple[ShownAttempt, ...]
    checks: tuple[ShownCheck, ...]
    artifacts: tuple[Artifact, ...]
    diff: str
    checklist: tuple[ShownLine, ...] = ()


def show(
    experiment: AnyPath,
    trial: str,
    *,
    run_id: str | None = None,
    unblind: bool = False,
    key: Key = None,
) -> Shown:
    """`trial` is CASE/ARM/ROUND. While review is pending this needs `unblind`, which is recorded."""
    opened, found = open_trial(experiment, trial, run_id, unblind, key)
    store = opened.store

    def text(digest: str | None) -> str:
        if digest is not None and digest not in store:
            return "[withheld or missing]"
        return both_ends(store, digest, _SHOWN_BYTES) if digest else ""

    attempts = tuple(
        ShownAttempt(
            found.stages[attempt.start.stage].name,
            attempt.start.attempt,
            attempt.start.worker,
            attempt.call,
            {name: text(d) for name in CAPTURES if (d := getattr(attempt.call, name, None))},
        )
        for attempt in found.attempts
    )
    results = zip(found.case.checks, found.scored.checks if found.scored else (), strict=False)
    checks = tuple(
        ShownCheck(check.label, result, text(result.output)) for check, result in results
    )
    kept = all(tree and tree in store for tree in (found.before, found.after))
    diff, artifacts, _ = shared_diff(
        store, found.before, found.after if kept else None, (), _SHOWN_BYTES
    )
    checklist = _checklist(opened.run(run_id), found)
    return Shown(found.id, found.ending, attempts, checks, artifacts, diff, checklist)


def _checklist(run: Run, trial: Trial) -> tuple[ShownLine, ...]:
    lines = [question.text for question in trial.case.questions.values()]
    if run.decision is None or not lines:
        return tuple(ShownLine(line, "pending") for line in lines)
    found = findings_of(trial, Reviews(run, run.revealed_secret, run.decision.seq))
    own = found[len(trial.case.checks) :] or [Finding(None)] * len(lines)
    return tuple(ShownLine(line, f.state, f.reasons) for line, f in zip(lines, own, strict=True))


def capture(
    experiment: AnyPath,
    trial: str,
    name: str,
    *,
    run_id: str | None = None,
    unblind: bool = False,
    key: Key = None,
) -> Iterator[bytes]:
    """The whole of one capture, such as "stdout", from the trial's last attempt that has it."""
    opened, found = open_trial(experiment, trial, run_id, unblind, key)
    digests = [d for attempt in found.attempts if (d := getattr(attempt.call, name, None))]
    if name not in CAPTURES or not digests:
        raise InputError(f"trial {found.id} has no {name}")
    return opened.store.chunks(digests[-1])


def checkout(
    experiment: AnyPath,
    trial: str,
    folder: AnyPath,
    *,
    run_id: str | None = None,
    before: bool = False,
    unblind: bool = False,
    key: Key = None,
) -> Path:
    """Writes the trial's final workspace, or with `before` its first, into a new or empty folder."""
    target = Path(folder)
    if is_occupied(target):
        raise InputError(f"{target} is not an empty folder")
    opened, found = open_trial(experiment, trial, run_id, unblind, key)
    sealed = [a.call for a in found.attempts if a.call and a.call.after]
    tree = found.before if before else found.after
    tree = tree or (None if not sealed else sealed[-1].before if before else sealed[-1].after)
    if tree is None or tree not in opened.store:
        raise InputError(
            f"trial {found.id} has no workspace here: none was sealed, or it is withheld"
        )
    place = replace(place_of(opened.run(run_id), found), tree=tree)
    if before or tree != found.after or (place.git and place.git not in opened.store):
        place = replace(place, git=None)
    with filling(target), TemporaryDirectory() as spare:
        check_out(opened.store, place, target, Path(spare))
    return target


def open_trial(
    experiment: AnyPath, name: str, run_id: str | None, unblind: bool, key: Key
) -> tuple[Experiment, Trial]:
    opened = read(experiment)
    run = opened.run(run_id)
    if run.imported:
        raise InputError(
            f"run {run.id} was imported, so it has scores and costs but no outputs or workspaces; "
            "`governor decide` shows the scores by case"
        )
    if (trial := run.trials.get(name) or run.trials.get(f"{name}/1")) is None:
        some = list(run.trials)[:2000]
        hint = nearest(name, some, "`governor status` lists them" if len(some) >= 20 else None)
        raise InputError(f'run {run.id} has no trial "{name}"; {hint}')
    if run.review_pending:
        require_unblind(run, unblind)
        if not (is_zip(opened.folder) and was_exported(run)):
            with writing(experiment, key) as writer:
                record_unblind(writer, writer.run(run.id), f"trial {trial.id}")
    return opened, trial


def was_exported(run: Run) -> bool:
    """One export shows every arm for good, so a later look at it is no news and needs no key."""
    return any(look.what == EXPORT_LOOK for look in run.unblindings)


def require_unblind(run: Run, unblind: bool) -> None:
    if run.review_pending and not unblind:
        raise ReviewPendingError(
            f"run {run.id} awaits review, and this would show which arm is which; "
            "--unblind allows it, and is recorded"
        )


def record_unblind(writer: Writer, run: Run, what: str) -> None:
    writer.require_signer_of(run)
    writer.append(UnblindRecord(run=run.id, what=what))
