"""How long one attempt waits for a provider that is busy."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

BUSY = (429, 503, 529)
MOST_SECONDS = 600
_MOST_WAITS = 20
_MOST_GUESSES = 6  # At the default backoff they add up to two minutes, past any per-minute limit.


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response asks to wait, if any. Header names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            if seconds >= 0:
                return seconds
    until = _parse_date(headers.get("retry-after", ""))
    if until is None:
        return None
    now = _parse_date(headers.get("date", "")) or time.time()  # This machine's clock may be off.
    return max(0, until - now)


def _parse_date(date: str) -> float | None:
    try:
        parsed = parsedate_tz(date)
        return mktime_tz(parsed) if parsed else None
    except (ValueError, OverflowError):
        return None


class Waiting:
    """The waits of one attempt. `seconds` is their sum, which is no part of the call's time."""

    def __init__(self, backoff: float, stop: threading.Event) -> None:
        self.seconds = 0.0
        self._backoff = backoff
        self._stop = stop
        self._waits = 0
        self._guesses = 0

    def wait(self, asked: float | None) -> bool:
        """Wait as long as the provider asked, or else twice as long each time, from `backoff`.

        Return whether to try again, which is False once the waits are used up or `stop` is set.
        """
        pause = asked or self._backoff * 2**self._guesses
        self._waits += 1
        if not asked:
            self._guesses += 1
        if self._waits > _MOST_WAITS or self._guesses > _MOST_GUESSES:
            return False
        if self.seconds + pause > MOST_SECONDS:
            return False
        began = time.monotonic()
        stopped = self._stop.wait(pause)
        self.seconds += time.monotonic() - began
        return not stopped
