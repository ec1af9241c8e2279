"""Where a run's plan came from, and the run's other private facts. None of it is ever sealed."""

from pathlib import Path
from typing import NamedTuple

from governor.formats.plan import read_plan
from governor.model.codec import Struct, decode, encode
from governor.model.errors import EvidenceError, InputError
from governor.model.plan import Plan
from governor.model.records import PlanRecord
from governor.pipeline.experiment import AnyPath, Experiment
from governor.pipeline.writer import Writer
from governor.seal.digests import digest_of
from governor.seal.files import publish
from governor.state.evaluate import revealed
from governor.state.run import Run
from governor.trial.site import Places

PLAN_FILE = "plan.toml"


class Recipe(Struct, frozen=True):
    """How to read the plan again, to learn whether it has changed."""

    path: str


class Loaded(NamedTuple):
    """`base` is where the plan's relative paths start."""

    plan: Plan
    base: Path
    file: Path | None = None
    recipe: Recipe | None = None
    warnings: tuple[str, ...] = ()


class Origin(Struct, frozen=True):
    places: Places = Places()
    recipe: Recipe | None = None


def load(given: AnyPath | Recipe) -> Loaded:
    recipe = given if isinstance(given, Recipe) else Recipe(str(given))
    path = Path(recipe.path)
    file = path / PLAN_FILE if path.is_dir() else path
    return Loaded(read_plan(file), file.parent.absolute(), file, Recipe(str(file.absolute())))


def keep_origin(writer: Writer, name: str, origin: Origin) -> None:
    publish(writer.private(f"{name}.json"), encode(origin), 0o600)


def origin_of(experiment: Experiment, name: str) -> Origin:
    """On another machine there is none, and relative paths start from the working directory."""
    try:
        return decode((experiment.folder / "private" / f"{name}.json").read_bytes(), Origin)
    except (OSError, ValueError):
        return Origin(Places(str(Path.cwd())))


def keep_secret(writer: Writer, run_id: str, secret: bytes) -> str:
    """Makes the blinding secret durable, and returns the commitment to it."""
    publish(writer.private(f"{run_id}.secret"), secret.hex().encode(), 0o600)
    return digest_of(secret)


def secret_of(experiment: Experiment, run: Run) -> bytes:
    path = experiment.folder / "private" / f"{run.id}.secret"
    try:
        secret = revealed(run) or bytes.fromhex(path.read_text())
    except (OSError, ValueError):
        raise InputError(
            f"{path} is missing or unreadable; it holds the blinding secret, which only the folder "
            "where the run was prepared has"
        ) from None
    if not isinstance(run.record, PlanRecord) or digest_of(secret) != run.record.commitment:
        raise EvidenceError("mapping", f"{path}: not the secret that the plan committed to")
    return secret
