"""How long to wait for a witness: after it failed, and before a push to a host with a limit."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable

from governor.seal.git_witness import host_of

# Seconds between tries. Together they outlast a limit that counts the pushes of one minute.
PAUSES: tuple[float, ...] = (0.5, 1, 2, 4, 8, 16, 30, 30)
# A witness that cannot even be read has no such limit to outlast, so it gets only the first few.
FEW_TRIES = 3

# GitHub's "Repository limits" recommends at most 6 pushes a minute to one repository.
_PUSHES_A_MINUTE = {"github.com": 6}
_MINUTE = 60.0
_POLL_SECONDS = 0.05

# The runs of a set share a witness, so the pushes are counted for the whole process.
_push_times: defaultdict[str, deque[float]] = defaultdict(deque)
_push_times_lock = threading.Lock()


def reserve_push(address: str) -> float:
    """Book the next push that the host's limit allows, and return the seconds until then."""
    limit = _PUSHES_A_MINUTE.get(host_of(address) or "")
    if limit is None:
        return 0
    with _push_times_lock:
        now = time.monotonic()
        times = _push_times[address]
        when = now
        if len(times) == limit:
            when = max(now, times.popleft() + _MINUTE)
        times.append(when)
    return when - now


def sleep_unless(should_stop: Callable[[], bool], seconds: float) -> bool:
    """Sleep for that long and return true, or return false as soon as `should_stop` says so."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if should_stop():
            return False
        time.sleep(_POLL_SECONDS)
    return True
