"""Sets this machine up to run a plan's trials."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from governor.model.frozen import Frozen
from governor.pipeline.keys import default_key
from governor.pipeline.writer import Writer
from governor.seal.digests import key_of
from governor.trial.scratch import Scratch
from governor.trial.site import Agents, Places, Site


@contextmanager
def local_site(writer: Writer, frozen: Frozen, places: Places) -> Iterator[Site]:
    """Only the key's holder can tell the temporary roots' names in advance."""
    folder = writer.folder.resolve()
    secret = key_of(writer.signer.sign(b"scratch " + bytes(folder)).hex())
    ours = (folder, default_key().parent, *filter(None, [writer.signer.path]))
    places = replace(places, secluded=(*places.secluded, *map(str, ours)))
    with (
        closing(Agents(frozen, Path(places.base))) as agents,
        Scratch(secret, writer.store.folder) as scratch,
    ):
        yield Site(writer.store, frozen, agents, places, scratch)
