"""Scores a trial: checks on its answer, and commands on a detached copy of its workspace."""

import os
import re
import shlex
import stat
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from governor.agents.protocol import NOTHING_USED, cut_short
from governor.agents.sandbox.box import Box
from governor.agents.sandbox.process import Exit
from governor.decision.text_checks import match
from governor.freeze.gitignore import Patterns
from governor.model import limits
from governor.model.calls import Call, CheckResult, Scored
from governor.model.cases import Check
from governor.model.errors import FaultError, InputError
from governor.packets.diffs import is_cache
from governor.seal.digests import digest_of_file
from governor.seal.store import Batch
from governor.seal.tree import FILE, FOLDER, Entry, changes, graft, overlay, shown, walk
from governor.trial.call import exact_seconds
from governor.trial.host import Host
from governor.trial.jobs import CheckerJob, Checkout, ScoreJob, Unscored
from governor.trial.measures import measured
from governor.trial.sealing import Sealer, workspace_path

_LISTED = 50
_NOT_RUN = (126, 127)
# How sh and bash report a file that is not there. Neither matches a name sought on the PATH.
_ABSENT_FILE = re.compile(
    r": (\S+/\S+): (?:not found|Permission denied)$|sh: (?:line \d+: )?(\S+): No such file"
)


def score(host: Host, batch: Batch, job: ScoreJob) -> Scored:
    results, measures = [], dict.fromkeys(job.measures, None) | dict[str, Decimal | None]()
    for check, hidden in zip(job.checks, job.hidden, strict=True):
        if check.run is None:
            results.append(match(check, _answer(host, batch, job.place, job.answer)))
        elif job.place.tree is None or job.before is None:
            results.append(CheckResult(None, "the workspace was not sealed"))
        else:
            with host.box(job.place.name, max_output=limits.TEXT_BYTES) as box:
                results.append(_run(host, batch, box, job, check, hidden))
                if results[-1].passed is not None:
                    own = {n: m for n, m in job.measures.items() if m.check == check.name}
                    measures |= {name: measured(measure, box) for name, measure in own.items()}
    return Scored(tuple(results), measures)


def run_checker(host: Host, batch: Batch, job: CheckerJob) -> Call:
    """A checker that finds fault has done its work: only one that cannot run has failed."""
    free = Call(
        "infrastructure", "the workspace was not sealed", usage=NOTHING_USED, usd=Decimal(0)
    )
    if (tree := job.place.tree) is None:
        return free
    with host.box(job.place.name, max_output=limits.TEXT_BYTES) as box:
        tree = overlay(batch, tree, job.hidden) if job.hidden else tree
        seconds = float(host.plan.budget.call_seconds)
        ended = _launch(
            host, batch, box, job.place, tree, job.answer, job.command, job.hidden, seconds
        )
        broke, sealer = _breakage(box, job.command, ended), Sealer(batch, host.agents.secrets())
        unable = bool(broke) and ended.cause in ("exit", "unlaunched")
        output = sealer.capture("answer", box.stdout, box.stderr)
        return Call(
            "interrupted"
            if ended.cause in ("stopped", "full")
            else "infrastructure"
            if broke
            else "finished",
            f"the checker {broke}" if broke else "",
            fatal=unable or box.filled,
            exit_status=ended.status,
            seconds=exact_seconds(ended.seconds),
            usage=free.usage,
            usd=free.usd,
            isolation=box.isolation,
            answer=None if unable else output,
            stderr=output if unable else None,
            unspent=unable,
            redacted=tuple(sealer.redacted),
        )


def _answer(host: Host, batch: Batch, place: Checkout, answer: str | None) -> Iterable[bytes]:
    chunks = batch.chunks(answer) if answer else ()
    return host.unredacted(chunks) if "answer" in place.redacted else chunks


