"""Reads a plugin of Claude Code or Codex, from its frozen tree."""

import os
import posixpath
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from governor.formats.subagent import parse_subagent
from governor.model import limits
from governor.model.codec import Struct
from governor.model.errors import InputError
from governor.model.skill_md import SKILL_FILE
from governor.model.text import as_text
from governor.seal.store import Objects
from governor.seal.tree import FILE, shown, walk
from governor.seal.user_files import read_text

T = TypeVar("T")

MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class McpConnection(msgspec.Struct, frozen=True, omit_defaults=True):
    """An MCP server as `.mcp.json` describes it."""

    type: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}


def with_variables(env: Mapping[str, str], text: str) -> str:
    """Fill in each `${NAME}` and `${NAME:-DEFAULT}` in a server's setting, as Claude Code does."""

    def value_of(variable: re.Match[str]) -> str:
        name, default = variable.groups()
        return env.get(name, variable[0] if default is None else default)

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value_of, text)


class _Handler(msgspec.Struct):
    type: str = "command"
    command: str = ""


class _Group(msgspec.Struct):
    hooks: list[_Handler] = []


class _Manifest(msgspec.Struct, rename="camel"):
    name: str
    agents: str | list[str] = []
    commands: object = None
    hooks: object = None
    mcp_servers: object = None


class Plugin(Struct, frozen=True):
    """What a plugin adds to an agent.

    `hooks` has the commands of each event, and `agents` the model that each subagent names.
    """

    name: str
    skills: tuple[str, ...]
    commands: tuple[str, ...]
    agents: dict[str, str | None]
    hooks: dict[str, list[str]]
    servers: dict[str, McpConnection]

    @property
    def label(self) -> str:
        """The plugin as a message names it."""
        return f"the plugin {self.name}"


def is_plugin(folder: Path) -> bool:
    """Return whether a folder has a plugin's manifest."""
    return any(os.path.isfile(folder / manifest) for manifest in MANIFESTS)


def plugin_name(folder: Path) -> str:
    """Return the name in the manifest of the plugin in a folder."""
    file = next(folder / name for name in MANIFESTS if os.path.isfile(folder / name))
    return _parse_manifest(read_text(file), str(file)).name


def read_plugin(objects: Objects, tree: str) -> Plugin:
    """Read a frozen plugin. Raise InputError for anything that the CLIs would silently skip."""
    files = _PluginFiles(objects, tree)
    manifest = files.manifest
    hooks: dict[str, list[str]] = {}
    for event, groups in files.entries("hooks", "hooks/hooks.json", manifest.hooks, list[_Group]):
        handlers = [handler for group in groups for handler in group.hooks]
        hooks.setdefault(event, []).extend(each.command or each.type for each in handlers)
    agents = [parse_subagent(files.text(path), path) for path in files.subagent_pages()]
    servers = files.entries("mcpServers", ".mcp.json", manifest.mcp_servers, McpConnection)
    return Plugin(
        name=manifest.name,
        skills=files.names_matching(f"skills/([^/]+)/{re.escape(SKILL_FILE)}"),
        commands=files.names_matching(r"commands/(.+)\.md"),
        agents={agent.name: agent.model for agent in agents},
        hooks=hooks,
        servers=dict(servers),
    )


class _PluginFiles:
    """The files of a frozen plugin, and its manifest."""

    def __init__(self, objects: Objects, tree: str) -> None:
        self._objects = objects
        self._files = {
            shown(path): entry for path, entry in walk(objects, tree) if entry.kind == FILE
        }
        manifests = [name for name in MANIFESTS if name in self._files]
        if not manifests:
            raise InputError(f"it is no plugin, because it has no {' or '.join(MANIFESTS)}")
        self._manifest_path = manifests[0]
        self.manifest = _parse_manifest(self.text(self._manifest_path), self._manifest_path)

    def text(self, path: str) -> str:
        entry = self._files.get(posixpath.normpath(path))
        if entry is None:
            raise InputError(f"its manifest names {path}, which is not a file in it")
        if entry.size > limits.TEXT_BYTES:
            raise InputError(f"{path} is over the limit of {limits.TEXT_BYTES:,} bytes")
        data = self._objects.read(entry.digest)
        if data.startswith(BOM_UTF8) and not path.endswith(".md"):
            raise InputError(
                f"{path} starts with a byte order mark, for which the CLIs drop the plugin; save "
                "it as plain UTF-8"
            )
        return as_text(data, path)

    def names_matching(self, pattern: str) -> tuple[str, ...]:
        """Return the pattern's group in each path that it matches."""
        matches = (re.fullmatch(pattern, path) for path in self._files)
        return tuple(match[1] for match in matches if match)

    def subagent_pages(self) -> Iterator[str]:
        named = self.manifest.agents
        if isinstance(named, str):
            named = [named]
        places = tuple(f"{posixpath.normpath(place)}/" for place in named or ["agents"])
        for path in self._files:
            if path.endswith(".md") and f"{path}/".startswith(places):
                yield path

    def entries(
        self, key: str, default_file: str, declared: object, kind: type[T]
    ) -> Iterator[tuple[str, T]]:
        """Yield the entries of the default file, and of the files and tables in the manifest.

        A table may be wrapped in an object, under `key`.
        """
        if declared is None:
            declared = []
        sources = declared if isinstance(declared, list) else [declared]
        paths = [posixpath.normpath(each) for each in sources if isinstance(each, str)]
        if default_file in self._files:
            paths.insert(0, default_file)
        tables = [(path, _parse_json(self.text(path), path)) for path in dict.fromkeys(paths)]
        tables += [(self._manifest_path, each) for each in sources if not isinstance(each, str)]
        for path, table in tables:
            inner = table.get(key, table) if isinstance(table, dict) else table
            for name, value in _convert(inner, dict[str, object], path).items():
                yield name, _convert(value, kind, f"{path}: {name}")


def _parse_manifest(text: str, path: str) -> _Manifest:
    manifest = _convert(_parse_json(text, path), _Manifest, path)
    if not _NAME.fullmatch(manifest.name):
        raise InputError(f"{path}: the name must be up to 64 letters, digits, - or _")
    return manifest


def _parse_json(text: str, path: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _convert(value: object, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}") from None
