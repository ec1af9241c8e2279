"""What differs between two trees, and what they make together."""

from collections.abc import Iterator

from governor.seal.memory import Writable
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, Entry, folder, put_node, read_node, require_depth


def changes(
    objects: Objects, before: str | None, after: str | None, prefix: bytes = b""
) -> Iterator[tuple[bytes, Entry | None, Entry | None]]:
    """Yield each path whose own entry differs, with both entries. Equal subtrees are not read."""
    if before == after:
        return
    require_depth(prefix)
    old_node = read_node(objects, before) if before else {}
    new_node = read_node(objects, after) if after else {}
    for name in sorted(old_node.keys() | new_node.keys()):
        old = old_node.get(name)
        new = new_node.get(name)
        is_same_folder = old and new and old.kind == new.kind == FOLDER and old.mode == new.mode
        if old != new and not is_same_folder:
            yield prefix + name, old, new
        yield from changes(objects, _subtree(old), _subtree(new), prefix + name + b"/")


def overlay(batch: Writable, tree: str, top: str) -> str:
    """Return both trees in one. Folders merge, and otherwise the top one wins."""
    node = read_node(batch, tree)
    for name, entry in read_node(batch, top).items():
        under = node.get(name)
        if under and under.kind == entry.kind == FOLDER:
            entry = folder(overlay(batch, under.digest, entry.digest), entry.mode)
        node[name] = entry
    return put_node(batch, node)


def _subtree(entry: Entry | None) -> str | None:
    return entry.digest if entry and entry.kind == FOLDER else None
