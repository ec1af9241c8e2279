"""Compares a stored run with the inputs that the same command would freeze today."""

from governor.freeze.litter import but_for_litter
from governor.model.records import PlanRecord
from governor.plans.differences import differences, pin_differences
from governor.runner.freezing import FrozenInputs, pins_of
from governor.seal.store import Batch
from governor.state.run import Run
from governor.verifier.experiment import Experiment


def changes_since(
    run: Run, experiment: Experiment, batch: Batch, inputs: FrozenInputs
) -> list[str]:
    """Return one line for each setting, file or program that differs from the run's."""
    today = but_for_litter(inputs.frozen, batch, run.frozen, experiment.store)
    changes = differences(run.frozen, today)
    if isinstance(run.record, PlanRecord):
        pins = pins_of(inputs, run.record.pins)
        if run.attempts or run.judging:  # A newer governor is recorded on resuming, not refused.
            pins["governor"] = run.record.pins.get("governor", "")
        changes += pin_differences(run.record.pins, pins)
    return changes
