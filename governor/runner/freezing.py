"""Freezes a loaded plan's inputs on this machine, and reads the versions that would run it."""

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


def pins_of(gathered: FrozenInputs) -> dict[str, str]:
    pins = {"governor": governor_pin()}
    with closing(Agents(gathered.frozen, Path(gathered.origin.places.base))) as agents:
        for role in agents.adapters:
            pins |= agents.pins(role)
    return pins
