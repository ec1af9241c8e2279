"""`run --dry-run`: what would be launched. It needs no key, and records nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.runner.approvals import why_unapproved
from governor.state.attempts import Trial
from governor.state.calls import seed_for
from governor.state.schedule import schedule
from governor.trial.host import Agents
from governor.verifier.experiment import read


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
    run = read(experiment).run(run_id)
    if run.closed:
        return DryRun(run.id, (), None)
    return launches_of(run.frozen, run.id, run.trials, why_unapproved(run, "agent"))


def launches_of(
    frozen: Frozen, run_id: str, begun: Mapping[str, Trial], lacking: str | None
) -> DryRun:
    plan, launches = frozen.plan, []
    commands = {role: each.invocation() for role, each in Agents(frozen, Path()).adapters.items()}
    for position, slot in enumerate(schedule(plan, run_id)):
        trial = begun.get(str(slot))
        for index, stage in enumerate(plan.arms[slot.arm].stages):
            if trial is None or (trial.ending is None and index >= len(trial.counted)):
                seed = seed_for(plan, run_id, position, index)
                command = stage.run or commands[plan.role_of(slot.arm, stage)]
                launches.append(Launch(str(slot), stage.name, seed, command))
    return DryRun(run_id, tuple(launches), lacking)
