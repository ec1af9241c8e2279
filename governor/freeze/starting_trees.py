"""Builds the starting tree of each case in each arm, within the limits of a tree."""

from collections.abc import Mapping

from msgspec.structs import replace

from governor.decision.starts import recipe_of
from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.model.frozen import Frozen
from governor.seal.batch import Batch
from governor.seal.capture import require_depth
from governor.seal.tree import (
    EMPTY,
    LINK,
    Entry,
    Survey,
    lookup,
    shown,
)


def with_starts(batch: Batch, frozen: Frozen, survey: Survey) -> Frozen:
    """With the starting trees, which depend on where the plan's agent looks for skills."""
    plan, built, starts = frozen.plan, {}, {}
    for name in plan.arms:
        for case in plan.cases:
            recipe = recipe_of(batch, frozen, case, name)
            if recipe not in built:
                edits = dict(recipe.edits)
                for path in edits:
                    require_depth(path)
                _refuse_links_above(batch, recipe.root, edits)
                try:
                    built[recipe] = recipe.build(batch)
                    survey.measure(built[recipe])
                except EvidenceError as error:
                    if error.kind != "limit":
                        raise
                    raise InputError(
                        f'case "{case.id}" with the files of arm "{name}" is over the limit of '
                        f"{limits.TREE_ENTRIES:,} files, {limits.TREE_BYTES:,} bytes or "
                        f"{limits.TREE_DEPTH} folders deep"
                    ) from None
            starts[f"{case.id}/{name}"] = built[recipe]
    return replace(frozen, starts=starts)


def _refuse_links_above(batch: Batch, root: str, edits: Mapping[bytes, Entry]) -> None:
    """Putting a folder in a link's place would take the link's files from that arm alone."""
    for path in edits if root != EMPTY else ():
        while path := path.rpartition(b"/")[0]:
            if (found := lookup(batch, root, path)) and found.kind == LINK:
                raise InputError(
                    f"{shown(path)} is a link in the workspace, so nothing can be installed under "
                    "it; list it under the workspace's exclude"
                )
