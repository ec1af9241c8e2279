"""The `claude` agent: Claude Code in print mode."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from governor.agents.claude_additions import given, is_plugins
from governor.agents.claude_stream import read_stream, retry_in
from governor.agents.cli_agent import CliInput, CodingAgent, keys_in_environment, payer_note
from governor.agents.cli_retries import Retry
from governor.agents.protocol import Reply, Request
from governor.agents.transcript import Transcript
from governor.model import limits
from governor.model.skill_md import FRONT_MATTER, SKILL_FILE
from governor.model.text import as_text
from governor.seal.files import read_regular

_ANTHROPIC = "https://api.anthropic.com"
_GATEWAY_TOKEN, _HEADERS = "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"
_SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_LOGINS = ("ANTHROPIC_API_KEY", _SUBSCRIPTION_TOKEN, _GATEWAY_TOKEN)
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # It would wait ten minutes after its answer for a server that it had left running.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    # With this it still waits out a 429 or a 529, announces each wait, and retries nothing else.
    "CLAUDE_CODE_RETRY_WATCHDOG": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")
_READING_TURNS = 20
_UNLISTED = re.compile(r"^(user-invocable|paths)\s*:", re.MULTILINE)


class Claude(CodingAgent):
    @property
    def _url(self) -> str:
        return _root(self.agent.base_url or _ANTHROPIC)

    def logins(self) -> dict[str, str]:
        lines = self._headers().get(_HEADERS, "").split("\n")
        headers = {
            f"{_HEADERS}_{n}": line.partition(":")[2].strip() for n, line in enumerate(lines)
        }
        known = super().logins() | keys_in_environment(*_LOGINS) | headers
        return {name: value for name, value in known.items() if value}

    def _keys(self) -> dict[str, str]:
        """The one that pays comes first. Claude Code would send a gateway all that it is given."""
        first = () if self._url == _ANTHROPIC else (_GATEWAY_TOKEN,)
        return keys_in_environment(*first, *_LOGINS)

    def _headers(self) -> dict[str, str]:
        """They can hold a gateway's key, so they go only where this shell sends them."""
        return keys_in_environment(_HEADERS) if self._url == _shells_url() else {}

    def notes(self) -> Iterator[str]:
        yield from payer_note("Claude Code", list(self._keys()))
        if self.agent.base_url is None and _shells_url() != _ANTHROPIC:
            yield (
                "ANTHROPIC_BASE_URL is set, but the plan has no base_url, so the prompts and the "
                "login go to Anthropic"
            )

    def subscription(self) -> str | None:
        return "Claude" if next(iter(self._keys()), None) == _SUBSCRIPTION_TOKEN else None

    def ready(self) -> None:
        if not self._keys():
            self.require_login(
                "Claude Code has no login: set ANTHROPIC_API_KEY, or for a subscription set "
                "CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints"
            )

    def destination(self) -> str:
        return f"{self.agent.base_url or 'Anthropic'}, through Claude Code"

    def arguments(self) -> list[str]:
        agent, writes = self.agent, self.agent.sandbox != "read-only"
        return [
            *("-p", "--output-format", "stream-json", "--verbose"),
            f"--model={agent.model}",
            *([f"--effort={agent.reasoning}"] if agent.reasoning else []),
            *("--permission-mode", "acceptEdits" if writes else "dontAsk"),
            *("--allowedTools", "Bash,Skill" if writes else "Skill"),
            *("--tools", "Bash,Read,Edit,Write,Skill" if writes else "Read,Glob,Grep,Skill"),
            *("--setting-sources", "project", "--strict-mcp-config"),
        ]

    def start(self, request: Request) -> Reply:
        box, key = request.box, dict(list(self._keys().items())[:1])
        env = _ENVIRONMENT | {"ANTHROPIC_BASE_URL": self._url}
        if key:
            env |= {name: "" for name in _LOGINS if name not in key}
        if self.agent.reasoning:
            env["CLAUDE_CODE_EFFORT_LEVEL"] = self.agent.reasoning
        # Claude Code looks for skills up to the nearest .git, and for instructions up to the root.
        if not os.path.lexists(box.work / ".git"):
            (box.work / ".git").mkdir()
        above = (
            re.sub(r"[^\w/.-]", "?", str(p)).rstrip("/") for p in Path(box.seen(box.work)).parents
        )
        settings = {
            "env": env,  # Here it also outranks the workspace's own .claude/settings.json.
            "disableBundledSkills": True,
            "enabledPlugins": {"cc-plugin-plugin-authoring@builtin": False},
            "claudeMdExcludes": [f"{parent}/{name}" for parent in above for name in _INSTRUCTIONS],
        }
        added = given(request, self.agent)
        env |= added.env
        more = [*added.arguments, "--settings", json.dumps(settings | added.settings)]
        if request.schema:
            # After a reply in plain text, a second turn would be spent on asking for the tool.
            turns, reading = (
                (_READING_TURNS, "") if request.has_material else (1, ",Read,Glob,Grep")
            )
            more += ("--json-schema", request.schema, "--max-turns", str(turns))
            more += ("--disallowedTools", f"Bash,Edit,Write,Skill{reading}")
        return self.launch(request, env | key | self._headers(), *more)

    def turn(self, request: Request, conversation: str | None) -> CliInput:
        if conversation:
            return CliInput(("--resume", conversation), "Continue.")
        # After a space, /context or /clear is text for the model and no command.
        typed = re.match(r"/([^\s/]+)(?!\S)", request.prompt)
        is_text = typed and not (
            _is_own_command(request.box.work / ".claude", typed[1])
            or is_plugins(request.added, typed[1])
        )
        return CliInput((), f" {request.prompt}" if is_text else request.prompt)

    def retry_in(self, line: bytes) -> Retry | None:
        return retry_in(line)

    def expected(self, request: Request) -> set[str]:
        folder = request.box.work / self.agent.skills_folder
        return {name for name in request.skills if not _may_be_unlisted(folder / name / SKILL_FILE)}

    def read(self, request: Request) -> Transcript:
        told = Transcript(request.skills, request.added)
        return read_stream(request.box.stdout, told, request.prompt, bool(request.schema))


def _root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")


def _shells_url() -> str:
    return _root(os.environ.get("ANTHROPIC_BASE_URL") or _ANTHROPIC)


def _is_own_command(folder: Path, name: str) -> bool:
    files = f"skills/{name}/{SKILL_FILE}", f"commands/{name.replace(':', '/')}.md"
    return any(os.path.isfile(folder / file) for file in files)


def _may_be_unlisted(file: Path) -> bool:
    """A skill that only the model may invoke, or that waits for certain files, is in no list."""
    with suppress(OSError, ValueError):
        front = FRONT_MATTER.match(as_text(read_regular(file, limits.TEXT_BYTES), SKILL_FILE))
        return bool(front and _UNLISTED.search(front[1]))
    return False
