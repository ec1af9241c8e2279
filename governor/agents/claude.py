"""The `claude` agent: Claude Code in print mode."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from governor.agents.claude_additions import is_plugin_command, launch_settings
from governor.agents.claude_stream import parse_retry, read_stream
from governor.agents.cli_agent import CliInput, CodingAgent, keys_in_environment
from governor.agents.cli_retries import Retry
from governor.agents.protocol import Reply, Request
from governor.agents.transcript import Transcript
from governor.model import limits
from governor.model.skill_md import FRONT_MATTER, SKILL_FILE
from governor.model.text import as_text
from governor.seal.files import read_regular

_ANTHROPIC = "https://api.anthropic.com"
_GATEWAY_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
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
    """Runs trials with `claude -p`."""

    title = "Claude Code"
    subscriptions = {_SUBSCRIPTION_TOKEN: "Claude"}

    @property
    def _url(self) -> str:
        return _api_root(self.agent.base_url or _ANTHROPIC)

    def login_variables(self) -> Sequence[str]:
        """Return the login variables. For a gateway, its own token is preferred."""
        return _LOGINS if self._url == _ANTHROPIC else (_GATEWAY_TOKEN, *_LOGINS)

    def missing_login(self) -> str:
        """Return the message that names both kinds of login."""
        return (
            "Claude Code has no login: set ANTHROPIC_API_KEY, or for a subscription set "
            "CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints"
        )

    def logins(self) -> dict[str, str]:
        """Return the secrets of the logins, and the value of each custom header."""
        secrets = super().logins()
        for number, header in enumerate(self._custom_headers().get(_HEADERS, "").split("\n")):
            secrets[f"{_HEADERS}_{number}"] = header.partition(":")[2].strip()
        return {name: value for name, value in secrets.items() if value}

    def _custom_headers(self) -> dict[str, str]:
        # They can hold a gateway's key, so they go only where this shell sends them.
        return keys_in_environment(_HEADERS) if self._url == _url_in_environment() else {}

    def notes(self) -> Iterator[str]:
        """Say which login will pay, and whether this shell's gateway is passed by."""
        yield from super().notes()
        if self.agent.base_url is None and _url_in_environment() != _ANTHROPIC:
            yield (
                "ANTHROPIC_BASE_URL is set, but the plan has no base_url, so the prompts and the "
                "login go to Anthropic"
            )

    def destination(self) -> str:
        """Name Anthropic, or the plan's gateway."""
        return f"{self.agent.base_url or 'Anthropic'}, through Claude Code"

    def arguments(self) -> list[str]:
        """Return the arguments for print mode, with the tools that the plan's sandbox allows."""
        arguments = ["-p", "--output-format", "stream-json", "--verbose"]
        arguments.append(f"--model={self.agent.model}")
        if self.agent.reasoning:
            arguments.append(f"--effort={self.agent.reasoning}")
        if self.agent.sandbox == "read-only":
            arguments += ["--permission-mode", "dontAsk", "--allowedTools", "Skill"]
            arguments += ["--tools", "Read,Glob,Grep,Skill"]
        else:
            arguments += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Skill"]
            arguments += ["--tools", "Bash,Read,Edit,Write,Skill"]
        return [*arguments, "--setting-sources", "project", "--strict-mcp-config"]

    def start(self, request: Request) -> Reply:
        """Launch Claude Code with the trial's settings and one login."""
        box = request.box
        env = _ENVIRONMENT | {"ANTHROPIC_BASE_URL": self._url}
        secrets = self._custom_headers()
        login = self.paying_login()
        if login and login.key:
            secrets[login.source] = login.key
            # Claude Code would send a gateway every login that it is given.
            env |= {name: "" for name in _LOGINS if name != login.source}
        if self.agent.reasoning:
            env["CLAUDE_CODE_EFFORT_LEVEL"] = self.agent.reasoning
        added = launch_settings(request, self.agent)
        env |= added.env

        # Claude Code looks for skills up to the nearest .git, and for instructions up to the root.
        if not os.path.lexists(box.work / ".git"):
            (box.work / ".git").mkdir()
        settings = {
            "env": env,  # Here it also outranks the workspace's own .claude/settings.json.
            "disableBundledSkills": True,
            "enabledPlugins": {"cc-plugin-plugin-authoring@builtin": False},
            "claudeMdExcludes": _instructions_above(Path(box.seen(box.work))),
        }
        arguments = [*added.arguments, "--settings", json.dumps(settings | added.settings)]
        if request.schema:
            arguments += _judge_arguments(request.schema, may_read=request.has_material)
        return self.launch(request, env | secrets, *arguments)

    def cli_input(self, request: Request, conversation: str | None) -> CliInput:
        """Return the prompt, which may start with a skill's `/name` but with no built-in command."""
        if conversation:
            return CliInput(("--resume", conversation), "Continue.")
        command = re.match(r"/([^\s/]+)(?!\S)", request.prompt)
        if command and not _is_trials_command(request, command[1]):
            # After a space, /context or /clear is text for the model.
            return CliInput((), f" {request.prompt}")
        return CliInput((), request.prompt)

    def parse_retry(self, line: bytes) -> Retry | None:
        """Return the retry that an `api_retry` event announces."""
        return parse_retry(line)

    def listable_skills(self, request: Request) -> set[str]:
        """Return the arm's skills, but for those whose front matter may keep them off the list."""
        folder = request.box.work / self.agent.skills_folder
        return {name for name in request.skills if not _may_be_unlisted(folder / name / SKILL_FILE)}

    def read(self, request: Request) -> Transcript:
        """Read the events that Claude Code printed."""
        transcript = Transcript(request.skills, request.added)
        return read_stream(
            request.box.stdout, transcript, prompt=request.prompt, one_turn=bool(request.schema)
        )


def _api_root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")


def _url_in_environment() -> str:
    return _api_root(os.environ.get("ANTHROPIC_BASE_URL") or _ANTHROPIC)


def _instructions_above(workspace: Path) -> list[str]:
    """Return globs for the files of instructions in every folder above the workspace."""
    globs = []
    for parent in workspace.parents:
        folder = re.sub(r"[^\w/.-]", "?", str(parent)).rstrip("/")  # No character is special.
        globs += [f"{folder}/{name}" for name in _INSTRUCTIONS]
    return globs


def _judge_arguments(schema: str, *, may_read: bool) -> list[str]:
    forbidden = "Bash,Edit,Write,Skill"
    turns = _READING_TURNS
    if not may_read:
        forbidden += ",Read,Glob,Grep"
        turns = 1  # After a reply in plain text, a second would be spent on asking for the tool.
    return ["--json-schema", schema, "--max-turns", str(turns), "--disallowedTools", forbidden]


def _is_trials_command(request: Request, name: str) -> bool:
    """Return whether `/name` is a skill or a command of the workspace, or of the arm's plugins."""
    folder = request.box.work / ".claude"
    skill = folder / f"skills/{name}/{SKILL_FILE}"
    command = folder / f"commands/{name.replace(':', '/')}.md"
    in_workspace = os.path.isfile(skill) or os.path.isfile(command)
    return in_workspace or is_plugin_command(request.added, name)


def _may_be_unlisted(file: Path) -> bool:
    """Return whether a skill may be for the model alone, or may wait for certain files."""
    with suppress(OSError, ValueError):
        front = FRONT_MATTER.match(as_text(read_regular(file, limits.TEXT_BYTES), SKILL_FILE))
        return bool(front and _UNLISTED.search(front[1]))
    return False
