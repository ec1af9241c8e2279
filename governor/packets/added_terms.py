"""For the leak scan: the names by which an answer could tell an arm's additions, or its model."""

import re
from collections.abc import Iterator

from governor.model import limits
from governor.model.frozen import Frozen
from governor.seal.store import Objects
from governor.seal.tree import shown, walk

PLUGIN_PATHS = r"(?<![\w~./-])[\w~./-]{0,200}?(?:\.plugins|plugins/cache/arm)/[\w./-]*[\w/]"
MCP_TOOLS = r"\bmcp__[\w-]+"
KINDS = r"(?:MCP server|MCP|server|tool|plugin|subagent|agent|command)"

_PLUGIN_PART = re.compile(r"skills/([^/]+)/SKILL\.md|(?:agents|commands)/(?:.*/)?([^/]+)\.md")


def added_names(objects: Objects, frozen: Frozen, arm: str) -> tuple[set[str], set[str]]:
    """Those of its plugins' skills, and those of all else that it adds."""
    skills, names = set[str](), set(frozen.plan.arms[arm].mcp)
    names |= {given.name for given in (*frozen.plugins(arm), *frozen.subagents(arm)) if given.name}
    for plugin in frozen.plugins(arm):
        for path, _ in walk(objects, plugin.digest):
            if part := _PLUGIN_PART.fullmatch(shown(path)):
                (skills if part[1] else names).add(part[1] or part[2])
                names.add(f"{plugin.name}:{part[1] or part[2]}")
    return skills, names


def differing_models(frozen: Frozen) -> set[str]:
    """Without a provider's prefix. Empty where every arm has the same."""
    models = {frozen.plan.agent_of(arm).model for arm in frozen.plan.arms}
    return {m.rstrip("/").rpartition("/")[2] for m in models if m and len(models) > 1} - {""}


def added_texts(objects: Objects, frozen: Frozen, arm: str) -> Iterator[str]:
    yield frozen.plan.arms[arm].system
    yield from (objects.excerpt(given.digest, limits.MIB)[0] for given in frozen.subagents(arm))
