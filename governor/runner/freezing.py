"""Freezes a loaded plan's inputs on this machine, and reads the versions that would run it."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from governor.formats.shipped import governor_pin
from governor.freeze.freezer import Freezer
from governor.freeze.manual_skills import with_invocations
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.plans.load import PLAN_FILE, LoadedPlan
from governor.runner.private_files import Origin
from governor.seal.store import Batch
from governor.trial.host import Agents, HostPaths


@dataclass(frozen=True)
class FrozenInputs:
    """A plan's inputs, in a batch that has not been committed yet."""

    frozen: Frozen
    origin: Origin
    warnings: tuple[str, ...]


def freeze_inputs(batch: Batch, loaded: LoadedPlan, experiment: Path) -> FrozenInputs:
    secrets = Agents(Frozen(loaded.plan), loaded.base).secrets()
    freezer = Freezer(
        batch,
        loaded.base,
        secrets,
        experiment,
        loaded.file or loaded.base / PLAN_FILE,
        loaded.aliases,
    )
    try:
        frozen = with_invocations(batch, freezer.freeze(loaded.plan))
    except InputError as error:
        raise InputError(f"{loaded.file}: {error}" if loaded.file else str(error)) from None
    sources = (case.source for case in loaded.plan.cases if case.source)
    private = {str(freezer.place(s.path or s.git or "")) for s in sources}
    places = HostPaths(
        str(loaded.base), tuple(sorted(private)), tuple(sorted(map(str, freezer.isolated)))
    )
    return FrozenInputs(
        frozen, Origin(places, loaded.recipe), (*loaded.warnings, *freezer.warnings)
    )


def pins_of(inputs: FrozenInputs, recorded: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the versions of governor, and of the programs and models that would run the plan.

    A model that is not on this machine is downloaded. With an earlier run's `recorded` pins, nothing
    is: that model keeps the pins that it had, which are checked again before any call.
    """
    pins = {"governor": governor_pin()}
    with closing(Agents(inputs.frozen, Path(inputs.origin.places.base))) as agents:
        for role, adapter in agents.adapters.items():
            if recorded is not None and adapter.needs_download():
                pins |= {name: pin for name, pin in recorded.items() if name.startswith(f"{role} ")}
            else:
                pins |= agents.pins(role)
    return pins
