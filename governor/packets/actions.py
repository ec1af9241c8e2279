"""What the agent did, as a list of its tool calls without the loading of a skill."""

import re

from governor.decision.spans import MOST_REMOVED
from governor.model.sources import Span, Spans
from governor.packets.masking import Masker

_ACTION_BYTES = 1000
_STEP_ENDS = re.compile(r"&&|\|\||;|\n")
_READS = re.compile(r"\W*(?:cat|sed -n|head|tail|nl|less|wc|ls|tree|find|rg|grep|cd|test)\b")
_DOES_MORE = re.compile(
    r"(?<!2)>|\$\(|`|-exec|-delete|\|(?!\s*(?:head|tail|sed -n|wc|sort|grep|rg|cat|nl)\b)"
)
_SKILL_HOME = re.compile(
    r"(?<![\w.])\.(?:agents|claude|codex|opencode|\*)(?:/skills?\b|/?(?![\w/]))"
)


def action_spans(actions: list[bytes], masker: Masker, limit: int) -> tuple[Spans, ...]:
    """Return the spans of each action. Once `limit` bytes are shown, the list ends with a cut."""
    edits: list[Spans] = []
    for action in actions:
        size = len(action)
        text = action.decode()
        if size <= MOST_REMOVED and _only_loads(text, masker):
            masker.found["remove", text] += 1
            edits.append((Span(0, size, "remove"),))
            continue
        if min(size, _ACTION_BYTES) > limit:
            edits.append((Span(0, size, "cut"),))
            break
        edits.append(masker.literal(action, size, _ACTION_BYTES))
        limit -= min(size, _ACTION_BYTES)
    return tuple(edits)


def _only_loads(action: str, masker: Masker) -> bool:
    """Return whether the action does nothing but read what an arm installs.

    Running a skill's script is work. So is a command that reads the skill and does something else.
    """
    tool, _, argument = action.partition(": ")
    if tool == "Skill":
        return True
    if tool in ("Read", "Glob", "Grep"):
        return _is_about_an_arm(argument, masker)
    if tool != "Bash":
        return False
    steps = [step for step in _STEP_ENDS.split(argument) if step.strip() not in ("", "true")]
    return bool(steps) and all(
        _READS.match(step) and not _DOES_MORE.search(step) and _is_about_an_arm(step, masker)
        for step in steps
    )


def _is_about_an_arm(text: str, masker: Masker) -> bool:
    patterns = masker.patterns
    found = patterns.paths.search(text) or _SKILL_HOME.search(text)
    if found:
        return found[0] not in patterns.case.text
    words = [word.strip("'\"") for word in text.split()]
    return any(f"/{word}".endswith(f"/{path}") for word in words for path in patterns.installed)
