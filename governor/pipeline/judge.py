"""`judge`: asks the plan's model judge about every item of its packets."""

from dataclasses import dataclass

from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.skill_set import BUDGET_STOPS
from governor.pipeline.skill_set.member import within_its_set
from governor.runner.judging import unasked
from governor.runner.options import RunOptions
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key
from governor.runner.steps import run_judge
from governor.runner.writer import Writer, open_experiment
from governor.state.controls import CONTROL
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round


@dataclass(frozen=True)
class Judged:
    """How far the judge has come. `missing` counts the questions whose retries ran out."""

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
) -> Judged:
    """Run the judge, or resume it. No trial is ever run again for a judge's fault."""
    options = RunOptions(key, allow_live, jobs, allow=allow or Allowed(), progress=progress)
    with (
        within_its_set(experiment, key) as constraints,
        open_experiment(experiment, options) as writer,
    ):
        run = writer.run(run_id)
        _require_packet_to_judge(writer, run)
        halt = None
        if run.decision is None and not is_judged_by_round(run.plan) and unasked(writer, run):
            halt = run_judge(writer, run, constraints)
        endings = [
            attempts.ending
            for subject, attempts in run.judging.items()
            if attempts.ending is not None and not subject.startswith(CONTROL)
        ]
        return Judged(
            run_id=run.id,
            planned=len(endings) + len(unasked(writer, run)),
            answered=endings.count("finished"),
            missing=endings.count("lost"),
            stopped=halt.detail if halt else None,
            out_of_budget=halt is not None and halt.kind in BUDGET_STOPS,
            head=writer.head,
        )


def _require_packet_to_judge(writer: Writer, run: Run) -> None:
    if run.plan.judge is None:
        raise InputError(f"the plan of run {run.id} has no [judge]")
    if is_judged_by_round(run.plan):
        if not run.closed:
            raise InputError(
                f"run {run.id} is judged round by round; use `governor run {writer.flags(run)}`"
            )
    elif run.packet is None:
        raise InputError(f"run {run.id} has no packet yet; `governor blind` makes it")
