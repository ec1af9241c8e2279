"""The `chat` agent: one request to an OpenAI-compatible /chat/completions endpoint."""

import os
import re
import threading
import time
from concurrent.futures import Future, wait
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from governor.agents.protocol import Adapter, Reply, Request, is_passing, messages
from governor.model import limits
from governor.model.agent import Usage
from governor.model.codec import Count
from governor.model.errors import InputError

if TYPE_CHECKING:
    import ssl

    import httpx

_OPENAI = "api.openai.com"
_TOO_LONG = re.compile(
    rb"context[_ ](length|window|size)|content[_ ](filter|policy)", re.IGNORECASE
)


class _Details(msgspec.Struct):
    cached_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Count
    completion_tokens: Count
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: object = None


class Chat(Adapter):
    @property
    def _url(self) -> str:
        root = (self.agent.base_url or "").rstrip("/").removesuffix("/chat/completions")
        return f"{root}/chat/completions"

    @property
    def _key_name(self) -> str | None:
        """A key goes to another host than OpenAI's only when the plan names it."""
        default = "OPENAI_API_KEY" if urlsplit(self._url).hostname == _OPENAI else None
        return self.agent.api_key_env or default

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        import httpx

        return httpx.create_ssl_context()

    def logins(self) -> dict[str, str]:
        name = self._key_name
        return {name: os.environ[name].strip()} if name and os.environ.get(name) else {}

    def ready(self) -> None:
        if self._key_name and not self.logins():
            raise InputError(f"the chat agent's key is missing: set {self._key_name}")
        if not all(key.isascii() and key.isprintable() for key in self.logins().values()):
            raise InputError(f"{self._key_name} holds characters that no key has")

    def destination(self) -> str:
        return f"the endpoint {self.agent.base_url}"

    def invocation(self) -> str:
        return f"POST {self._url} with model {self.agent.model}"

    def call(self, request: Request) -> Reply:
        import httpx

        headers = [("Authorization", f"Bearer {key}") for key in self.logins().values()]
        timeout = httpx.Timeout(request.seconds + 1, connect=min(30, request.seconds / 2))
        with httpx.Client(headers=headers, timeout=timeout, verify=self._tls) as client:
            posted: Future[tuple[int, bytes]] = Future()
            began = time.monotonic()
            threading.Thread(target=self._post, args=(client, request, posted), daemon=True).start()
            while not wait([posted], 0.05).done:
                if request.box.stop.is_set():
                    return Reply("interrupted", "stopped", seconds=time.monotonic() - began)
                if time.monotonic() - began > request.seconds:
                    return Reply("agent_failure", "timed out", seconds=time.monotonic() - began)
            seconds = time.monotonic() - began
        try:
            status, body = posted.result()
        except httpx.HTTPError as error:
            return Reply("infrastructure", f"{type(error).__name__}: {error}", seconds=seconds)
        request.box.stdout.write_bytes(body)
        if status != 200:
            return _refused(status, body, seconds)
        return _answered(request, body, seconds)

    def _post(
        self, client: "httpx.Client", request: Request, posted: Future[tuple[int, bytes]]
    ) -> None:
        agent = self.agent
        # OpenAI's reasoning models refuse max_tokens, and many other servers know nothing else.
        newer = agent.reasoning or urlsplit(self._url).hostname == _OPENAI
        fields = {
            "model": agent.model,
            "messages": messages(request),
            "seed": request.seed,
            "temperature": None if agent.temperature is None else float(agent.temperature),
            "max_completion_tokens" if newer else "max_tokens": agent.max_tokens,
            "reasoning_effort": agent.reasoning,
        }
        cap, body = min(request.box.max_output, limits.TEXT_BYTES), bytearray()
        try:
            given = {name: value for name, value in fields.items() if value is not None}
            with client.stream("POST", self._url, json=given) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > cap:
                        break
            posted.set_result((response.status_code, bytes(body[:cap])))
        except Exception as error:
            posted.set_exception(error)


def _refused(status: int, body: bytes, seconds: float) -> Reply:
    detail = f"HTTP {status}: {body[:4096].decode(errors='replace')}"
    if status in (400, 413) and _TOO_LONG.search(body):
        return Reply("agent_failure", detail, seconds=seconds)
    return Reply("infrastructure", detail, fatal=not is_passing(status), seconds=seconds)


def _answered(request: Request, body: bytes, seconds: float) -> Reply:
    try:
        completion = msgspec.json.decode(body.decode(errors="replace"), type=_Completion)
        choice = completion.choices[0]
    except (msgspec.DecodeError, IndexError, RecursionError) as error:
        return Reply("infrastructure", f"the reply is no chat completion: {error}", seconds=seconds)
    content = choice.message.content or choice.message.refusal or ""
    answer = request.box.captures / "answer"
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    answer.write_bytes(text.encode())
    return Reply(
        "finished",
        "cut off at max_tokens" if choice.finish_reason == "length" else "",
        seconds=seconds,
        answer=answer,
        usage=_usage(completion.usage),
        model=completion.model,
    )


def _usage(given: object) -> Usage | None:
    """Cached tokens are reported inside prompt_tokens. A paid answer outlives odd counts."""
    try:
        usage = msgspec.convert(given, _Usage)
    except msgspec.ValidationError:
        return None
    cached = (usage.prompt_tokens_details or _Details()).cached_tokens or 0
    reasoning = (usage.completion_tokens_details or _Details()).reasoning_tokens or 0
    if cached > usage.prompt_tokens or not usage.prompt_tokens + usage.completion_tokens:
        return None
    return Usage(usage.prompt_tokens - cached, usage.completion_tokens, cached, 0, reasoning)
