"""Sets this machine, or a cluster, up to run a plan's trials."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from governor.formats.shipped import governor_pin
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.runner.confinement import confined
from governor.runner.signing_key import default_key
from governor.runner.writer import Writer
from governor.seal.digests import key_of
from governor.seal.keys import PublicKey
from governor.trial.host import Agents, Host, HostPaths
from governor.trial.jobs import Executor
from governor.trial.scratch import Scratch


@contextmanager
def local_host(writer: Writer, frozen: Frozen, places: HostPaths) -> Iterator[Host]:
    if (runner := frozen.plan.approval.runner) and PublicKey.parse(runner) == writer.signer.public:
        places = confined(
            writer.store, frozen, writer.options.allow
        )  # The author could forge `places`.
    ours = (writer.folder.resolve(), default_key().parent, *filter(None, [writer.signer.path]))
    places = replace(places, isolated=(*places.isolated, *map(str, ours)))
    with (
        closing(Agents(frozen, Path(places.base))) as agents,
        Scratch(_scratch_secret(writer), writer.store.folder) as scratch,
    ):
        yield Host(writer.store, frozen, agents, places, scratch)


@contextmanager
def cluster_at(
    address: str, writer: Writer, frozen: Frozen, pins: Mapping[str, str]
) -> Iterator[Executor]:
    if find_spec("distributed") is None:
        raise InputError('--scheduler needs Dask: pip install ".[cluster]" in a clone')
    from governor.cluster.executor import Cluster, connect
    from governor.cluster.worker import WorkerSetup

    brief = WorkerSetup(frozen, dict(pins), _scratch_secret(writer))
    with (
        closing(connect(address)) as client,
        closing(Cluster(client, writer.store, brief, governor_pin())) as cluster,
    ):
        cluster.require_workers()
        yield cluster


def _scratch_secret(writer: Writer) -> bytes:
    """Only the key's holder can tell the temporary roots' names in advance."""
    return key_of(writer.signer.sign(b"scratch " + bytes(writer.folder.resolve())).hex())
