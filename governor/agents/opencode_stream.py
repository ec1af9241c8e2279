"""Reads what `opencode run` printed, with the events that opencode_plugin.js adds."""

import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec

from governor.agents.chat_errors import asks_too_much_output, failure, lacks_credit
from governor.agents.chat_usage import fills_a_window, total_usd, usage_of, usd_of
from governor.agents.cli_retries import Retry
from governor.agents.opencode_additions import record_arrivals, uses_addition
from governor.agents.thinking import without_thinking
from governor.agents.transcript import Ending, Transcript, events
from governor.agents.waiting import BUSY
from governor.model.agent import Usage
from governor.model.codec import Count

_OUTPUT_TOKENS = 32_000  # What opencode asks for, unless it is told less.
_LISTED = re.compile(
    r"^    <name>(.*)</name>\n(?s:.*?)^    <location>.*/([^/\n]+)/SKILL\.md</location>$",
    re.MULTILINE,
)
_BUSY = re.compile(r"overloaded|rate.limit|too many requests|at capacity", re.IGNORECASE)
_BROKEN = Ending("infrastructure", "the provider's reply broke off")
_ENDINGS = {
    "stop": Ending("finished", reply="whole"),
    "length": Ending("finished", "the reply reached the output limit", reply="cut-off"),
    "content-filter": Ending("finished", "the provider filtered the reply", reply="filtered"),
    "unknown": _BROKEN,  # opencode would ask again for ever.
    "error": _BROKEN,
}


class _Cache(msgspec.Struct):
    read: Count = 0
    write: Count = 0


class _Tokens(msgspec.Struct):
    input: Count
    output: Count
    reasoning: Count = 0
    cache: _Cache = msgspec.field(default_factory=_Cache)


class _State(msgspec.Struct):
    status: str = ""
    input: dict[str, object] = {}
    output: str = ""


class _Part(msgspec.Struct):
    text: str = ""
    synthetic: bool = False
    tool: str = ""
    state: _State | None = None
    reason: str = ""
    tokens: object = None
    cost: object = None


