"""Refuses an arm's files that the plan's CLI would not act on: the arm would equal the baseline."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from governor.freeze.manual_skills import is_manual
from governor.freeze.opencode_plugins import refuse_opencode_plugins
from governor.model import limits
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.skill_md import SKILL_FILE
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, Entry, lookup, shown, walk

_NO_MCP = "a workspace's MCP servers are off in a trial; give each under the arm's mcp"
_NO_PLUGINS = "a workspace's plugins are off in a trial; list the folder under the arm's plugins"
_AS_SKILL = "list the skill's folder under the arm's skills"
_OTHERS_INSTRUCTIONS = (
    *("gemini.md", ".cursorrules", ".cursor/rules/*", ".windsurfrules", ".clinerules"),
    *(".github/copilot-instructions.md", "claude.local.md", "agents.override.md"),
    *("claude.md", "agents.md", ".claude/claude.md", ".codex/agents.md", ".agents/agents.md"),
)
# The first rule that matches a path counts. Those without a reason name what the CLI does read.
_COMMON = [
    ((".mcp.json", ".*/mcp.json", ".*/.mcp.json"), _NO_MCP),
    (
        (".claude/plugins/*", ".agents/plugins/*", ".claude-plugin/*", ".codex-plugin/*"),
        _NO_PLUGINS,
    ),
    (
        (".claude/agents/*", ".codex/agents/*"),
        "a workspace's nested agents are off in a trial; list the file under the arm's subagents",
    ),
    ((".*/skills/*", SKILL_FILE), f"it is no skill to this CLI; {_AS_SKILL}"),
]
_RULES = {
    "claude": [
        (("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/skills/*/*"), ""),
        *_COMMON,
        (_OTHERS_INSTRUCTIONS, "Claude Code does not read it in a trial; name it CLAUDE.md"),
        (
            (".claude/settings.local.json", ".claude/hooks.json", ".claude.json", ".codex/*"),
            "a workspace's settings come from .claude/settings.json alone; or use the arm's hooks",
        ),
    ],
    "codex": [
        (("AGENTS.md", "AGENTS.override.md", ".agents/skills/*/*", ".codex/skills/*/*"), ""),
        *_COMMON,
        (_OTHERS_INSTRUCTIONS, "Codex does not read it; name it AGENTS.md"),
        (
            (".codex/*",),
            "Codex takes no settings, hooks or rules from a trial's workspace; use the arm's "
            "agent, mcp and hooks",
        ),
        ((".claude/*",), "Codex does not read Claude Code's folder"),
    ],
    "opencode": [
        (("AGENTS.md", "CLAUDE.md", ".agents/skills/*/*", ".claude/skills/*/*"), ""),
        ((".opencode/skills/*/*", ".opencode/skill/*/*"), ""),
        *_COMMON,
        (_OTHERS_INSTRUCTIONS, "opencode does not read it; name it AGENTS.md"),
        (
            ("opencode.json", "opencode.jsonc", ".opencode/*"),
            "opencode takes no settings, agents or tools from a trial's workspace",
        ),
        ((".claude/*", ".codex/*"), "opencode does not read another CLI's settings"),
    ],
}


class _Reading(NamedTuple):
    """How one CLI reads a workspace, beyond what its rules say of single paths."""

    outranked: dict[str, tuple[str, ...]]  # Files of instructions, and those read in their place.
    reads_claude_folder: bool = False  # It takes settings and agents from .claude/.
    runs_opencode_plugins: bool = False


_READINGS = {
    "claude": _Reading({"AGENTS.md": ("CLAUDE.md", ".claude/CLAUDE.md")}, reads_claude_folder=True),
    "codex": _Reading({"AGENTS.md": ("AGENTS.override.md",)}),
    "opencode": _Reading(
        {"AGENTS.md": (), "CLAUDE.md": ("AGENTS.md",)}, runs_opencode_plugins=True
    ),
}
_SETTINGS = ".claude/settings.json"
_FROM_PLAN = "the plan decides that; set model, reasoning, base_url or sandbox in the arm's agent"
_INERT_SETTINGS = {
    "model": _FROM_PLAN,
    "env.ANTHROPIC_MODEL": _FROM_PLAN,
    "env.ANTHROPIC_BASE_URL": _FROM_PLAN,
    "permissions.defaultMode": _FROM_PLAN,
    "mcpServers": _NO_MCP,
    "enableAllProjectMcpServers": _NO_MCP,
    "enabledMcpjsonServers": _NO_MCP,
    "enabledPlugins": _NO_PLUGINS,
    "extraKnownMarketplaces": _NO_PLUGINS,
    "autoMemoryEnabled": "memory is off in a trial",
}
_EFFORT = dict.fromkeys(("effortLevel", "env.CLAUDE_CODE_EFFORT_LEVEL"), _FROM_PLAN)


def refuse_inert(objects: Objects, frozen: Frozen) -> None:
    """Raise InputError for a file of an arm that the CLI would ignore.

    A file that every arm has alike is no part of what is compared, so it may stay.
    """
    plan = frozen.plan
    if plan.agent.kind not in _RULES:
        return
    if _READINGS[plan.agent.kind].runs_opencode_plugins:
        refuse_opencode_plugins(objects, frozen)
    for name in plan.arms:
        arm = _ArmFiles(objects, frozen, name)
        for path, entry in arm.files():
            why = arm.why_inert(path, entry)
            if why and any(lookup(objects, start, path) != entry for start in arm.every_arms_start):
                raise InputError(f'arm "{name}": {path} would have no effect: {why}')


class _ArmFiles:
    """One arm's starting trees, as its CLI reads them."""

    def __init__(self, objects: Objects, frozen: Frozen, arm: str) -> None:
        plan = frozen.plan
        self.every_arms_start = [frozen.start(plan.cases[0].id, name) for name in plan.arms]
        self._objects = objects
        self._agent = plan.agent
        self._reading = _READINGS[plan.agent.kind]
        self._sets_reasoning = bool(plan.agent_of(arm).reasoning)
        self._places = plan.arms[arm].files
        self._starts = list(dict.fromkeys(frozen.start(case.id, arm) for case in plan.cases))

    def files(self) -> Iterator[tuple[str, Entry]]:
        """Yield each file that the arm's `files` put in the workspace."""
        for place in self._places:
            entry = self._lookup(place)
            if entry is None:
                continue
            if entry.kind != FOLDER:
                yield place, entry
                continue
            for path, inner in walk(self._objects, entry.digest):
                if inner.kind != FOLDER:
                    yield f"{place}/{shown(path)}", inner

    def why_inert(self, path: str, entry: Entry) -> str | None:
        """Return why the CLI would ignore the file, or None if it may act on it."""
        folder, _, name = path.rpartition("/")
        if name == SKILL_FILE and self._is_manual_skill(folder):
            return f"the model is not offered this skill; {_AS_SKILL}, and it is invoked"
        if self._reading.reads_claude_folder:
            if self._is_nested_skill(path):
                return f"Claude Code looks only one folder deep for skills; {_AS_SKILL}"
            if folder == ".claude/agents" and self._is_started(name):
                return None
            if path == _SETTINGS and entry.kind == FILE:
                inert = _INERT_SETTINGS | (_EFFORT if self._sets_reasoning else {})
                return _about_settings(self._objects, entry, self.every_arms_start, inert)
        if path in self._reading.outranked:
            return self._why_outranked(path, entry, by=self._reading.outranked[path])
        why = _reason_by_rule(self._agent.kind, path)
        return why if why and not self._is_included(path, entry) else None

    def _lookup(self, path: str) -> Entry | None:
        return lookup(self._objects, self._starts[0], path)

    def _is_manual_skill(self, folder: str) -> bool:
        if folder.rpartition("/")[0] != self._agent.skills_folder:
            return False
        skill = self._lookup(folder)
        return skill is not None and is_manual(self._objects, self._agent.kind, skill.digest)

    def _is_nested_skill(self, path: str) -> bool:
        match = re.fullmatch(rf"(\.claude/skills/[^/]+)/.+/{SKILL_FILE}", path)
        return match is not None and self._lookup(f"{match[1]}/{SKILL_FILE}") is None

    def _is_started(self, file: str) -> bool:
        """Return whether the settings or a skill's front matter name this agent, so that it runs."""
        naming = re.compile(rf"""\bagent["']? *: *["']?{re.escape(file.removesuffix(".md"))}\b""")
        folder = self._lookup(".claude")
        if folder is None:
            return False
        for path, entry in walk(self._objects, folder.digest):
            may_name = entry.kind == FILE and shown(path).endswith((SKILL_FILE, "settings.json"))
            if may_name and naming.search(self._text(entry)):
                return True
        return False

    def _why_outranked(self, path: str, entry: Entry, *, by: tuple[str, ...]) -> str | None:
        """Return a reason if, in every case, the CLI reads one of `by` in this file's place."""
        readers = [self._present(start, by) for start in self._starts]
        for files in readers:
            if not files or any(self._leads_to(file, path, entry) for file in files.values()):
                return None
        return f"{next(iter(readers[0]))} is read in its place; put the text there"

    def _is_included(self, path: str, entry: Entry) -> bool:
        """Return whether the instructions that the CLI does read lead to this page."""
        if not path.endswith(".md"):
            return False
        names = ("AGENTS.md", *self._reading.outranked["AGENTS.md"])
        files = self._present(self._starts[0], names).values()
        return any(self._leads_to(file, path, entry) for file in files)

    def _present(self, start: str, names: tuple[str, ...]) -> dict[str, Entry]:
        entries = {name: lookup(self._objects, start, name) for name in names}
        return {name: entry for name, entry in entries.items() if entry}

    def _leads_to(self, file: Entry, path: str, entry: Entry) -> bool:
        """Return whether `file` is a copy of the entry at this path, a link to it, or names it."""
        if file.kind != FILE:
            return path in shown(file.target)
        return file.digest == entry.digest or path in self._text(file)

    def _text(self, entry: Entry) -> str:
        return self._objects.excerpt(entry.digest, limits.MIB)[0]


