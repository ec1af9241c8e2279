"""The `opencode` agent: `opencode run`, on a provider that it knows or on any chat endpoint."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from governor.agents.cli_agent import CliInput, CodingAgent
from governor.agents.cli_retries import Retry
from governor.agents.opencode_additions import addition_permissions, addition_settings
from governor.agents.opencode_stream import parse_retry, read_stream
from governor.agents.protocol import Reply, Request
from governor.agents.sandbox.box import passed_through
from governor.agents.sandbox.toolchains import search_path
from governor.agents.transcript import Transcript
from governor.model.errors import InputError

_ENDPOINT = "endpoint"
# A closed list: a name made from the plan's provider could be that of any variable.
_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "google": "GEMINI_API_KEY",
    "groq": "GROQ_API_KEY",
    "mistral": "MISTRAL_API_KEY",
    "openai": "OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "xai": "XAI_API_KEY",
}
_DISABLED = (
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
    "FFF",
    # These two would search the folders above the workspace, and let it choose the endpoint.
    "PROJECT_CONFIG",
    "EXTERNAL_SKILLS",
)
_SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".opencode/skills", ".opencode/skill")
_SYSTEM = ".system.md"
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
_READING = dict.fromkeys(("read", "glob", "grep", "doom_loop"), "allow")
_WRITING = dict.fromkeys(("bash", "edit", "external_directory"), "allow")
_SKILLS = {"skill": {"*": "allow", "customize-opencode": "deny"}}
# With this, opencode takes its own package for installed, and asks no registry.
_LOCK = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


class Opencode(CodingAgent):
    """Runs trials with `opencode run`."""

    title = "opencode"

    @property
    def _provider(self) -> str:
        if self.agent.base_url:
            return _ENDPOINT
        return (self.agent.model or "").partition("/")[0]

    @property
    def _model(self) -> str:
        """The provider's own name for the model."""
        model = self.agent.model or ""
        return model if self.agent.base_url else model.partition("/")[2]

    @property
    def _key_variable(self) -> str | None:
        # A key goes to an endpoint other than OpenAI's only when the plan names it.
        is_openai = urlsplit(self.agent.base_url or "").hostname == "api.openai.com"
        return self.agent.api_key_env or _KEYS.get("openai" if is_openai else self._provider)

    def login_variables(self) -> Sequence[str]:
        """Return the variable that the plan names, or else the provider's usual one."""
        return [self._key_variable] if self._key_variable else []

    def missing_login(self) -> str | None:
        """Return the message that names the variable. An endpoint may need no key."""
        if self.agent.base_url and not self._key_variable:
            return None
        variable = self._key_variable or "a variable, and name it with api_key_env or --api-key-env"
        return f"opencode has no key for {self._provider}: set {variable}"

    def ready(self) -> None:
        """Raise InputError unless the model has a provider, and a key and `rg` are there."""
        if not self._provider or not self._model:
            raise InputError(
                f'opencode needs a model as PROVIDER/MODEL, not "{self.agent.model}", '
                "or else the base_url of a chat endpoint"
            )
        super().ready()
        if not self.is_script and not shutil.which("rg", path=os.pathsep.join(search_path())):
            raise InputError("opencode loads no skill without `rg`; install the package ripgrep")

    def destination(self) -> str:
        """Name the provider, or the plan's endpoint."""
        receiver = self.agent.base_url or f"the provider {self._provider}"
        return f"{receiver}, through opencode"

    def arguments(self) -> list[str]:
        """Return the arguments of `opencode run`. Without a title, it would pay for one."""
        arguments = ["run", "--format=json", "--title=task"]
        arguments.append(f"--model={self._provider}/{self._model}")
        if self.agent.reasoning:
            arguments.append(f"--variant={self.agent.reasoning}")
        return arguments

    def start(self, request: Request) -> Reply:
        """Write opencode's home with our plugin in it, and launch it."""
        box = request.box
        home = box.home / ".config/opencode"
        for folder in (home, box.home / ".opencode"):  # Setup could name an endpoint in these.
            box.make_vacant(folder)
        for name in ("node_modules", "plugins"):
            box.make_folder(home / name)
        (home / "package-lock.json").write_text(json.dumps(_LOCK))
        shutil.copyfile(Path(__file__).with_name("opencode_plugin.js"), home / "plugins/trial.js")
        _mark_as_repository(box.work)
        box.put(box.home / _SYSTEM, request.system.encode())

        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED}
        env["OPENCODE_CONFIG_CONTENT"] = _config_text(self._config(request))
        login = self.paying_login()
        env["OPENCODE_PROVIDER_KEY"] = login.key if login and login.key else ""
        if self.agent.max_tokens:
            env["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(self.agent.max_tokens)
        if self.agent.base_url:  # Its list of providers takes a third of its start to read.
            (home / "providers.json").write_text("{}")
            env["OPENCODE_MODELS_PATH"] = box.seen(home / "providers.json")
        return self.launch(request, env)

    def cli_input(self, request: Request, conversation: str | None) -> CliInput:
        """Return the prompt on stdin, or a word that resumes the session."""
        if conversation:
            return CliInput((f"--session={conversation}",), "Continue.")
        return CliInput((), request.prompt)

    def parse_retry(self, line: bytes) -> Retry | None:
        """Return the retry that an event of opencode or of our plugin announces."""
        return parse_retry(line)

    def read(self, request: Request) -> Transcript:
        """Read the events that opencode and our plugin printed."""
        return read_stream(request.box.stdout, Transcript(request.skills, request.added))

    def _config(self, request: Request) -> dict[str, object]:
        from_plan = passed_through(self.agent.env + self.agent.secrets)
        permissions = self._permissions(request) | addition_permissions(request.added)
        return {
            "provider": {self._provider: self._provider_settings()},
            "enabled_providers": [self._provider],
            "permission": {"*": "deny", **permissions},
            **addition_settings(request.added, from_plan),
            "instructions": _instructions(request),
            "skills": {"paths": _SKILL_FOLDERS},
            "snapshot": False,
            "lsp": False,
            "formatter": False,
        }

    def _provider_settings(self) -> dict[str, object]:
        if not self.agent.base_url:
            return {"models": {self._model: {}}}  # The model may be newer than opencode's list.
        effort = self.agent.reasoning
        variants = {effort: {"reasoningEffort": effort}} if effort else {}
        return {
            "npm": "@ai-sdk/openai-compatible",
            "options": {
                "baseURL": self.agent.base_url.rstrip("/").removesuffix("/chat/completions")
            },
            "models": {self._model: {"variants": variants}},
        }

    def _permissions(self, request: Request) -> dict[str, object]:
        if request.schema:  # A judge can only read, and only if there is more than its prompt.
            return {**_READING} if request.has_material else {}
        if self.agent.sandbox == "read-only":
            return {**_READING, **_SKILLS}
        return {**_READING, **_SKILLS, **_WRITING}


def _config_text(config: dict[str, object]) -> str:
    """Return JSON in which opencode finds no {env:NAME} or {file:PATH} to fill in."""
    text = json.dumps(config, ensure_ascii=False)
    return text.replace("{env:", "\\u007benv:").replace("{file:", "\\u007bfile:")


def _instructions(request: Request) -> list[str]:
    """Return the one file that opencode would take from the workspace, and the arm's system text."""
    box = request.box
    present = [box.work / name for name in _INSTRUCTIONS if os.path.isfile(box.work / name)]
    files = present[:1]
    if request.system:
        files.append(box.home / _SYSTEM)
    return [box.seen(file) for file in files]


def _mark_as_repository(work: Path) -> None:
    """Make the workspace a repository's top, up to which opencode runs every folder's plugins."""
    git = work / ".git"
    if not os.path.lexists(git):
        for name in ("objects", "refs"):
            (git / name).mkdir(parents=True)
        (git / "HEAD").write_text("ref: refs/heads/main\n")
