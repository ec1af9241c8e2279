"""`run`: launches the trials that remain, scores them, and closes the run when it is over."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal

from governor.estimates.cost import Estimator
from governor.formats.shipped import governor_pin
from governor.model import limits
from governor.model.allowed import Allowed
from governor.model.errors import DriftError, InputError
from governor.model.layout import AnyPath
from governor.model.plan import JUDGE
from governor.model.records import CloseRecord
from governor.model.skill_set import BUDGET_STOPS
from governor.pipeline.approve import record_left_approvals, require_approval, self_approve
from governor.runner.acceptance import accept
from governor.runner.confinement import confined
from governor.runner.coordinator import Coordinator, Halt, seal_interrupted
from governor.runner.executors import cluster_at, local_host
from governor.runner.pool import Turn
from governor.runner.private_files import origin_of
from governor.runner.progress import Progress as Progress
from governor.runner.progress import Watcher
from governor.runner.readiness import require_later_steps, tell_of_logins, warn_of_isolation
from governor.runner.rounds import Rounds
from governor.runner.signing_key import Key
from governor.runner.witness import witnessed
from governor.runner.writer import Writer, writing
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.trial.jobs import Executor
from governor.trial.local_executor import LocalExecutor
from governor.verifier.experiment import Experiment, require_sound
from governor.verifier.objects import check_objects, excuse


@dataclass(frozen=True)
class RunResult:
    """`stopped` says why the run ended early, by a budget, a signal or a fault. It has no scores.

    `tokens` and `usd` are what calls reported, or None where any call reported nothing.
    """

    run_id: str
    state: str
    closed: str | None
    stopped: str | None
    planned: int
    sealed: int
    failed: int
    lost: int
    calls: int
    tokens: int | None
    usd: Decimal | None
    head: str


def run(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    allow_live: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
    turn: Turn | None = None,
) -> RunResult:
    """Runs or resumes. No finished call is ever repeated.

    Without `jobs`, calls go one at a time here, and one to each worker thread on a cluster.
    `allow` is what a runner lets the plan have of this machine.
    A set gives each of its runs a `turn` at its workers and its budget.
    """
    with writing(experiment, key, allow) as writer:
        state = writer.run(run_id)
        if state.closed:
            return account(writer, state, None)
        if state.runner and scheduler is not None:
            raise InputError("a runner answers for its own machine alone, so drop --scheduler")
        judged = is_judged_by_round(state.plan) or bool(state.unasked_controls)
        roles = ["agent", JUDGE] if judged else ["agent"]
        with ExitStack() as stack:
            judge = None
            if judged and scheduler is not None:  # The judge's calls are made here all the same.
                judge = stack.enter_context(_executor(writer, state, [JUDGE], None))
            launcher = launching(writer, state, roles, allow_live, jobs, scheduler, turn)
            watcher = progress and _with_estimate(progress, writer, state)
            coordinator = stack.enter_context(launcher)
            if turn is not None:
                stack.enter_context(turn.of(coordinator))
            halt = Rounds(coordinator, judge, turn).work(jobs, watcher)
        return account(writer, state, halt)


def _with_estimate(watcher: Watcher, experiment: Experiment, state: Run) -> Watcher:
    """Corrects the estimate once the first round is in, if the run then goes on."""
    is_due = state.plan.repeats > 1 and not state.extensions

    def watch(progress: Progress) -> None:
        nonlocal is_due
        is_in = is_due and all(trial.settled for trial in state.round(1))
        if is_in and any(trial.attempts for trial in state.round(2)):
            is_due = False
            estimate = Estimator(experiment.store, state.frozen, [state]).whole_run(at_least=2)
            progress = dataclasses.replace(progress, estimate=estimate)
        watcher(progress)

    return watch


@contextmanager
def launching(
    writer: Writer,
    state: Run,
    roles: Sequence[str],
    allow_live: bool,
    jobs: int | None,
    scheduler: str | None = None,
    turn: Turn | None = None,
) -> Iterator[Coordinator]:
    """Checks the approval, the evidence, the witness and every pin. Only then can a call start."""
    if jobs is not None and not 1 <= jobs <= limits.JOBS:
        raise InputError(f"--jobs must be from 1 to {limits.JOBS}")
    if state.runner:  # No approval would help another key.
        writer.require_signer_of(state)
    sets = turn.pool.sets if turn else None
    record_left_approvals(writer, state, sets or frozenset())
    for role in roles:
        require_approval(writer.folder, state, role, allow_live, sets)
    writer.require_signer_of(state)
    stored = check_objects(writer)
    require_sound(stored.problems)
    if excuse(writer.history, state.record, frozenset(stored.withheld)):
        raise InputError("this export withholds objects; run it where it was prepared")
    pinned, has_begun = state.pins.get("governor"), state.attempts or state.judging
    if not (has_begun or state.extensions or state.runner) and pinned != governor_pin():
        raise DriftError(
            f"governor has changed since the plan was frozen, from {pinned} to {governor_pin()}; "
            "prepare a new run with --run-id and --reason"
        )
    if state.runner:
        confined(writer.store, state.frozen, writer.allowed)
    with witnessed(writer, state) as witness:
        accept(writer, state)
        if "agent" in roles:
            require_later_steps(writer, state)
        with _executor(writer, state, roles, scheduler) as executor:
            for role in roles:
                self_approve(writer, state, role, sets)
            seal_interrupted(writer, state, witness)
            yield Coordinator(writer, state, executor, witness)


@contextmanager
def _executor(
    writer: Writer, state: Run, roles: Sequence[str], scheduler: str | None
) -> Iterator[Executor]:
    if scheduler is not None:
        with cluster_at(scheduler, writer, state.frozen, state.pins) as cluster:
            yield cluster
        return
    with local_host(writer, state.frozen, origin_of(writer, state.id).places) as host:
        for role in roles:
            host.require_ready(role, state.pins)
        warn_of_isolation(state, roles)
        tell_of_logins(host)
        yield LocalExecutor(writer.store, host)


def require_closed(writer: Writer, state: Run, close: bool) -> None:
    """With `close`, abandons an open run. Finished trials are scored first, which costs nothing."""
    if state.closed:
        return
    if not close:
        raise InputError(
            f"run {state.id} is open, with {state.sealed} of {state.planned} trials sealed; "
            "finish it with `governor run`, or give up the rest with --close"
        )
    writer.require_signer_of(state)
    if state.runner and state.acceptance is None:
        raise InputError(f"run {state.id} has not begun, so there is nothing to close")
    seal_interrupted(writer, state)
    if any(trial.awaits_checks for trial in state.trials.values()):
        with local_host(writer, state.frozen, origin_of(writer, state.id).places) as host:
            Rounds(Coordinator(writer, state, LocalExecutor(writer.store, host))).score_finished()
    complete = all(trial.settled for trial in state.trials.values())
    writer.append(CloseRecord(run=state.id, reason="complete" if complete else "abandoned"))


def account(experiment: Experiment, state: Run, halt: Halt | None) -> RunResult:
    close, spending = state.close, state.spending
    endings = Counter(trial.ending for trial in state.trials.values())
    stopped = close.detail if close and close.reason in (*BUDGET_STOPS, "controls") else None
    if endings.keys() == {"lost"} and (last := state.attempts[-1].call):
        stopped = f"every trial was lost to faults: {last.detail}"
    return RunResult(
        run_id=state.id,
        state=state.state,
        closed=close.reason if close else None,
        stopped=halt.detail if halt else stopped,
        planned=state.planned,
        sealed=state.sealed,
        failed=endings["agent_failure"],
        lost=endings["lost"],
        calls=spending.calls,
        tokens=None if spending.tokens.unknown_calls else int(spending.tokens.known),
        usd=None if spending.usd.unknown_calls else Decimal(spending.usd.known),
        head=experiment.head,
    )