def _run(
    host: Host, batch: Batch, box: Box, job: ScoreJob, check: Check, hidden: str | None
) -> CheckResult:
    assert job.place.tree and job.before and check.run
    reverts, tampered = _protected(batch, check.protect, job.before, job.place.tree)
    tree = graft(batch, job.place.tree, reverts) if reverts else job.place.tree
    tree = overlay(batch, tree, hidden) if hidden else tree
    try:
        ended = _launch(
            host, batch, box, job.place, tree, job.answer, check.run, hidden, float(check.seconds)
        )
    except InputError as error:
        return CheckResult(None, str(error).replace(str(box.root), "…"))
    if ended.cause == "stopped":
        raise Unscored
    if ended.cause == "full":
        raise FaultError("the temporary disk is full, so a check could not run")
    broke = _breakage(box, check.run, ended)
    launched = box.launched
    ours = {path for path, _, _ in changes(batch, job.place.tree, tree)}
    altered = [
        path
        for path, entry in walk(batch, tree)
        if entry.kind == FILE and path not in ours and not is_cache(path)
        if workspace_path(path) not in job.place.redacted
        and _differs(box.work, path, entry, launched)
    ]
    return CheckResult(
        None if broke else (ended.status == 0) != check.negate,
        broke or f"exit status {ended.status}",
        Sealer(batch, host.agents.secrets()).capture("output", box.stdout, box.stderr),
        tuple(map(shown, tampered[:_LISTED])),
        tuple(map(shown, altered[:_LISTED])),
    )


def _launch(
    host: Host,
    batch: Batch,
    box: Box,
    place: Checkout,
    tree: str,
    answer: str | None,
    command: str,
    hidden: str | None,
    seconds: float,
) -> Exit:
    host.workspaces.install(batch, box, place, tree)
    with (answer_file := box.tools / "answer").open("wb") as file:
        file.writelines(_answer(host, batch, place, answer))
    env = host.plain_env() | {"GOVERNOR_ANSWER": box.seen(answer_file)}
    files = walk(batch, hidden) if hidden else ()
    scripts = [box.work / os.fsdecode(p) for p, e in files if e.kind == FILE and e.mode & 0o100]
    return box.shell(command, seconds=seconds, env=env, network=False, scripts=scripts)


def _breakage(box: Box, command: str, ended: Exit) -> str | None:
    """Why the command's status says nothing about the agent's work, if that is so.

    A program that cannot be found is the check's fault, unless the agent was to supply it.
    """
    if cut := cut_short(ended):
        return cut[1].replace(str(box.root), "…")
    if ended.status not in _NOT_RUN:
        return None
    first = next(iter(shlex.shlex(command, posix=True, punctuation_chars=True)), "")
    named = [first] if "/" in first else []
    if said := _ABSENT_FILE.search(box.last_words()):
        named.append(said[1] or said[2])
    if any(not os.path.isabs(path) and not os.access(box.work / path, os.X_OK) for path in named):
        return None
    return f"could not run a program (exit status {ended.status})"


def _protected(
    batch: Batch, protect: tuple[str, ...], before: str, after: str
) -> tuple[dict[bytes, Entry | None], list[bytes]]:
    """The edits that put protected paths back as they were, and the files that had changed."""
    reverts: dict[bytes, Entry | None] = {}
    tampered = []
    covers = Protection(protect)
    for path, was, now in changes(batch, before, after) if protect else ():
        kinds = {entry.kind for entry in (was, now) if entry}
        inside = any(path[:at] in reverts for at, byte in enumerate(path) if byte == ord("/"))
        if inside or covers(path, FOLDER in kinds):
            if not inside:
                reverts[path] = was
            if kinds != {FOLDER} and not is_cache(path):
                tampered.append(path)
    return reverts, tampered


class Protection:
    """`protect` takes plain paths, and patterns as in .gitignore."""

    def __init__(self, protect: tuple[str, ...]) -> None:
        self._paths = [os.fsencode(os.path.normpath(path)) + b"/" for path in protect]
        self._patterns = Patterns(path.removeprefix("./") for path in protect)

    def __call__(self, path: bytes, is_folder: bool) -> bool:
        plain = (path + b"/").startswith(tuple(self._paths))
        return plain or bool(self._patterns.matches(path, is_folder))


def _differs(work: Path, path: bytes, entry: Entry, launched: int) -> bool:
    """Only a file whose inode changed since the launch is read again."""
    try:
        status = os.lstat(file := os.fsencode(work) + b"/" + path)
        same = stat.S_ISREG(status.st_mode) and status.st_size == entry.size
        return not same or (status.st_ctime_ns >= launched and digest_of_file(file) != entry.digest)
    except OSError as error:
        return not isinstance(error, PermissionError)
