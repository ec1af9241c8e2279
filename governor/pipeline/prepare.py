"""`prepare`: freezes a plan and all that it names, and signs it as a new run."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from governor.estimates.cost import Estimate
from governor.estimates.offer import Offer, make_offer
from governor.model.layout import AnyPath
from governor.plans.flags import PlanSource
from governor.plans.load import load
from governor.report.power import power_lines
from governor.runner.approvals import why_unapproved
from governor.runner.freezing import freeze_inputs
from governor.runner.options import RunOptions
from governor.runner.registration import new_run_id, preregistration_path, register
from governor.runner.signing_key import Key
from governor.runner.tasks import Task
from governor.runner.writer import Writer, create_experiment, handover_advice
from governor.state.run import Run


@dataclass(frozen=True)
class Prepared:
    """A new run. `lacking` is the approval that it needs before it may spend.

    `handover` says how to pass it to its independent runner, if the plan names one.
    """

    experiment: Path
    run_id: str
    rule: str
    trials: int
    preregistration: Path
    power: tuple[str, ...]
    warnings: tuple[str, ...]
    lacking: str | None
    head: str
    estimate: Estimate
    handover: str | None
    offer: Offer = field(repr=False, compare=False)


def prepare(
    plan: AnyPath | PlanSource,
    output: AnyPath,
    *,
    run_id: str | None = None,
    reason: str = "",
    pilot: bool = False,
    try_checks: bool = True,
    key: Key = None,
) -> Prepared:
    """Register a run in the experiment at `output`, which is made if it does not exist.

    `plan` is a plan.toml, or a folder with one or with a SKILL.md. Any run but the first needs a
    `run_id` and a `reason`. With `try_checks`, setup commands and `run` checks are tried on the
    untouched workspace.
    """
    loaded = load(plan)
    if pilot:
        loaded = loaded._replace(plan=replace(loaded.plan, pilot=True))
    with create_experiment(output, RunOptions(key)) as writer, writer.store.batch() as batch:
        run_id = new_run_id(writer, run_id, reason)
        inputs = freeze_inputs(batch, loaded, writer.folder)
        run, warnings = register(
            writer, batch, inputs, run_id=run_id, reason=reason, try_checks=try_checks
        )
        return _prepared(writer, run, warnings)


def _prepared(writer: Writer, run: Run, warnings: list[str]) -> Prepared:
    offer = make_offer([Task(run.plan.name, writer.folder, run.id).pending(writer)])
    return Prepared(
        experiment=writer.folder,
        run_id=run.id,
        rule=run.plan.rule,
        trials=run.planned,
        preregistration=writer.folder / preregistration_path(run.id),
        power=tuple(power_lines(run.plan)),
        warnings=tuple(warnings),
        lacking=why_unapproved(run),
        head=writer.head,
        estimate=offer.estimate,
        handover=f"next: {handover_advice(writer.folder, run.runner)}" if run.runner else None,
        offer=offer,
    )
