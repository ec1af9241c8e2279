"""Classifies an endpoint's errors. Providers share no codes, so their words must tell."""

import re

from governor.agents.protocol import Reply, is_transient, unspent

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credits?|balance|funds)|credit balance|billing_(hard_limit|not_active)"
    r"|out of credits?|credits are depleted",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[_ ](filter|policy|management policy)|ResponsibleAIPolicy|was flagged", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input) is too long|input token count",
    re.IGNORECASE,
)
_OUTPUT_LIMIT = re.compile(r"max_(completion_|new_|output_)?tokens|maxOutputTokens")
_WINDOW = re.compile(r"maximum context length is (\d{1,12})")
_PROMPT_TOKENS = re.compile(
    r"\b(\d{1,12}) (?:in the messages|in your prompt|input tokens|of text input)"
)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"')


def lacks_credit(status: int | None, text: str) -> bool:
    """Return whether an error says that the account has no credit.

    "Quota" and "billing" do not suffice: Gemini's and Azure's passing rate limits say them too.
    """
    return status == 402 or bool(_NO_CREDIT.search(text))


def retry_delay(text: str) -> float | None:
    """Return the seconds to wait that an error's body names. Gemini uses no header for them."""
    delay = _RETRY_DELAY.search(text)
    return float(delay[1]) if delay else None


def failure(status: int, text: str, max_tokens: int | None) -> Reply:
    """Return the reply for a request that got this error. Asking too much output is the plan's fault."""
    detail = f"HTTP {status}: {text}"
    if lacks_credit(status, text):
        return unspent("infrastructure", f"the account has no credit: {detail}", fatal=True)
    if status in (400, 403) and _FILTERED.search(text):
        return Reply("agent_failure", detail, reply="filtered")
    if status in (400, 413, 422) and _TOO_LONG.search(text):
        if max_tokens and asks_too_much_output(text):
            return unspent("infrastructure", f"lower the plan's max_tokens: {detail}", fatal=True)
        return Reply("agent_failure", detail)
    fatal = not is_transient(status)
    if status == 408 or status >= 500:  # The model may have run, so the cost is unknown.
        return Reply("infrastructure", detail, fatal=fatal)
    return unspent("infrastructure", detail, fatal=fatal)


def asks_too_much_output(text: str) -> bool:
    """Return whether the prompt of a request that was too long would have fitted by itself."""
    window = _WINDOW.search(text)
    prompt = _PROMPT_TOKENS.search(text)
    if window and prompt:
        return int(prompt[1]) < int(window[1])
    return bool(_OUTPUT_LIMIT.search(text))
