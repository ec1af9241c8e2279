"""What file managers, editors and test runs leave in a folder. It is no part of any input."""

import os
import re
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from governor.model.errors import EvidenceError
from governor.model.frozen import Frozen
from governor.packets.diffs import CACHES
from governor.seal import files
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, Entry, walk

_SWAP = re.compile(rb"\..+\.sw[op]|\.#.+|.+\.\w+~")


@lru_cache(maxsize=4096)
def is_litter(name: bytes) -> bool:
    """Return whether a program leaves files or folders of this name, unasked."""
    if name == b".hidden":  # A file manager reads this one, but a person writes it.
        return False
    return name in CACHES or bool(_SWAP.fullmatch(name)) or files.is_litter(os.fsdecode(name))


def but_for_litter(today: Frozen, objects: Objects, sealed: Frozen, store: Objects) -> Frozen:
    """Return today's inputs, with the sealed one in the place of each that differs only by litter.

    A run of format 1 froze litter with the rest.
    """
    inputs = dict(today.inputs)
    for key, new in today.inputs.items():
        old = sealed.inputs.get(key)
        if old is None or not (old.tree and new.tree) or old.digest == new.digest:
            continue
        with suppress(EvidenceError):  # An export may withhold the tree.
            if _listing(store, old.digest) == _listing(objects, new.digest):
                inputs[key] = old
    return replace(today, inputs=inputs)


def _listing(objects: Objects, tree: str) -> dict[bytes, Entry]:
    """Return a tree's entries without its litter, and without the digests that litter changes."""
    return {
        path: entry._replace(digest="") if entry.kind == FOLDER else entry
        for path, entry in walk(objects, tree)
        if not any(map(is_litter, path.split(b"/")))
    }
