"""Catches the signals that end a program, so that the calls in flight can be sealed first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def catching_signals(note: Callable[[str], None]) -> Iterator[None]:
    """Call `note` with the name of each such signal. It runs in a handler, so it may take no lock."""

    def handle(number: int, _frame: object) -> None:
        note(signal.Signals(number).name)

    earlier = {number: signal.signal(number, handle) for number in _signals_to_catch()}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _signals_to_catch() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []  # Only the main thread can set a handler.
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, it stays ignored.
        numbers.append(signal.SIGHUP)
    return numbers
