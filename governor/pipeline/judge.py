"""`judge`: asks the plan's model judge about every item of its packets."""

from contextlib import nullcontext
from dataclasses import dataclass

from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.plan import JUDGE
from governor.model.skill_set import BUDGET_STOPS
from governor.pipeline.run import launching
from governor.runner.judging import ask, unasked
from governor.runner.pool import Turn
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key
from governor.runner.writer import writing
from governor.state.controls import CONTROL
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round


@dataclass(frozen=True)
class Judged:
    """`missing` counts the questions whose retries ran out. `stopped` is as for `run`."""

    run_id: str
    planned: int
    answered: int
    missing: int
    stopped: str | None
    out_of_budget: bool
    head: str


def judge(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    allow_live: bool = False,
    jobs: int = 1,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
    turn: Turn | None = None,
) -> Judged:
    """Runs or resumes the judging. No trial is ever run again for a judge's fault."""
    with writing(experiment, key, allow) as writer:
        run = writer.run(run_id)
        if run.plan.judge is None:
            raise InputError(f"the plan of run {run.id} has no [judge]")
        if is_judged_by_round(run.plan) and not run.closed:
            raise InputError(
                f"run {run.id} is judged round by round; use `governor run {writer.flags(run)}`"
            )
        if run.packet is None and not is_judged_by_round(run.plan):
            raise InputError(f"run {run.id} has no packet yet; `governor blind` makes it")
        todo, halt = unasked(writer, run), None
        endings = _endings(run)
        done = len(endings) - endings.count(None)
        if todo and run.decision is None and not is_judged_by_round(run.plan):
            with (
                launching(writer, run, [JUDGE], allow_live, jobs, turn=turn) as coordinator,
                turn.of(coordinator) if turn else nullcontext(),
            ):
                ask(coordinator, "questions to the judge", todo, jobs, done, progress)
            halt = coordinator.halt if unasked(writer, run) else None
        planned, endings = done + len(todo), _endings(run)
        return Judged(
            run.id,
            planned,
            endings.count("finished"),
            endings.count("lost"),
            halt.detail if halt else None,
            halt is not None and halt.kind in BUDGET_STOPS,
            writer.head,
        )


def _endings(run: Run) -> list[str | None]:
    return [asks.ending for name, asks in run.judging.items() if not name.startswith(CONTROL)]
