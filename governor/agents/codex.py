"""The `codex` agent: `codex exec`, with a home and a configuration of its own."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from governor.agents.cli_agent import CliInput, CodingAgent, keys_in_environment, payer_note
from governor.agents.cli_retries import Retry
from governor.agents.codex_additions import as_toml, install, note_hooks
from governor.agents.codex_login import LoginFile
from governor.agents.codex_stream import read_stream, retry_in, sandbox_complaint
from governor.agents.protocol import Reply, Request, unspent
from governor.agents.sandbox.box import Box, passed_through
from governor.agents.transcript import Transcript
from governor.model import limits
from governor.model.agent import Agent
from governor.model.errors import InputError
from governor.seal.files import read_regular

_KEY, _OTHER_KEY = "CODEX_API_KEY", "OPENAI_API_KEY"
_SETTINGS: dict[str, object] = {
    "approval_policy": "never",
    "web_search": "disabled",
    "check_for_update_on_startup": False,
    "cli_auth_credentials_store": "file",
    "allow_login_shell": False,  # /etc/profile would replace the PATH, and so the toolchains.
    "project_root_markers": [],  # Instructions and skills come from the workspace, not above it.
    "analytics.enabled": False,
    "feedback.enabled": False,
    "skills.bundled.enabled": False,
    "agents.enabled": False,
    "features.apps": False,
    "features.plugins": False,
    "features.memories": False,
    "features.hooks": False,
    "features.unbounded_connection_retries": False,
    # The environment is scrubbed already. What is left, the plan has asked for.
    "shell_environment_policy.inherit": "all",
    "shell_environment_policy.ignore_default_excludes": True,
    "shell_environment_policy.exclude": [_KEY, "RUST_LOG"],
    # The built-in provider's retries cannot be turned off.
    "model_provider": "direct",
    "model_providers.direct.wire_api": "responses",
    "model_providers.direct.requires_openai_auth": True,
    "model_providers.direct.request_max_retries": 0,
    "model_providers.direct.stream_max_retries": 20,  # These it announces, so they can be cut short.
}
_LOG = {"RUST_LOG": "error,codex_core::responses_retry=warn"}
_LAST = ".codex/last-message"
_NATIVE = ("../codex-*/vendor", "node_modules/@openai/codex-*/vendor", "vendor")


class Codex(CodingAgent):
    def __init__(self, agent: Agent, base: Path, words: dict[str, str]) -> None:
        super().__init__(agent, base, words)
        self._file = LoginFile()

    def native(self, program: Path) -> Path:
        """npm's `codex` is a small script that starts the program of a platform's package."""
        if program.name != "codex.js":
            return program
        package = program.parent.parent
        found = (path for place in _NATIVE for path in sorted(package.glob(f"{place}/*/*/codex")))
        return next(found, program)

    def logins(self) -> dict[str, str]:
        self._file.saved()
        return super().logins() | keys_in_environment(_KEY, _OTHER_KEY) | self._file.values

    def _keys(self) -> dict[str, str | None]:
        """The one that pays comes first, and a subscription has no key.

        Codex itself prefers `codex login` to OPENAI_API_KEY.
        """
        first = (_KEY, _OTHER_KEY) if self.agent.base_url else (_KEY,)
        keys: dict[str, str | None] = {**keys_in_environment(*first)}
        if (saved := self._file.saved()).tokens:
            keys["the subscription from `codex login`"] = None
        elif saved.key:
            keys["the key from `codex login`"] = saved.key
        return keys | keys_in_environment(_OTHER_KEY)

    def notes(self) -> Iterator[str]:
        yield from payer_note("Codex", list(self._keys()))

    def subscription(self) -> str | None:
        keys = list(self._keys().values())
        return "ChatGPT" if keys and keys[0] is None else None

    def probe(self, box: Box) -> None:
        """A script might take this for a call, so it is found out by its first one."""
        if not self.is_script:
            argv = [str(self.program), "sandbox", "--", "/bin/sh", "-c", ":"]
            if box.launch(argv, seconds=60, programs=[self.program]).status:  # noqa: SIM102
                if complaint := sandbox_complaint(box.stderr.read_text(errors="replace")):
                    raise InputError(complaint)

    def ready(self) -> None:
        if not self._keys():
            self.require_login(
                f"Codex has no login: set {_KEY}, or run `codex login` so that "
                f"{self._file.path} has one"
            )

    def destination(self) -> str:
        return f"{self.agent.base_url or 'OpenAI'}, through Codex"

    def arguments(self) -> list[str]:
        return [
            *("exec", "--json", "--strict-config", "--skip-git-repo-check"),
            *("--sandbox", self.agent.sandbox or "workspace-write"),
            *("--model", self.agent.model or ""),
        ]

    def start(self, request: Request) -> Reply:
        box, key = request.box, next(iter(self._keys().values()), None)
        home = box.folder(box.home / ".codex")
        added = install(request, home, passed_through(self.agent.env + self.agent.secrets))
        box.put(home / "config.toml", as_toml(self._config(box) | added))
        more = ["--cd", box.seen(box.work), "--output-last-message", box.seen(box.home / _LAST)]
        if request.added.hook_events:  # They are the plan's, which was approved.
            more.append("--dangerously-bypass-hook-trust")
        if request.schema:
            more += ("--output-schema", box.put(home / "schema.json", request.schema.encode()))
        if key or not self._file.saved().tokens:
            return self.launch(request, _LOG | ({_KEY: key} if key else {}), *more)
        with self._file.lent(box.vacant(home / "auth.json"), box.stop) as lent:
            if lent:
                return self.launch(request, _LOG, *more)
        return unspent("interrupted", "stopped")

    def turn(self, request: Request, conversation: str | None) -> CliInput:
        if conversation:
            return CliInput(("resume", conversation, ""), "")
        return CliInput(("-",), request.prompt)

    def retry_in(self, line: bytes) -> Retry | None:
        return retry_in(line)

    def read(self, request: Request) -> Transcript:
        found = request.box.home.glob(".codex/sessions/*/*/*/rollout-*.jsonl")
        rollouts = sorted(filter(request.box.holds, found))
        told = read_stream(request.box.stdout, rollouts, Transcript(request.skills, request.added))
        note_hooks(told, request.box.home / ".codex")
        if told.usage and not told.model:
            told.model = self.agent.model  # It reports a reroute when the provider names another.
        if told.answer is None and request.box.holds(request.box.home / _LAST):
            with suppress(OSError, ValueError):
                last = read_regular(request.box.home / _LAST, limits.TEXT_BYTES)
                told.answer = last.decode(errors="replace") or None
        return told

    def _config(self, box: Box) -> dict[str, object]:
        agent, url = self.agent, self.agent.base_url
        return _SETTINGS | {
            "model_reasoning_effort": agent.reasoning,
            "features.omit_skill_descriptions": not agent.skill_descriptions,
            # Without bubblewrap, /tmp holds the other trials.
            "sandbox_workspace_write.exclude_slash_tmp": box.isolation == "none",
            # By this name, Codex uses what only OpenAI's own servers offer.
            "model_providers.direct.name": "endpoint" if url else "OpenAI",
            "model_providers.direct.base_url": url,
            "chatgpt_base_url": url and url.rstrip("/").removesuffix("/codex"),
        }
