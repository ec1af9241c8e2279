"""Reads what Codex printed, and the rollout file in which it keeps what it does not print."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from governor.agents.protocol import is_passing
from governor.agents.transcript import Ending, Transcript, events
from governor.model.agent import Usage
from governor.model.codec import Count

_OWN_FAULT = re.compile(r"context window|context_length_exceeded|invalid_prompt|usage polic")
_LASTING = re.compile(r"Quota exceeded|usage limit|access token|(log|sign) in again|upgrade to")
_NO_SANDBOX = re.compile(r"(?<![\w/-])(bwrap|sandbox-exec): [^\n\\]*")


class _Tokens(msgspec.Struct):
    input_tokens: Count
    output_tokens: Count
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    reasoning_output_tokens: Count = 0


class _Item(msgspec.Struct):
    id: str = ""
    type: str = ""
    text: str = ""
    command: str = ""
    aggregated_output: str = ""
    exit_code: int | None = None


class _Error(msgspec.Struct):
    message: str = ""


class _Event(msgspec.Struct):
    type: str
    thread_id: str | None = None
    item: _Item | None = None
    usage: object = None
    error: _Error | None = None


class _Part(msgspec.Struct):
    text: str = ""


class _Payload(msgspec.Struct):
    type: str = ""
    role: str = ""
    arguments: str = ""
    content: list[_Part] | None = None
    output: str | list[_Part] | None = None
    usage: object = None


class _Line(msgspec.Struct):
    type: str
    payload: _Payload


class _Arguments(msgspec.Struct):
    cmd: str


def read_stream(stream: Path, rollouts: Iterable[Path], told: Transcript) -> Transcript:
    turns: list[object] = []
    running: set[str] = set()
    succeeded, complaint = False, None
    for event in events(stream, _Event):
        item = event.item or _Item()
        if event.type == "thread.started":
            told.conversation = event.thread_id
        elif event.type == "turn.completed":
            told.ending = Ending("finished")
            turns.append(event.usage)
        elif event.type == "turn.failed":
            told.ending = _failure((event.error or _Error()).message, bool(told.commands))
        elif item.type == "agent_message":
            told.answer = item.text
        elif item.type == "command_execution":
            if item.id not in running:
                told.ran(_unwrapped(item.command))
            (running.discard if event.type == "item.completed" else running.add)(item.id)
            told.saw(item.aggregated_output)
            succeeded |= item.exit_code == 0
            complaint = complaint or _NO_SANDBOX.match(item.aggregated_output)
    responses: list[object] = []
    for line in (line for path in rollouts for line in events(path, _Line)):
        if line.type == "token_usage_record":
            responses.append(line.payload.usage)
        elif line.type == "response_item":
            output = _note(line.payload, told)
            complaint = complaint or _NO_SANDBOX.search(output)
    told.usage = _total(turns or responses)
    if complaint and not succeeded:
        why = f"Codex's own sandbox cannot run commands on this machine: {complaint[0]}"
        told.ending = Ending("infrastructure", why, fatal=True)
    return told


def _note(item: _Payload, told: Transcript) -> str:
    """Returns a tool's output. A command that the sandbox denied shows nowhere else."""
    if item.type == "function_call":
        with suppress(msgspec.DecodeError, RecursionError):
            told.ran_unless_known(msgspec.json.decode(item.arguments, type=_Arguments).cmd)
    elif item.role == "user":
        names = (re.match(r"<skill>\s*<name>(.*?)</name>", p.text) for p in item.content or ())
        told.loaded |= any(name and name[1] in told.skills for name in names)
    output = item.output or ""
    text = output if isinstance(output, str) else "\n".join(part.text for part in output)
    told.saw(text)
    return text


def _unwrapped(command: str) -> str:
    """The script in `/bin/bash -c SCRIPT`."""
    with suppress(ValueError):
        if len(command) < 1 << 16 and len(words := shlex.split(command)) == 3:
            return words[2] if words[1] in ("-c", "-lc") else command
    return command


def _failure(message: str, worked: bool) -> Ending:
    """Codex gives only a message. For status 400 that is the server's own JSON."""
    if _OWN_FAULT.search(message):
        return Ending("agent_failure", message)
    status = re.search(r"(?:status:?|refresh token:) (\d{3})\b", message)
    lasting = not is_passing(int(status[1])) if status else message.startswith("{") and not worked
    return Ending("infrastructure", message, fatal=lasting or bool(_LASTING.search(message)))


def _total(reports: list[object]) -> Usage | None:
    """Codex counts cached tokens inside input_tokens. A paid answer outlives odd counts."""
    try:
        counts = msgspec.convert(reports, list[_Tokens])
    except msgspec.ValidationError:
        return None
    read = sum(each.cached_input_tokens for each in counts)
    written = sum(each.cache_write_input_tokens for each in counts)
    fresh = sum(each.input_tokens for each in counts) - read - written
    output = sum(each.output_tokens for each in counts)
    usage = Usage(fresh, output, read, written, sum(c.reasoning_output_tokens for c in counts))
    return usage if fresh >= 0 and usage.tokens else None