def _reason_by_rule(kind: str, path: str) -> str | None:
    for patterns, why in _RULES[kind]:
        # The CLI reads only an exact name, but a file in another letter case was meant as one too.
        spellings = (path, path.lower()) if why else (path,)
        if any(fnmatchcase(spelling, pattern) for spelling in spellings for pattern in patterns):
            return why
    return None


def _about_settings(
    objects: Objects, entry: Entry, starts: list[str], inert: dict[str, str]
) -> str | None:
    """Return a reason if the arms differ in a setting that has no effect."""
    settings = _settings(objects, entry)
    if settings is None:
        return "it is not a JSON object, and Claude Code would skip it without a word"
    others = [_settings(objects, lookup(objects, start, _SETTINGS)) or {} for start in starts]
    for key in inert:
        if key in settings and any(other.get(key) != settings[key] for other in others):
            return f'it sets "{key}", and {inert[key]}'
    return None


def _settings(objects: Objects, entry: Entry | None) -> dict[str, object] | None:
    """Return the settings of the first two levels by dotted name, or None for a bad file."""
    if entry is None or entry.kind != FILE or not entry.size:
        return {}
    try:
        top = json.loads(objects.excerpt(entry.digest, limits.TEXT_BYTES)[0].lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(top, dict):
        return None
    settings = dict(top)
    for name, table in top.items():
        if isinstance(table, dict):
            settings |= {f"{name}.{key}": value for key, value in table.items()}
    return settings
