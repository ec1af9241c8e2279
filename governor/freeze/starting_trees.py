"""Builds the starting tree of each case in each arm, within the limits of a tree."""

import os

from msgspec.structs import replace

from governor.decision.starts import starting_tree_of
from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.model.frozen import Frozen
from governor.seal.batch import Batch
from governor.seal.capture import require_depth
from governor.seal.tree import EMPTY, LINK, Survey, lookup, shown


def with_starts(batch: Batch, frozen: Frozen, survey: Survey) -> Frozen:
    """Return the inputs with their starting trees, which depend on where the agent finds skills."""
    built = {}
    starts = {}
    for arm in frozen.plan.arms:
        for case in frozen.plan.cases:
            start = starting_tree_of(batch, frozen, case, arm)
            if start not in built:
                for path, _ in start.edits:
                    require_depth(path)
                    _refuse_links_above(batch, start.root, path)
                try:
                    built[start] = start.build(batch)
                    survey.measure(built[start])
                except EvidenceError as error:
                    if error.kind != "limit":
                        raise
                    raise _over_limit(case.id, arm) from None
            starts[f"{case.id}/{arm}"] = built[start]
    return replace(frozen, starts=starts)


def _refuse_links_above(batch: Batch, root: str, path: bytes) -> None:
    """Refuse a path below a link: a folder in its place would hide its files from one arm alone."""
    if root == EMPTY:
        return
    parent = os.path.dirname(path)
    while parent.strip(b"/"):
        entry = lookup(batch, root, parent)
        if entry and entry.kind == LINK:
            raise InputError(
                f"{shown(parent)} is a link in the workspace, so nothing can be installed under "
                "it; list it under the workspace's exclude"
            )
        parent = os.path.dirname(parent)


def _over_limit(case: str, arm: str) -> InputError:
    return InputError(
        f'case "{case}" with the files of arm "{arm}" is over the limit of '
        f"{limits.TREE_ENTRIES:,} files, {limits.TREE_BYTES:,} bytes or "
        f"{limits.TREE_DEPTH} folders deep"
    )
