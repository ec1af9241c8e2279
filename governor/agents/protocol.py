"""What every kind of agent is given, and what it gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from importlib import import_module
from pathlib import Path

from governor.agents.sandbox.box import Box
from governor.agents.sandbox.process import Exit
from governor.freeze.additions import Added
from governor.model.agent import Agent, Usage
from governor.model.calls import Outcome, Treatment, Wholeness

NOTHING_USED = Usage(0, 0)
NOTHING_ADDED = Added()


@dataclass(frozen=True)
class Request:
    """One call. `skills` maps the name of each skill in the workspace to its instructions.

    `force` says that the prompt loads them. `system` is added to any system prompt of the agent's.
    `schema` is a JSON Schema for the answer, for an agent that can be held to one.
    `backoff` is the first wait, in seconds, for a busy provider that names none.
    `foreign` names the skills of other arms, which this call must not have.
    `added` has the arm's MCP servers, plugins, hooks and subagents, whose files are in `box.tools`.
    `has_material`: a judge's workspace holds more than its prompt. `pictures` are sent with the
    prompt, each as its name and its data URL.
    """

    box: Box
    prompt: str
    system: str
    seed: int
    seconds: float
    skills: Mapping[str, str]
    force: bool
    schema: str | None = None
    backoff: float = 2
    foreign: frozenset[str] = frozenset()
    has_material: bool = False
    pictures: tuple[tuple[str, str], ...] = ()
    added: Added = NOTHING_ADDED


@dataclass(frozen=True)
class Reply:
    """None is unknown. Output goes to the box's `stdout` and `stderr` files.

    `answer` is a file among the box's captures. `usd` is the agent's own figure, used when the
    plan has no prices.
    """

    outcome: Outcome
    detail: str = ""
    fatal: bool = False
    exit_status: int | None = None
    seconds: float | None = None
    answer: Path | None = None
    usage: Usage | None = None
    usd: Decimal | None = None
    model: str | None = None
    conversation: str | None = None
    loaded: bool | None = None
    commands: tuple[str, ...] | None = None
    treatment: Treatment | None = None
    reply: Wholeness | None = None
    actions: tuple[str, ...] | None = None
    pictures_refused: bool = False


class Adapter:
    """One instance serves a whole run, from any number of threads.

    `base` is the folder that the plan's relative paths start from. `words` maps each frozen word
    of the agent's command to its place in a box's tools folder.
    """

    def __init__(self, agent: Agent, base: Path, words: dict[str, str]) -> None:
        self.agent = agent
        self.base = base
        self.words = words

    def pins(self) -> dict[str, str]:
        """What must not change between `prepare` and any call. No value is a path."""
        return {}

    def logins(self) -> dict[str, str]:
        """The login values known so far, by name. Asked again after each call."""
        return {}

    def ready(self) -> None:
        """Raises InputError if a call is sure to fail. Nothing has been recorded yet."""

    def needs_download(self) -> bool:
        """Tell whether `pins` or a call would first have to download the model."""
        return False

    def subscription(self) -> str | None:
        """Return the name of the subscription that would pay, or None if the login is a key."""
        return None

    def probe(self, box: Box) -> None:
        """Like `ready`, for what shows only inside a trial's box. It spends nothing."""

    def notes(self) -> Iterable[str]:
        """What the operator should hear before spending, such as which login will pay."""
        return ()

    def destination(self) -> str:
        """Where the prompts go, in words for the approver."""
        raise NotImplementedError

    def invocation(self) -> str:
        """What a call launches, for a dry run."""
        raise NotImplementedError

    def call(self, request: Request) -> Reply:
        raise NotImplementedError

    def close(self) -> None:
        """Ends whatever the adapter kept running."""


def adapter_for(agent: Agent, base: Path, words: dict[str, str]) -> Adapter:
    """Imports only that kind's module: agents/chat.py defines `Chat`, and so on."""
    kind: type[Adapter] = getattr(
        import_module(f"governor.agents.{agent.kind}"), agent.kind.title()
    )
    return kind(agent, base, words)


def unspent(outcome: Outcome, detail: str, fatal: bool = False) -> Reply:
    """For a call that ended before the agent started, and so is known to have cost nothing."""
    return Reply(outcome, detail, fatal, usage=NOTHING_USED, usd=Decimal(0))


def cut_short(ended: Exit) -> tuple[Outcome, str] | None:
    """How a process that did not end by itself counts."""
    match ended.cause:
        case "timeout":
            return "agent_failure", "timed out"
        case "output":
            return "agent_failure", "its output went over max_output_bytes"
        case "stopped":
            return "interrupted", "stopped"
        case "full":
            return "interrupted", "the temporary disk is full"
        case "unlaunched":
            return "infrastructure", f"could not be launched: {ended.why}"
    return None


def is_passing(status: int) -> bool:
    """Whether a request that got this HTTP status may succeed when it is made again."""
    return status in (408, 409, 429) or status >= 500


def messages(request: Request) -> list[dict[str, str]]:
    """The conversation for an agent without tools."""
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, {"role": "user", "content": request.prompt}]
