"""Skills that a CLI keeps from its model until the user invokes them."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from governor.model import limits
from governor.model.frozen import Frozen, Input
from governor.model.skill_md import FRONT_MATTER, SKILL_FILE
from governor.model.text import as_text
from governor.seal.store import Objects
from governor.seal.tree import FILE, lookup

# By line, because both CLIs accept front matter that is not valid YAML.
_FLAGS = re.MULTILINE | re.IGNORECASE
_MANUAL = re.compile(r"""^["']?disable-model-invocation["']? *: *["']?(true|yes|on|1)\b""", _FLAGS)
_NOT_TYPED = re.compile(r"""^["']?user-invocable["']? *: *["']?(false|no|off|0)\b""", _FLAGS)
_NOT_IMPLICIT = re.compile(r"""^[^#\n]*allow_implicit_invocation["']? *: *false\b""", _FLAGS)
_NAME = re.compile(r"""^name *: *["']?([a-z0-9_-]+)["']? *$""", _FLAGS)


class _Switch(NamedTuple):
    """How one CLI marks such a skill.

    `is_set` tells whether a skill's tree has the `setting`, and `loads_by_name` whether typing the
    skill's name then loads it.
    """

    setting: str
    is_set: Callable[[Objects, str], bool]
    loads_by_name: Callable[[Objects, Input], bool]


def _claude_is_set(objects: Objects, tree: str) -> bool:
    return bool(_MANUAL.search(_front_matter(objects, tree)))


def _claude_loads_by_name(objects: Objects, skill: Input) -> bool:
    return not _NOT_TYPED.search(_front_matter(objects, skill.digest))


def _codex_is_set(objects: Objects, tree: str) -> bool:
    return bool(_NOT_IMPLICIT.search(_text(objects, tree, "agents/openai.yaml")))


def _codex_loads_by_name(objects: Objects, skill: Input) -> bool:
    # Codex goes by the front matter's name, which may have no dot.
    match = _NAME.search(_front_matter(objects, skill.digest))
    return match is not None and match[1] == skill.name


_SWITCHES = {
    "claude": _Switch("disable-model-invocation", _claude_is_set, _claude_loads_by_name),
    "codex": _Switch("allow_implicit_invocation: false", _codex_is_set, _codex_loads_by_name),
}


def is_manual(objects: Objects, kind: str, tree: str) -> bool:
    """Return whether this kind of agent keeps the skill in that tree from its model."""
    return kind in _SWITCHES and _SWITCHES[kind].is_set(objects, tree)


def with_invocations(objects: Objects, frozen: Frozen) -> Frozen:
    """Return the inputs, with each such skill marked with the way that a prompt will invoke it."""
    switch = _SWITCHES.get(frozen.plan.agent.kind)
    if switch is None:
        return frozen
    inputs = dict(frozen.inputs)
    for key, skill in frozen.inputs.items():
        if key.startswith("skill:") and switch.is_set(objects, skill.digest):
            by_name = switch.loads_by_name(objects, skill)
            inputs[key] = replace(skill, invoked="by-name" if by_name else "quoted")
    return replace(frozen, inputs=inputs)


def about_offers(objects: Objects, frozen: Frozen) -> Iterator[str]:
    """Yield a warning for each skill that the model will not be offered."""
    agent = frozen.plan.agent
    switch = _SWITCHES.get(agent.kind)
    if switch is None:
        return
    unforced = [name for name, arm in frozen.plan.arms.items() if not arm.force_load]
    for skill in dict.fromkeys(skill for arm in unforced for skill in frozen.skills(arm)):
        if skill.invoked:
            how = "quote it"
            if skill.invoked == "by-name":
                how = f"invoke it as {agent.traits.mention}{skill.name}"
            yield (
                f"skill {skill.name}: with {switch.setting} the model cannot choose it, so "
                f"its arm's prompts {how}"
            )
        if agent.traits.drops_skill_with_bom and _starts_with_bom(objects, skill.digest):
            yield (
                f"skill {skill.name}: Codex drops a {SKILL_FILE} that starts with a byte order "
                "mark; save it as plain UTF-8"
            )


def _starts_with_bom(objects: Objects, tree: str) -> bool:
    entry = lookup(objects, tree, SKILL_FILE)
    return entry is not None and objects.read(entry.digest).startswith(BOM_UTF8)


def _front_matter(objects: Objects, tree: str) -> str:
    match = FRONT_MATTER.match(_text(objects, tree, SKILL_FILE))
    return match[1] if match else ""


def _text(objects: Objects, tree: str, path: str) -> str:
    entry = lookup(objects, tree, path)
    if entry is None or entry.kind != FILE:
        return ""
    text, _ = objects.excerpt(entry.digest, limits.TEXT_BYTES)
    return as_text(text.encode(), path)
