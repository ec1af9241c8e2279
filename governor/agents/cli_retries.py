"""Follows a CLI's own retries as it announces them, to bound them and leave their time out."""

import time
from collections.abc import Callable
from typing import NamedTuple

from governor.agents.waiting import MOST_SECONDS

_LINE_BYTES = 1 << 16  # No announcement is longer.
_FIRST_RETRIES = 3
_BACKOFFS = 64  # At the default backoff, two minutes: past any per-minute limit.


class Retry(NamedTuple):
    """The `number`th retry of one request, after `seconds`. If `busy`, a wait may cure its cause."""

    number: int
    seconds: float = 0
    busy: bool = True


class Retries:
    """Watches a CLI's output, in which `parse` finds the retries.

    `halted` says that the CLI must wait no longer. `too_long` says that the reason is a wait
    longer than any attempt may take.
    """

    def __init__(self, parse: Callable[[bytes], Retry | None], backoff: float) -> None:
        self.halted = False
        self.too_long = False
        self._parse = parse
        self._most_for_one_request = backoff * _BACKOFFS
        self._partial_lines: dict[int, bytes] = {}
        self._total = 0.0
        self._before_this_request = 0.0
        self._waiting_until = 0.0

    @property
    def waited(self) -> float:
        """The seconds that the CLI has waited so far."""
        return self._total - max(0, self._waiting_until - time.monotonic())

    def feed(self, stream: int, chunk: bytes) -> None:
        """Read more of one of the CLI's output streams."""
        *lines, rest = (self._partial_lines.get(stream, b"") + chunk).split(b"\n")
        self._partial_lines[stream] = rest[:_LINE_BYTES]
        for line in lines:
            if self.halted or len(line) >= _LINE_BYTES:
                continue
            retry = self._parse(line)
            if retry:
                self._allow_or_halt(retry)

    def _allow_or_halt(self, retry: Retry) -> None:
        if retry.number == 1:
            self._before_this_request = self._total
        for_this_request = self._total - self._before_this_request
        hopeless = retry.number > _FIRST_RETRIES and for_this_request > self._most_for_one_request
        self.too_long = self._total + retry.seconds > MOST_SECONDS
        if not retry.busy or hopeless or self.too_long:
            self.halted = True
        elif retry.seconds:
            self._total += retry.seconds
            self._waiting_until = time.monotonic() + retry.seconds
