"""`status`: where each run stands, and whether its decision still applies. It shows no scores."""

from dataclasses import dataclass
from decimal import Decimal

from msgspec.structs import replace

from governor.freeze.litter import but_for_litter
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.records import PlanRecord
from governor.pipeline.decide import plan_file_of
from governor.pipeline.run import RunResult, account
from governor.pipeline.slim import freeze_screening
from governor.plans.differences import differences, pin_differences
from governor.plans.from_skill import earlier_versions
from governor.plans.load import PlanSource, load, recipe_like
from governor.plans.screening import load_for_slim
from governor.report.next_step import next_steps, place_of, sentences
from governor.report.view import View
from governor.runner.approvals import why_unapproved
from governor.runner.awaited import awaited
from governor.runner.folders import how_to_write
from governor.runner.freezing import freeze_inputs, pins_of
from governor.runner.private_files import origin_of
from governor.seal.container import is_zip
from governor.seal.scratch_store import scratch_batch
from governor.state.attempts import Trial
from governor.state.run import Run
from governor.verifier.experiment import Experiment, read


@dataclass(frozen=True)
class TrialStatus:
    """`state` is pending, in-flight, unscored, finished, agent_failure or lost.

    `attempts` counts the launches of all its stages, and `retries` those after a stage's first.
    """

    state: str
    attempts: int
    retries: int


@dataclass(frozen=True)
class Status:
    """`stale` is None where the plan's originals cannot be read here; `changes` then says why."""

    run_id: str
    runs: dict[str, RunResult]
    trials: dict[str, TrialStatus]
    decision: dict[str, str] | None
    elapsed: Decimal
    isolation: tuple[str, ...]
    stale: bool | None
    changes: tuple[str, ...]
    next: tuple[str, ...]
    head: str


def status(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    plan: AnyPath | None = None,
    model: str | None = None,
) -> Status:
    """Compares the run with `plan` as it is today, by default the plan that it was prepared from.

    `model` is the model in use today, where that is not the one which the plan names.
    """
    opened = read(experiment)
    run = opened.run(run_id)
    source = opened.run(run.plan.slim.screening or run.id) if run.plan.slim else run
    asked = replace(source.plan, repeats=run.plan.slim.repeats) if run.plan.slim else run.plan
    stale, changes = _staleness(opened, source, None if plan is None else recipe_like(asked, plan))
    if model is not None and all(model != a.model for a in run.plan.trial_agents.values()):
        stale, changes = True, [f"agent.model: {run.plan.agent.model} → {model}", *changes]
    arms = run.decision.result.arms if run.decision else None
    return Status(
        run_id=run.id,
        runs={name: account(opened, each, None) for name, each in opened.history.runs.items()},
        trials={name: _of_trial(run, trial) for name, trial in run.trials.items()},
        decision={name: arm.decision for name, arm in arms.items()} if arms else None,
        elapsed=run.spending.elapsed,
        isolation=run.isolation,
        stale=stale,
        changes=tuple(changes),
        next=tuple(_next(opened, run)),
        head=opened.head,
    )


def _of_trial(run: Run, trial: Trial) -> TrialStatus:
    stages = [attempt.start.stage for attempt in trial.attempts]
    return TrialStatus(_state(run, trial), len(stages), len(stages) - len(set(stages)))


def _state(run: Run, trial: Trial) -> str:
    if trial.awaits_checks:
        return "unscored"
    return trial.ending or (
        "in-flight" if trial.in_flight else "not-run" if run.closed else "pending"
    )


def _staleness(
    experiment: Experiment, run: Run, plan: PlanSource | None
) -> tuple[bool | None, list[str]]:
    if run.imported:
        return None, ["the run was imported, so it names no skill, prompts or model"]
    recipe = plan or origin_of(experiment, run.id).recipe
    if recipe is None or not isinstance(run.record, PlanRecord):
        return None, ["its originals are not known here; name them with --plan"]
    if not earlier_versions(run.plan):  # A skill that was new then may have been merged since.
        recipe = replace(recipe, choices=replace(recipe.choices, against=None))
    try:
        with scratch_batch() as batch:
            if run.plan.slim:
                today = freeze_screening(batch, load_for_slim(recipe, True), experiment.folder)
            else:
                today = freeze_inputs(batch, load(recipe, attended=True), experiment.folder)
            frozen = but_for_litter(today.frozen, batch, run.frozen, experiment.store)
        pins = pins_of(today, run.record.pins)
        pins["governor"] = run.record.pins.get("governor", "")
    except InputError as error:
        if plan is not None:
            raise
        return None, [f"its originals cannot be read: {error}"]
    # The earlier version is no input of today's: committing the audited skill moves HEAD on.
    earlier = {f"skill:{skill.label}" for skill in earlier_versions(run.plan) if skill.rev}
    comparable = replace(
        frozen,
        plan=replace(frozen.plan, pilot=run.plan.pilot),
        inputs={key: given for key, given in frozen.inputs.items() if key not in earlier},
    )
    changes = differences(run.frozen, comparable) + pin_differences(run.record.pins, pins)
    return bool(changes), changes


def _next(experiment: Experiment, run: Run) -> list[str]:
    if run.decision is not None:
        return _after_decision(experiment, run)
    where = experiment.flags(run)
    if is_zip(experiment.folder):
        if not run.closed and (why := why_unapproved(run, "agent")):
            return [f"{why}: run `governor approve {where}`"]
        return [how_to_write(experiment.folder)]
    if not run.closed:
        why = why_unapproved(run, "agent")
        return [f"{why}: run `governor approve {where}`" if why else f"run `governor run {where}`"]
    waiting = awaited(experiment, run) if run.plan.review and not run.imported else []
    return waiting or [f"run `governor decide {where}`"]


def _after_decision(experiment: Experiment, run: Run) -> list[str]:
    """Only an unresolved arm leaves something to do."""
    view, lines = View.of(experiment, run), []
    unresolved = {name for name, arm in view.result.arms.items() if arm.decision == "unresolved"}
    place = place_of(run, experiment.folder, plan_file_of(experiment, run))
    for step in next_steps(view) if unresolved else ():
        if unresolved.intersection(step.arms):
            lines.append(sentences(step))
        if step.flags and is_zip(experiment.folder):
            lines.append(f"{how_to_write(experiment.folder)}; there:")
            place = place_of(run, ".", None)
        lines += filter(None, [place.command(step)])
    return lines
