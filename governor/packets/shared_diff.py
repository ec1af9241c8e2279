"""The diff of a whole workspace, whose size limit is shared between the files, source first."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET

from governor.decision.patches import change_of
from governor.decision.spans import shown_patch
from governor.model import limits
from governor.model.packet import Artifact
from governor.model.sources import Span
from governor.packets.diffs import COMPARED_BYTES, FilePatch, file_patch, is_folder, work
from governor.packets.ignored import IgnoredInTree
from governor.seal.store import Objects
from governor.seal.tree import KIND_NAMES, shown

_MOST_FILES = 500
_ALL_PATCH_BYTES = 64 * limits.MIB
_WHOLE_LINE_BYTES = 200  # A cut moves back this far at most, to end on a whole line.
_GENERATED = re.compile(
    rb"(?:[.-]lock(?:\.json|\.yaml|b)?|\.min\.(?:js|css)|\.map|\.log|go\.sum|shrinkwrap\.json)$"
    rb"|(?:^|/)(?:dist|build|target|vendor|coverage|node_modules|\.?venv)(?:/|$)"
)


class SharedPatch(NamedTuple):
    """One file's whole patch, of which the first `keep` bytes fit the limit."""

    path: str
    data: bytes
    keep: int


class SharedPatches(NamedTuple):
    """A trial's patches and its changed paths. `cut` says that either was shortened."""

    patches: list[SharedPatch]
    artifacts: tuple[Artifact, ...]
    cut: bool


class Changes(NamedTuple):
    """A trial's diff and its changed paths. `cut` says that either was shortened."""

    diff: str
    artifacts: tuple[Artifact, ...]
    cut: bool


def is_generated(path: bytes) -> bool:
    """Return whether the path looks like a lock file, a log or the output of a build."""
    return bool(_GENERATED.search(path))


def shares(sizes: Sequence[int], limit: int) -> list[int]:
    """Share the limit equally. What a small size leaves over goes to the others."""
    given = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], limit // (len(sizes) - done))
        limit -= given[index]
    return given


def shared_diff(
    objects: Objects,
    before: str | None,
    after: str | None,
    leave_out: tuple[bytes, ...],
    limit: int,
    most: int = _MOST_FILES,
) -> Changes:
    """Return the diff of two trees with nothing masked, for a reader who knows the arms."""
    found = shared_patches(objects, before, after, leave_out, limit, most)
    diff = ""
    for _, data, keep in found.patches:
        diff += shown_patch(data, (Span(keep, len(data), "cut"),) if keep < len(data) else ())
    return Changes(diff, found.artifacts, found.cut)


def shared_patches(
    objects: Objects,
    before: str | None,
    after: str | None,
    leave_out: tuple[bytes, ...],
    limit: int,
    most: int = _MOST_FILES,
) -> SharedPatches:
    """Return the patches of up to `most` files, whose hunks share `limit` bytes.

    Generated and ignored files come last, and share a tenth of the limit at most.
    """
    is_ignored = IgnoredInTree(objects, after)
    changed = list(work(objects, before, after, leave_out))
    generated = {path for path, _, _ in changed if is_generated(path) or is_ignored(path)}
    changed.sort(key=lambda change: change[0] in generated)
    artifacts = []
    first: list[tuple[str, FilePatch]] = []
    last: list[tuple[str, FilePatch]] = []
    room = _ALL_PATCH_BYTES
    for path, old, new in changed[:most]:
        name = shown(path)
        counts = None
        if not is_folder(old, new):
            patch = file_patch(objects, name, old, new, max(0, min(room, COMPARED_BYTES)))
            (last if path in generated else first).append((name, patch))
            room -= len(patch.hunks)
            counts = patch.counts
        added, removed = counts or (UNSET, UNSET)
        kind = next(KIND_NAMES[entry.kind] for entry in (new, old) if entry)
        artifacts.append(Artifact(name, change_of(old, new), kind, added, removed))
    given = shares([len(patch.hunks) for _, patch in first], limit)
    left = min(limit - sum(given), limit // 10)
    given += shares([len(patch.hunks) for _, patch in last], left)
    patches = [
        SharedPatch(name, patch.data, len(patch.header) + _whole_lines(patch.hunks, share))
        for (name, patch), share in zip(first + last, given, strict=True)
    ]
    is_cut = len(changed) > most or any(patch.keep < len(patch.data) for patch in patches)
    return SharedPatches(patches, tuple(artifacts), is_cut)


def _whole_lines(hunks: bytes, share: int) -> int:
    """Return how many bytes of the hunks to show."""
    line_start = hunks.rfind(b"\n", 0, share) + 1
    return line_start if share - line_start <= _WHOLE_LINE_BYTES else share
