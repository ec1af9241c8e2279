"""`run --dry-run`: what would be launched. It needs no key, and records nothing."""

from dataclasses import dataclass
from pathlib import Path

from governor.pipeline.approve import shortfall
from governor.pipeline.experiment import AnyPath, read
from governor.pipeline.origin import origin_of
from governor.state.run import Run
from governor.state.schedule import seed_for
from governor.trial.site import Agents


@dataclass(frozen=True)
class Launch:
    trial: str
    stage: str
    seed: int
    command: str


@dataclass(frozen=True)
class DryRun:
    """`launches` assumes no retry and no early stop. `lacking` is the approval still needed."""

    run_id: str
    launches: tuple[Launch, ...]
    lacking: str | None


def dry_run(experiment: AnyPath = ".", *, run_id: str | None = None) -> DryRun:
    opened = read(experiment)
    run = opened.run(run_id)
    return launches_of(run, Path(origin_of(opened, run.id).places.base))


def launches_of(run: Run, base: Path) -> DryRun:
    if run.closed:
        return DryRun(run.id, (), None)
    command = Agents(run.frozen, base).adapters["agent"].invocation()
    launches = tuple(
        Launch(
            trial.id,
            stage.name,
            seed_for(run.plan, run.id, trial.position, index),
            stage.run or command,
        )
        for trial in run.trials.values()
        if trial.ending is None
        for index, stage in enumerate(trial.stages)
        if index >= len(trial.counted)
    )
    return DryRun(run.id, launches, shortfall(run, "agent"))
