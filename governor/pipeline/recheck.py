"""`recheck`: runs the `run` checks again on the sealed workspaces. It writes nothing."""

import dataclasses
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from governor.agents.sandbox.bubblewrap import obstacle
from governor.model.calls import Scored
from governor.model.errors import FaultError, InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.runner.approver_key import own_key
from governor.runner.progress import Progress, Watcher
from governor.seal.scratch_store import scratch_store
from governor.state.attempts import Trial
from governor.state.run import Run
from governor.trial.jobs import Unscored
from governor.trial.next_job import score_job
from governor.trial.recheck import Outcome, RecheckResult, SealedCheck, check_again, checking_host
from governor.verifier.experiment import Experiment, locate, read, require_sound
from governor.verifier.index import is_set, read_index, read_member
from governor.verifier.objects import check_objects

_Runs = dict[str, tuple[Experiment, Run]]


@dataclass(frozen=True)
class Rechecked:
    """`ok`: no result differs. Of the `sealed` results, `same` came out the same here.

    Those in `not_run` could not be run here as they were then, and so show nothing either way.
    """

    ok: bool
    sealed: int
    same: int
    differs: tuple[RecheckResult, ...]
    not_run: tuple[RecheckResult, ...]
    notes: tuple[str, ...]
    head: str


def recheck(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    sample: int | None = None,
    jobs: int = 1,
    isolation: bool = True,
    progress: Watcher | None = None,
) -> Rechecked:
    """Covers every run unless one is named. `sample` picks that many trials, anew each time.

    In a set, a run is named `SKILL/RUN`.
    """
    if jobs < 1 or (sample is not None and sample < 1):
        raise InputError("jobs and sample must be at least 1")
    runs, head = _runs(experiment, run_id)
    trials = [
        [dataclasses.replace(check, run_id=name) for check in own]
        for name, (_, run) in runs.items()
        for trial in run.trials.values()
        if (own := list(_checks(run, trial)))
    ]
    picked = range(len(trials))
    drawn = random.SystemRandom().sample(picked, min(sample or len(trials), len(trials)))
    checks = [check for at in sorted(drawn) for check in trials[at]]
    if checks and isolation and (why := obstacle()):
        raise InputError(
            f"the checks are the plan's own commands, so they need isolation, but {why}. "
            "If you trust them with your files and network, add --no-isolation"
        )
    found: dict[Outcome, list[RecheckResult]] = {"same": [], "differs": [], "not-run": []}
    began = time.monotonic()
    outcomes = _outcomes(locate(experiment), runs, checks, jobs, isolation)
    for done, (outcome, compared) in enumerate(outcomes, 1):
        found[outcome].append(compared)
        if progress is not None:
            left = (time.monotonic() - began) / done * (len(checks) - done)
            progress(Progress("checks", done, len(checks), 0, left))
    differing = {compared.run_id for compared in found["differs"]}
    return Rechecked(
        ok=not differing,
        sealed=sum(map(len, trials)),
        same=len(found["same"]),
        differs=tuple(found["differs"]),
        not_run=tuple(found["not-run"]),
        notes=tuple(
            note
            for name, (_, run) in runs.items()
            if name in differing
            for note in _notes(name, run, isolation)
        ),
        head=head,
    )


def _runs(path: AnyPath, run_id: str | None) -> tuple[_Runs, str]:
    """Those to cover, by name, and the evidence's head."""
    if is_set(path):
        index = read_index(path)
        members = {name: read_member(index, name, heads) for name, heads in index.named().items()}
        head = index.heads[-1] if index.heads else ""
        runs = {
            f"{name}/{run.id}": (own, run)
            for name, own in members.items()
            for run in own.history.runs.values()
            if run_id in (None, f"{name}/{run.id}")
        }
        if run_id and not runs:
            raise InputError(f'this set has no run "{run_id}"; name one as SKILL/RUN')
    else:
        opened = read(path)
        each = list(opened.history.runs.values())
        chosen = [opened.run(run_id)] if run_id or not each else each
        runs, head = {run.id: (opened, run) for run in chosen}, opened.head
    for own in {own.folder: own for own, _ in runs.values()}.values():
        require_sound(check_objects(own).problems)
    return runs, head


def _checks(run: Run, trial: Trial) -> Iterator[SealedCheck]:
    """The plan's own, and those of each mended plan that scored the trial again."""
    if trial.scored is not None:
        yield from _of_score(run, trial, run.frozen, trial.scored, "")
    for record in (record for part in run.parts for record in part.posthocs):
        if record.rescore and (scored := record.rescore.scores.get(trial.id)):
            suffix = f" (post-hoc, record {record.seq})"
            yield from _of_score(run, trial, record.rescore.frozen, scored, suffix)


def _of_score(
    run: Run, trial: Trial, frozen: Frozen, scored: Scored, suffix: str
) -> Iterator[SealedCheck]:
    own = frozen is run.frozen
    case = trial.case if own else next(c for c in frozen.plan.cases if c.id == trial.slot.case)
    whole = score_job(run, trial, frozen, case)
    for at, (check, result) in enumerate(zip(whole.checks, scored.checks, strict=False)):
        if check.run is not None:
            measures = {name: m for name, m in whole.measures.items() if m.check == check.name}
            place = replace(whole.place, name=f"{whole.place.name}/{at}{suffix}")
            job = replace(
                whole, place=place, checks=(check,), hidden=(whole.hidden[at],), measures=measures
            )
            sealed = Scored((result,), {name: scored.measures.get(name) for name in measures})
            yield SealedCheck(
                run.id, trial.id, check.label + suffix, frozen.plan.agent, job, sealed
            )


def _outcomes(
    place: Path, runs: _Runs, checks: list[SealedCheck], jobs: int, isolation: bool
) -> Iterator[tuple[Outcome, RecheckResult]]:
    hidden = tuple(str(path.absolute()) for path in (place, own_key()))
    for run_id, own in groupby(checks, lambda check: check.run_id):
        opened, run = runs[run_id]
        with (
            scratch_store(opened.store) as store,
            checking_host(store, run.frozen, hidden, isolation) as host,
        ):
            pool = ThreadPoolExecutor(jobs)
            try:
                yield from pool.map(partial(check_again, host, store), own)
            except Unscored:
                raise FaultError("a check was cut off from outside; repeat the step") from None
            finally:
                host.stop.set()
                pool.shutdown(cancel_futures=True)


def _notes(name: str, run: Run, isolation: bool) -> Iterator[str]:
    """What could explain a difference, and blame nobody."""
    agent = run.plan.agent
    if given := [each for each in (*agent.env, *agent.mounts) if each not in agent.secrets]:
        yield f"the checks of run {name} also had {', '.join(given)}, which they lack here"
    if isolation and (agent.isolation == "none" or "none" in run.isolation):
        yield f"run {name} had no isolation, so its checks could use the network and any file"
    yield f"a check of run {name} can also differ by chance, or with this machine's programs"
