"""`prepare`: freezes a plan and all that it names, and signs it as a new run."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from governor.estimates.cost import INFO_KEY, Estimate, Estimator
from governor.estimates.power import power_lines
from governor.freeze.additions import about_additions
from governor.freeze.inert import refuse_inert
from governor.freeze.manual_skills import about_offers
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.records import PlanRecord
from governor.model.text import one_line, require_slug
from governor.pipeline.approve import shortfall
from governor.plans.load import PlanSource, load
from governor.plans.price_list import with_list_prices
from governor.report.preregistration import preregistration
from governor.runner import preflight
from governor.runner.confinement import refusals_ahead
from governor.runner.executors import local_host
from governor.runner.freezing import FrozenInputs, freeze_inputs, pins_of
from governor.runner.private_files import keep_origin, keep_secret
from governor.runner.signing_key import Key
from governor.runner.witness import register_run
from governor.runner.writer import Writer, creating, handing_over
from governor.seal.keys import PublicKey
from governor.seal.store import Batch
from governor.state.features import features_of
from governor.state.schedule import schedule
from governor.trial.host import Agents
from governor.verifier.experiment import Experiment

FIRST_RUN = "main"


@dataclass(frozen=True)
class Prepared:
    """`lacking` is the approval that the run needs before it may spend."""

    experiment: Path
    run_id: str
    rule: str
    trials: int
    preregistration: Path
    power: tuple[str, ...]
    warnings: tuple[str, ...]
    lacking: str | None
    head: str
    estimate: Estimate | None = None
    handover: str | None = None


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
    """Registers a run in the experiment at `output`, which is made if it does not exist.

    `plan` is a plan.toml, or a folder with one or with a SKILL.md. Any run but the first needs a
    `run_id` and a `reason`. With `try_checks`, setup commands and `run` checks are tried on the
    untouched workspace.
    """
    loaded = load(plan)
    if pilot:
        loaded = loaded._replace(plan=replace(loaded.plan, pilot=True))
    with creating(output, key) as writer, writer.store.batch() as batch:
        run_id = new_run_id(writer, run_id, reason)
        return register(
            writer, batch, freeze_inputs(batch, loaded, writer.folder), run_id, reason, try_checks
        )


def new_run_id(experiment: Experiment, run_id: str | None, reason: str) -> str:
    runs, run_id = experiment.history.runs, run_id or FIRST_RUN
    try:
        require_slug("the run id", run_id)
    except ValueError as error:
        raise InputError(str(error)) from None
    if run_id.lower() in map(str.lower, runs):
        raise InputError(
            f'{experiment.folder} has a run "{run_id}" already, and nothing is ever replaced; '
            "give a new --run-id and a --reason"
        )
    if runs and not reason.strip():
        raise InputError("a later run needs --reason, to say why it follows the earlier ones")
    return run_id


def register(
    writer: Writer,
    batch: Batch,
    gathered: FrozenInputs,
    run_id: str,
    reason: str,
    try_checks: bool = True,
) -> Prepared:
    """Whatever can refuse the plan comes before the batch is committed."""
    frozen = replace(gathered.frozen, plan=with_list_prices(gathered.frozen.plan))
    pins = pins_of(gathered)
    warnings = [*gathered.warnings, *preflight.on_paper(batch, frozen)]
    refuse_inert(batch, frozen)
    warnings += about_additions(batch, frozen)
    warnings += about_offers(batch, frozen)
    warnings += Agents(frozen, Path(gathered.origin.places.base)).notes()
    estimate = Estimator(batch, frozen, writer.history.runs.values(), writer.store).whole_run()
    signer, runner = writer.signer.public.text, frozen.plan.approval.runner
    if runner is not None:
        if PublicKey.parse(runner).text == signer:
            raise InputError("approval.runner is your own key; name another's, or leave it out")
        warnings += refusals_ahead(frozen)
    batch.commit()
    if try_checks and preflight.needs_trial(frozen.plan):
        with (
            local_host(writer, frozen, gathered.origin.places) as host,
            writer.store.batch() as spare,
        ):
            warnings += preflight.by_trial(host, spare, frozen)
    keep_origin(writer, run_id, gathered.origin)
    record = PlanRecord(
        run=run_id,
        signer=signer,
        features=features_of(frozen.plan),
        info={INFO_KEY: to_builtins(estimate)},
        reason=one_line(reason),
        rule=frozen.plan.rule,
        commitment=None if runner else keep_secret(writer, run_id, os.urandom(32)),
        pins=pins,
        warnings=tuple(dict.fromkeys(map(one_line, warnings))),
        frozen=frozen,
        trials=tuple(map(str, schedule(frozen.plan, run_id))),
    )
    page = f"runs/{run_id}/preregistration.md"
    writer.append(record, {page: preregistration(writer.store, record)})
    unregistered = register_run(writer, writer.run(run_id))
    return Prepared(
        writer.folder,
        run_id,
        record.rule,
        len(record.trials),
        writer.folder / page,
        tuple(power_lines(frozen.plan)),
        (*record.warnings, *unregistered),
        shortfall(writer.run(run_id), "agent"),
        writer.head,
        estimate,
        runner and handing_over(writer.folder, PublicKey.parse(runner).text, "next:"),
    )
