"""A run's private facts: where its plan came from, its blinding secret, and approvals that wait."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from governor.decision.blinding import revealed
from governor.model import limits
from governor.model.codec import Struct, decode, encode
from governor.model.errors import EvidenceError, InputError
from governor.plans.load import PlanSource
from governor.runner.writer import Writer
from governor.seal.digests import digest_of
from governor.seal.files import inside, publish, read_regular
from governor.seal.keys import PublicKey
from governor.state.run import Run
from governor.trial.host import HostPaths
from governor.verifier.experiment import Experiment


class Origin(Struct, frozen=True):
    places: HostPaths = HostPaths()
    recipe: PlanSource | None = None


def keep_origin(writer: Writer, name: str, origin: Origin) -> None:
    publish(writer.private(f"{name}.json"), encode(origin), 0o600)


def origin_of(experiment: Experiment, name: str) -> Origin:
    """On another machine there is none, and relative paths start from the working directory.

    Nor has a runner's run one: the file would be the author's, and could name a program to start.
    """
    run = experiment.history.runs.get(name)
    if run is None or run.runner is None:
        with suppress(OSError, ValueError):
            return decode((experiment.folder / "private" / f"{name}.json").read_bytes(), Origin)
    return Origin(HostPaths(str(Path.cwd())))


def keep_secret(writer: Writer, name: str, secret: bytes) -> str:
    """Makes the blinding secret durable, and returns the commitment to it."""
    publish(writer.private(f"{name}.secret"), secret.hex().encode(), 0o600)
    return digest_of(secret)


def leave_approval(experiment: Experiment, run: Run, approver: PublicKey, signed: bytes) -> None:
    """For the operator's next step to record. An approver need not be able to write here."""
    name = f"{run.head[7:23]}-{digest_of(approver.text.encode())[7:23]}.approval"
    with suppress(OSError):
        place = inside(experiment.folder, f"private/{name}")
        publish(place, signed)


def left_approvals(experiment: Experiment, run: Run) -> Iterator[bytes]:
    for file in sorted(experiment.folder.glob(f"private/{run.head[7:23]}-*.approval")):
        with suppress(OSError):
            yield read_regular(file, limits.ENVELOPE_BYTES)


def was_prepared_here(experiment: Experiment, run: Run) -> bool:
    return _secret_file(experiment, run).exists()


def _secret_file(experiment: Experiment, run: Run) -> Path:
    return experiment.folder / "private" / f"{secret_name(run.id, len(run.extensions))}.secret"


def secret_name(run_id: str, extensions: int) -> str:
    return f"{run_id}+{extensions}" if extensions else run_id


def secret_of(experiment: Experiment, run: Run) -> bytes:
    """That of the run's present part."""
    path = _secret_file(experiment, run)
    try:
        secret = revealed(run) or bytes.fromhex(path.read_text())
    except (OSError, ValueError):
        raise InputError(
            f"{path} is missing or unreadable; it holds the blinding secret, which only the folder "
            f"{'of its runner' if run.runner else 'where the run was prepared'} has"
        ) from None
    if digest_of(secret) != run.commitment:
        raise EvidenceError("mapping", f"{path}: not the secret that the plan committed to")
    return secret
