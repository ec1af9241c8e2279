"""Where the files of a case in evals.json go in its workspace."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import takewhile

from governor.formats.mentions import mentions

_OWN_FOLDERS = re.compile(r"^(evals/)?((files|fixtures|inputs)/)?(?=.)", re.IGNORECASE)


def places_of(prompt: str, written: Mapping[str, str], beside: str = "evals") -> dict[str, str]:
    """Each source's place: where the prompt says, or else its name less the evals' own folders.

    `written` gives each source as the case spelled it, and `beside` is the evals file's folder.
    """
    inside = [m for m in mentions(prompt) if not re.match(r"[/~$]|\w:|.*\.\.", m.path)]
    said = [m.path.rstrip("/") for m in inside if not m.is_output]
    own = "" if beside == "evals" else f"{beside}/"
    short = {source: _OWN_FOLDERS.sub("", source.removeprefix(own)) for source in written}
    named: dict[str, str] = {}
    for source, spelled in written.items():
        for path in sorted((source, spelled, short[source]), key=len, reverse=True):
            if ".." not in path and re.search(rf"(?<![\w/.-])(\./)?{re.escape(path)}", prompt):
                named.setdefault(source, path)
    moves = {}
    for source in sorted(written.keys() - named.keys()):
        name = os.path.basename(source)
        alike = [path for path in said if os.path.basename(path) == name]
        free = [path for path in alike if path not in named.values()]
        if best := max(free, key=lambda each: _shared_end(each, source), default=None):
            shared = _shared_end(best, short[source])
            old, new = (
                "".join(f"{p}/" for p in s.split("/")[:-shared]) for s in (short[source], best)
            )
            together = all(each.startswith(old) for each in short.values())
            if together and old:  # Files that lie side by side stay so.
                moves[old] = new
            if together or "/" in best:
                named[source] = best
    placed: dict[str, str] = {}
    for source, path in short.items():
        old = next(iter(moves), "")
        path = named.get(source, moves.get(old, "") + path.removeprefix(old))
        placed[source] = source if path in placed.values() else path
    return placed


def _shared_end(one: str, other: str) -> int:
    """How many names the two paths end in alike."""
    names = zip(*(reversed(path.split("/")) for path in (one, other)), strict=False)
    return len(list(takewhile(lambda both: both[0] == both[1], names)))


def files_in(group: object) -> Iterator[tuple[str, str | None, str | None]]:
    """Each path, with its content if that is written out, and its place if that is named."""
    if isinstance(group, list):
        for each in group:
            yield from files_in(each)
    elif not isinstance(group, Mapping):
        yield from [(str(group), None, None)] if group else []
    elif source := _under(group, "source", "src", "from"):
        yield source, None, _under(group, "dest", "destination", "target", "to", "path", "name")
    elif path := _under(group, "path", "name"):
        yield path, _content(group.get("content")), _under(group, "dest", "destination", "target")
    else:
        yield from ((str(path), _content(content), str(path)) for path, content in group.items())


def _under(table: Mapping[str, object], *keys: str) -> str | None:
    return next((text for key in keys if isinstance(text := table.get(key), str) and text), None)


def _content(given: object) -> str | None:
    if given is None or isinstance(given, str):
        return given
    return json.dumps(given, ensure_ascii=False, indent=2)
