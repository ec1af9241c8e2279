"""A runner takes on a run that another has prepared, with a secret and programs of its own."""

import os
from contextlib import closing
from pathlib import Path

from governor.formats.shipped import governor_pin
from governor.model.errors import DriftError
from governor.model.records import AcceptanceRecord, PlanRecord
from governor.runner.confinement import confined
from governor.runner.private_files import keep_secret
from governor.runner.writer import Writer
from governor.state.independence import is_portable
from governor.state.run import Run
from governor.trial.host import Agents


def accept(writer: Writer, run: Run) -> None:
    """Records nothing where the plan names no runner, or the runner has accepted it before."""
    if run.runner is None or run.acceptance is not None:
        return
    assert isinstance(run.record, PlanRecord)
    places, pins = (
        confined(writer.store, run.frozen, writer.options.allow),
        {"governor": governor_pin()},
    )
    with closing(Agents(run.frozen, Path(places.base))) as agents:
        for role in agents.adapters:
            pins |= agents.pins(role)
    for name, pinned in run.record.pins.items():
        if is_portable(name) and pins.get(name) != pinned:
            raise DriftError(
                f"the plan pins {name} at {pinned}, and this machine has {pins.get(name)}; "
                "install that one, or have the author prepare again"
            )
    commitment = keep_secret(writer, run.id, os.urandom(32))
    writer.append(AcceptanceRecord(run=run.id, commitment=commitment, pins=pins))
