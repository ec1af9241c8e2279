"""Shows a run's progress on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from governor.cli.output import say

if TYPE_CHECKING:
    from governor.runner.progress import Progress, Watcher

_QUIET_SECONDS = 10
_LONG_SILENCE_SECONDS = 120


@contextmanager
def progress_bar(tokens: bool = True) -> Iterator["Watcher"]:
    """Yield a watcher that draws a bar on a terminal, and otherwise writes lines for a log.

    With `tokens`, it also shows the tokens used so far.
    """
    display = _Bar(tokens) if sys.stderr.isatty() else _Log(tokens)
    try:
        yield display.update
    finally:
        display.close()


class _Log:
    """Writes a count every ten seconds and at the end, but only if it has gone up.

    A count can stand still for long, as that of a set's skills does. Its tokens then show life.
    """

    def __init__(self, tokens: bool) -> None:
        self._tokens = tokens
        self._written_at = time.monotonic()
        self._written: dict[str, Progress] = {}
        self._latest: dict[str, Progress] = {}

    def update(self, progress: "Progress") -> None:
        note = _note_on_cost(progress)
        if note:
            say(note, err=True)
        self._latest[progress.unit] = progress
        if time.monotonic() - self._written_at > _QUIET_SECONDS:
            self._write()

    def close(self) -> None:
        self._write()

    def _write(self) -> None:
        is_overdue = time.monotonic() - self._written_at > _LONG_SILENCE_SECONDS
        for unit, progress in self._latest.items():
            last = self._written.get(unit)
            has_gone_up = progress.done > (last.done if last else 0)
            has_used_more = self._tokens and progress.tokens > (last.tokens if last else 0)
            if has_gone_up or (is_overdue and has_used_more):
                say(_counts(progress, self._tokens), err=True)
                self._written[unit] = progress
                self._written_at = time.monotonic()


class _Bar:
    """Draws one bar, which appears with the first update."""

    def __init__(self, tokens: bool) -> None:
        import rich.console
        import rich.progress

        self._tokens = tokens
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}"),
            console=rich.console.Console(stderr=True),
        )
        self._task = self._bar.add_task("")

    def update(self, progress: "Progress") -> None:
        note = _note_on_cost(progress)
        if note:
            self._bar.console.print(note, markup=False, highlight=False)
        description = _counts(progress, self._tokens)
        self._bar.update(
            self._task, completed=progress.done, total=progress.total, description=description
        )
        self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def _note_on_cost(progress: "Progress") -> str | None:
    """Say what a round costs, once the first has corrected the estimate."""
    from governor.report.offer import figures_text

    estimate = progress.estimate
    if estimate is None or estimate.per_round is None:
        return None
    if not estimate.per_round.usd and not estimate.per_round.tokens:
        return None
    return f"After the first round, a round costs {figures_text(estimate.per_round)}."


def _counts(progress: "Progress", tokens: bool) -> str:
    parts = [f"{progress.done}/{progress.total} {progress.unit}"]
    if tokens:
        parts.append(f"{progress.tokens:,} tokens" if progress.tokens else "no tokens reported")
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        parts.append(f"{minutes}:{seconds:02d} left")
    return ", ".join(parts)
