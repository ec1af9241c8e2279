"""Reads what `opencode run` printed, with the events that opencode_plugin.js adds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import msgspec

from governor.agents.chat_errors import asks_too_much_output, failure, lacks_credit
from governor.agents.chat_usage import fills_a_window, usage_of, usd_of
from governor.agents.cli_retries import Retry
from governor.agents.opencode_additions import note_offers, note_tool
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


@dataclass
class _Bill:
    """Each request's tokens and dollars. None is unknown."""

    used: list[Usage | None] = field(default_factory=list)
    usd: list[Decimal | None] = field(default_factory=list)

    def add(self, usage: Usage | None, usd: Decimal | None) -> None:
        self.used.append(usage)
        self.usd.append(usd)


def retry_in(line: bytes) -> Retry | None:
    with suppress(ValueError, RecursionError):
        if line.startswith((b'{"type":"retry"', b'{"type":"step_finish"', b'{"type":"nested_')):
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "retry":
                busy = _failure(event.error, began=True, worked=True).busy
                return Retry(event.attempt, float(event.seconds), busy)
            if _ENDINGS.get(event.part.reason) is _BROKEN:
                return Retry(1, busy=False)
    return None


def read_stream(stream: Path, told: Transcript) -> Transcript:
    steps, replies, texts = _Bill(), _Bill(), list[str]()
    began = worked = refused = shortened = False
    for event in events(stream, _Event):
        part, told.conversation = event.part, event.session or told.conversation
        match event.type:
            case "system":
                offered = event.text.rpartition("<available_skills>")[2]
                told.listed = told.listed or set()
                told.listed.update(*_LISTED.findall(offered))  # By its name, and by its folder's.
                connected = {name for name, s in event.servers.items() if s.status == "connected"}
                note_offers(told, connected, event.agents)
            case "request":
                began = told.resumable = True
            case "reply":
                usage, refused, told.model = usage_of(event.usage), event.refused, event.model
                replies.add(usage, usd_of(event.usage))
                shortened |= fills_a_window(event.characters, usage)
            case "step_start":
                began, texts, told.ending = True, [], None
            case "text" if not part.synthetic:
                texts.append(part.text)
                told.answer = without_thinking("\n\n".join(texts))
            case "tool_use" if part.state:
                worked = True
                _note(part.tool, part.state, told)
            case "step_finish":
                steps.add(_usage(part.tokens), usd_of({"cost": part.cost}) or None)
                told.ending = _ENDINGS.get(part.reason)
                if told.ending is _BROKEN:
                    told.retrying = _BROKEN
                elif told.ending and not texts:
                    told.answer = ""
            case "nested_step":
                if _ENDINGS.get(part.reason) is _BROKEN:
                    told.retrying = _BROKEN
                steps.add(_usage(part.tokens), usd_of({"cost": part.cost}) or None)
            case "retry":
                told.retrying = _failure(event.error, began, worked)
            case "error" if event.error.name not in ("ContentFilterError", "MessageAbortedError"):
                told.ending = _failure(event.error, began, worked)
    _total(told, replies if any(replies.used) else steps, steps)
    if told.ending and told.ending.outcome == "finished":
        if shortened:
            told.ending = Ending("finished", "the server shortened a prompt", reply="prompt-cut")
        elif refused:
            told.ending = Ending("finished", "the model refused", reply="refused")
    return told


def _note(tool: str, state: _State, told: Transcript) -> None:
    given = state.input.get
    note_tool(told, tool, state.input)
    if tool == "bash" and isinstance(command := given("command"), str):
        told.ran(command)
    else:
        told.did(tool.title() if tool.isalpha() else tool, given("filePath") or state.input)
    if state.status == "completed":
        told.loaded |= tool == "skill" and str(given("name")) in told.skills
        told.saw(state.output)
        if tool == "read":
            told.opened(str(given("filePath")))


def _failure(error: _Error, began: bool, worked: bool) -> Ending:
    """Before the first request, the fault is in the settings, and so would come again."""
    status, text = error.data.status_code, error.data.response_body or error.data.message
    if error.name == "ContextOverflowError":
        if not worked and asks_too_much_output(text):
            return Ending("infrastructure", f"lower the plan's max_tokens: {text}", fatal=True)
        return Ending("agent_failure", text)
    if status is None:
        fatal = not began or lacks_credit(0, text) or error.name == "ProviderAuthError"
        busy = not fatal and bool(_BUSY.search(text))
        return Ending("infrastructure", text or error.name, fatal, busy=busy)
    judged = failure(status, text, _OUTPUT_TOKENS)
    if judged.reply:
        return Ending("finished", judged.detail, reply=judged.reply)
    # After a tool has run, a bad request can come from what this one conversation holds.
    fatal = judged.fatal and (status != 400 or not worked or lacks_credit(status, text))
    return Ending(judged.outcome, judged.detail, fatal, busy=not fatal and status in BUSY)


def _usage(tokens: object) -> Usage | None:
    """opencode counts reasoning beside the output, and gives zeros where it was told nothing."""
    try:
        told = msgspec.convert(tokens, _Tokens)
    except msgspec.ValidationError:
        return None
    output = told.output + told.reasoning
    usage = Usage(told.input, output, told.cache.read, told.cache.write, told.reasoning)
    return usage if usage.tokens else None


def _total(told: Transcript, bill: _Bill, steps: _Bill) -> None:
    """A finished call with an uncounted request has an unknown cost, not a low one."""
    known = list(filter(None, bill.used))
    if not known or (None in bill.used and told.ending and told.ending.outcome == "finished"):
        return
    told.usage = Usage(*map(sum, zip(*map(msgspec.structs.astuple, known), strict=True)))
    told.usd = next((usd for usd in map(_sum, (bill.usd, steps.usd)) if usd is not None), None)


def _sum(amounts: Sequence[Decimal | None]) -> Decimal | None:
    return sum(filter(None, amounts), Decimal(0)) if amounts and None not in amounts else None
