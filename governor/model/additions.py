"""What an arm can add to a coding agent beside skills and files."""

import re

from governor.model.codec import Positive, Struct

_SERVER_NAME = re.compile(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*")


class Server(Struct, frozen=True):
    """An MCP server on stdio. `env` holds values, which are sealed. `files` are frozen with it."""

    command: tuple[str, ...]
    env: dict[str, str] = {}
    files: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_command(self.command)


class Hook(Struct, frozen=True):
    """A command that the CLI runs at an `event`, for the tools that `matcher` matches."""

    event: str
    command: tuple[str, ...]
    matcher: str | None = None
    seconds: Positive | None = None
    files: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require_command(self.command)

    @property
    def label(self) -> str:
        return f"the hook at {self.event}"

    @property
    def always_runs(self) -> bool:
        """Whether every trial sets it off."""
        return self.event in ("SessionStart", "UserPromptSubmit") and not self.matcher


def require_server_name(name: str) -> None:
    """Refuse a name that the CLIs could not join to a tool's name with two underscores."""
    if not _SERVER_NAME.fullmatch(name) or len(name) > 40:
        raise ValueError(f'mcp: the name "{name}" must be up to 40 letters, digits, single - or _')


def _require_command(command: tuple[str, ...]) -> None:
    if not command or not command[0].strip():
        raise ValueError("command needs a program")
    if any("\0" in word for word in command):
        raise ValueError("command holds a NUL character")