class _Fault(msgspec.Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None
    response_body: str = ""


class _Error(msgspec.Struct):
    name: str = ""
    data: _Fault = msgspec.field(default_factory=_Fault)


class _Server(msgspec.Struct):
    status: str = ""


class _Event(msgspec.Struct, rename={"session": "sessionID"}):
    type: str
    session: str | None = None
    part: _Part = msgspec.field(default_factory=_Part)
    error: _Error = msgspec.field(default_factory=_Error)
    text: str = ""
    servers: dict[str, _Server] = {}
    agents: list[str] = []
    attempt: int = 1
    seconds: Decimal = Decimal(0)
    model: str | None = None
    usage: object = None
    characters: int = 0
    refused: bool = False


class _Cost(NamedTuple):
    """One request's tokens and dollars. None means unknown."""

    usage: Usage | None
    usd: Decimal | None


def parse_retry(line: bytes) -> Retry | None:
    """Return the retry that a line announces. A reply that broke off is one too."""
    with suppress(ValueError, RecursionError):
        if line.startswith((b'{"type":"retry"', b'{"type":"step_finish"', b'{"type":"nested_')):
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "retry":
                busy = _failure(event.error, has_begun=True, has_worked=True).busy
                return Retry(event.attempt, seconds=float(event.seconds), busy=busy)
            if _ENDINGS.get(event.part.reason) is _BROKEN:
                return Retry(1, busy=False)
    return None


def read_stream(stream: Path, transcript: Transcript) -> Transcript:
    """Fill in the transcript from a file of events, and return it."""
    reader = _Reader(transcript)
    for event in events(stream, _Event):
        reader.read(event)
    reader.finish()
    return transcript


class _Reader:
    """Reads events in their order, and keeps what only the end can settle."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._step_costs: list[_Cost] = []  # As opencode counts them.
        self._reply_costs: list[_Cost] = []  # As the endpoint counts them, seen by the plugin.
        self._step_texts: list[str] = []
        self._has_begun = False
        self._has_worked = False
        self._refused = False
        self._prompt_shortened = False

    def read(self, event: _Event) -> None:
        transcript = self._transcript
        part = event.part
        if event.session:
            transcript.conversation = event.session
        match event.type:
            case "system":
                self._read_system(event)
            case "request":
                self._has_begun = True
                transcript.resumable = True
            case "reply":
                self._read_reply(event)
            case "step_start":
                self._has_begun = True
                self._step_texts = []
                transcript.ending = None
            case "text" if not part.synthetic:
                self._step_texts.append(part.text)
                transcript.answer = without_thinking("\n\n".join(self._step_texts))
            case "tool_use" if part.state:
                self._has_worked = True
                _record_tool(part.tool, part.state, transcript)
            case "step_finish":
                self._read_step(part)
                transcript.ending = _ENDINGS.get(part.reason)
                if transcript.ending not in (None, _BROKEN) and not self._step_texts:
                    transcript.answer = ""
            case "nested_step":
                self._read_step(part)
            case "retry":
                transcript.retrying = self._failure(event.error)
            case "error" if event.error.name not in ("ContentFilterError", "MessageAbortedError"):
                transcript.ending = self._failure(event.error)

    def _read_system(self, event: _Event) -> None:
        transcript = self._transcript
        if transcript.listed is None:
            transcript.listed = set()
        offered = event.text.rpartition("<available_skills>")[2]
        for name, folder in _LISTED.findall(offered):
            transcript.listed |= {name, folder}
        connected = {name for name, each in event.servers.items() if each.status == "connected"}
        record_arrivals(transcript, connected, event.agents)

    def _read_reply(self, event: _Event) -> None:
        usage = usage_of(event.usage)
        self._reply_costs.append(_Cost(usage, usd_of(event.usage)))
        self._prompt_shortened |= fills_a_window(event.characters, usage)
        self._refused = event.refused
        self._transcript.model = event.model

    def _read_step(self, step: _Part) -> None:
        usd = usd_of({"cost": step.cost}) or None  # opencode gives 0 where it knows no price.
        self._step_costs.append(_Cost(_step_usage(step.tokens), usd))
        if _ENDINGS.get(step.reason) is _BROKEN:
            self._transcript.retrying = _BROKEN

    def _failure(self, error: _Error) -> Ending:
        return _failure(error, has_begun=self._has_begun, has_worked=self._has_worked)

    def finish(self) -> None:
        transcript = self._transcript
        finished = transcript.ending is not None and transcript.ending.outcome == "finished"
        self._add_up_costs(finished=finished)
        if finished and self._prompt_shortened:
            detail = "the server shortened a prompt"
            transcript.ending = Ending("finished", detail, reply="prompt-cut")
        elif finished and self._refused:
            transcript.ending = Ending("finished", "the model refused", reply="refused")

    def _add_up_costs(self, *, finished: bool) -> None:
        endpoint_counted = any(cost.usage for cost in self._reply_costs)
        costs = self._reply_costs if endpoint_counted else self._step_costs
        known = [cost.usage for cost in costs if cost.usage]
        # A finished call with an uncounted request has an unknown cost, not a low one.
        if not known or (finished and len(known) < len(costs)):
            return
        self._transcript.usage = Usage(
            input_tokens=sum(usage.input_tokens for usage in known),
            output_tokens=sum(usage.output_tokens for usage in known),
            cache_read_tokens=sum(usage.cache_read_tokens for usage in known),
            cache_write_tokens=sum(usage.cache_write_tokens for usage in known),
            reasoning_tokens=sum(usage.reasoning_tokens for usage in known),
        )
        usd = total_usd([cost.usd for cost in costs])
        if usd is None:
            usd = total_usd([cost.usd for cost in self._step_costs])
        self._transcript.usd = usd


def _record_tool(tool: str, state: _State, transcript: Transcript) -> None:
    transcript.loaded |= uses_addition(transcript.added, tool, state.input)
    command = state.input.get("command")
    file = state.input.get("filePath")
    if tool == "bash" and isinstance(command, str):
        transcript.record_command(command)
    else:
        name = tool.title() if tool.isalpha() else tool
        transcript.record_action(name, file or state.input)
    if state.status != "completed":
        return
    transcript.record_output(state.output)
    if tool == "skill":
        transcript.loaded |= str(state.input.get("name")) in transcript.skills
    elif tool == "read":
        transcript.record_access(str(file))


def _failure(error: _Error, *, has_begun: bool, has_worked: bool) -> Ending:
    """Classify an error, given whether a request was made, and whether a tool has run."""
    status = error.data.status_code
    text = error.data.response_body or error.data.message
    if error.name == "ContextOverflowError":
        if not has_worked and asks_too_much_output(text):
            return Ending("infrastructure", f"lower the plan's max_tokens: {text}", fatal=True)
        return Ending("agent_failure", text)
    if status is None:
        # Before the first request, the fault is in the settings, and so would come again.
        fatal = not has_begun or lacks_credit(None, text) or error.name == "ProviderAuthError"
        busy = not fatal and bool(_BUSY.search(text))
        return Ending("infrastructure", text or error.name, fatal=fatal, busy=busy)
    failed = failure(status, text, _OUTPUT_TOKENS)
    if failed.reply:
        return Ending("finished", failed.detail, reply=failed.reply)
    # After a tool has run, a bad request can come from what this one conversation holds.
    is_conversations_fault = status == 400 and has_worked and not lacks_credit(status, text)
    fatal = failed.fatal and not is_conversations_fault
    return Ending(failed.outcome, failed.detail, fatal=fatal, busy=not fatal and status in BUSY)


def _step_usage(tokens: object) -> Usage | None:
    try:
        counts = msgspec.convert(tokens, _Tokens)
    except msgspec.ValidationError:
        return None
    usage = Usage(
        input_tokens=counts.input,
        output_tokens=counts.output + counts.reasoning,  # opencode counts the two apart.
        cache_read_tokens=counts.cache.read,
        cache_write_tokens=counts.cache.write,
        reasoning_tokens=counts.reasoning,
    )
    return usage if usage.tokens else None  # It gives zeros where it was told nothing.
