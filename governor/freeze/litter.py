"""What file managers, editors and test runs leave in a folder. It is no part of any input."""

import os
import re

from msgspec.structs import replace

from governor.model.errors import EvidenceError
from governor.model.frozen import Frozen
from governor.packets.diffs import CACHES
from governor.seal import files
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, Entry, walk

_SWAP = re.compile(rb"\..+\.sw[op]|\.#.+|.+\.\w+~")


def is_litter(name: bytes) -> bool:
    if name == b".hidden":  # A file manager reads this one, but a person writes it.
        return False
    return name in CACHES or bool(_SWAP.fullmatch(name)) or files.is_litter(os.fsdecode(name))


def but_for_litter(today: Frozen, objects: Objects, sealed: Frozen, store: Objects) -> Frozen:
    """Today's inputs, with the sealed one in the place of each that differs only by litter.

    A run of format 1 froze litter with the rest.
    """
    inputs = dict(today.inputs)
    for key, now in today.inputs.items():
        if (was := sealed.inputs.get(key)) and was.tree and now.tree and was.digest != now.digest:
            try:
                if _listing(store, was.digest) == _listing(objects, now.digest):
                    inputs[key] = was
            except EvidenceError:  # An export may withhold the tree.
                continue
    return replace(today, inputs=inputs)


def _listing(objects: Objects, tree: str) -> dict[bytes, Entry]:
    return {
        path: entry._replace(digest="") if entry.kind == FOLDER else entry
        for path, entry in walk(objects, tree)
        if not any(map(is_litter, path.split(b"/")))
    }
