"""`run`: launches the trials that remain, scores them, and closes the run when it is over."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from governor.model.allowed import Allowed
from governor.model.layout import AnyPath
from governor.pipeline.skill_set.member import within_its_set
from governor.runner.constraints import Halt
from governor.runner.options import RunOptions
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key
from governor.runner.steps import run_trials, why_closed_early
from governor.runner.writer import open_experiment
from governor.state.run import Run
from governor.verifier.experiment import Experiment


@dataclass(frozen=True)
class RunResult:
    """How far a run has come. It has no scores.

    `stopped` says why it ended early: by a budget, a signal or a fault. `tokens` and `usd` are what
    its calls reported, or None if any call reported nothing.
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
    repeat_to_resume: bool = False
    """Whether the same command goes on from this stop, where `stopped` gives no other advice."""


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
) -> RunResult:
    """Run the trials, or resume them. No finished call is ever repeated.

    Without `jobs`, calls go one at a time here, and one to each worker thread on a cluster.
    `allow` is what an independent runner lets the plan use of this machine.
    """
    options = RunOptions(key, allow_live, jobs, scheduler, allow or Allowed(), progress=progress)
    with (
        within_its_set(experiment, key) as constraints,
        open_experiment(experiment, options) as writer,
    ):
        chosen = writer.run(run_id)
        halt = None if chosen.closed else run_trials(writer, chosen, constraints)
        return account(writer, chosen, halt)


def account(experiment: Experiment, run: Run, halt: Halt | None = None) -> RunResult:
    """Count what the run has sealed and spent."""
    spending = run.spending
    endings = Counter(trial.ending for trial in run.trials.values())
    return RunResult(
        run_id=run.id,
        state=run.state,
        closed=run.close.reason if run.close else None,
        stopped=halt.detail if halt else why_closed_early(run),
        planned=run.planned,
        sealed=run.sealed,
        failed=endings["agent_failure"],
        lost=endings["lost"],
        calls=spending.calls,
        tokens=None if spending.tokens.unknown_calls else int(spending.tokens.known),
        usd=None if spending.usd.unknown_calls else Decimal(spending.usd.known),
        head=experiment.head,
        repeat_to_resume=halt is not None and halt.repeat_to_resume and not run.closed,
    )
