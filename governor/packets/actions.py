"""What the agent did, as a list that does not tell whether it had a skill."""

import re

import msgspec

from governor.model.errors import EvidenceError
from governor.packets.blind_text import Cleaner
from governor.seal.store import Objects
from governor.state.attempts import Trial

_CHARS = 400
_STEPS = re.compile(r"(\s*(?:&&|\|\||;|\n)\s*)")
_LOOKING = re.compile(r"\W*(?:cat|sed|head|tail|nl|less|wc|ls|tree|find|rg|grep|awk|cd|test)\b")
_HOMES = re.compile(r"(?<![\w.])\.(?:agents|claude|codex)/?(?![\w/])")


def actions_of(
    objects: Objects, trial: Trial, cleaner: Cleaner, limit: int
) -> tuple[tuple[str, ...] | None, bool]:
    """None where the agent does not tell. The flag says that the list was shortened."""
    if not (sealed := [call.actions for call in trial.work if call.actions]):
        return None, False
    kept = list[str]()
    for action in (action for digest in sealed for action in _read(objects, digest)):
        if (work := _without_loading(action, cleaner)) is None:
            continue
        text = cleaner.name(work)
        text = text if len(text) <= _CHARS else text[:_CHARS] + " …"
        if (limit := limit - len(text.encode())) < 0:
            return tuple(kept), True
        kept.append(text)
    return tuple(kept), False


def _read(objects: Objects, digest: str) -> list[str]:
    try:
        return msgspec.json.decode(objects.read(digest), type=list[str])
    except msgspec.DecodeError as error:
        raise EvidenceError("malformed", f"store: actions {digest}: {error}") from None


def _without_loading(action: str, cleaner: Cleaner) -> str | None:
    """Reading an arm's files is loading. Running one of its scripts is work."""

    def is_own(text: str) -> bool:
        return bool(cleaner.terms.paths.search(text) or _HOMES.search(text))

    tool, _, what = action.partition(": ")
    if tool == "Skill" or (tool in ("Read", "Glob", "Grep") and is_own(what)):
        cleaner.note("removed", action)
        return None
    if tool.startswith("mcp__"):  # It is work, but only an arm with that server can do it.
        cleaner.note("flagged", tool)
    if tool != "Bash":
        return action
    parts, kept = ["", *_STEPS.split(what)], ""
    for joint, step in zip(parts[::2], parts[1::2], strict=True):
        if _LOOKING.match(step) and is_own(step):
            cleaner.note("removed", step)
        else:
            kept += joint + step if kept else step
    return f"{tool}: {kept}" if kept.strip() not in ("", "true") or kept == what else None
