"""Refuses a workspace whose plugins opencode would run.

No setting turns them off, and they run in its own process, where they could change the requests or
the events that costs are read from.
"""

import re
from collections.abc import Iterator

from governor.model import limits
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, lookup, read_node

_PLUGIN_FOLDERS = (".opencode/plugin", ".opencode/plugins")
_PLUGIN_FILE = re.compile(rb"[^/]*\.[jt]s")
_SETTINGS = (
    *("opencode.json", "opencode.jsonc"),
    *(".opencode/opencode.json", ".opencode/opencode.jsonc"),
)
_LISTS_PLUGINS = re.compile(r'"plugins?"\s*:\s*\[\s*[^\]\s]')


def refuse_opencode_plugins(objects: Objects, frozen: Frozen) -> None:
    """Raise InputError if a starting tree holds a plugin of opencode's."""
    plan = frozen.plan
    starts = {
        frozen.start(case.id, arm): (case.id, arm) for case in plan.cases for arm in plan.arms
    }
    for start, (case, arm) in starts.items():
        path = next(_plugin_paths(objects, start), None)
        if path:
            raise InputError(
                f'case "{case}", arm "{arm}": opencode would run the plugins of {path}, which could '
                f'change what is measured; take it out, or give the workspace exclude = ["{path}"]'
            )


def _plugin_paths(objects: Objects, start: str) -> Iterator[str]:
    """Yield each folder that holds plugins, and each file of settings that lists some."""
    for path in (".opencode", *_PLUGIN_FOLDERS):
        entry = lookup(objects, start, path)
        if entry is None or entry.kind == FILE:
            continue
        if entry.kind != FOLDER:
            yield path  # A link may lead to some.
        elif path in _PLUGIN_FOLDERS and _holds_plugin(objects, entry.digest):
            yield path
    for path in _SETTINGS:
        entry = lookup(objects, start, path)
        if entry and entry.kind == FILE and entry.size:
            text, _ = objects.excerpt(entry.digest, limits.MIB)
            if _LISTS_PLUGINS.search(text):
                yield path


def _holds_plugin(objects: Objects, folder: str) -> bool:
    return any(map(_PLUGIN_FILE.fullmatch, read_node(objects, folder)))
