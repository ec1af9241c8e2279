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


@contextmanager
def progress_bar(tokens: bool = True) -> Iterator["Watcher"]:
    """A bar on a terminal. In a log, a line every ten seconds and the last one of each unit."""
    if not sys.stderr.isatty():
        shown, latest = time.monotonic(), dict[str, str]()

        def log(progress: "Progress") -> None:
            nonlocal shown
            if progress.estimate:
                say(_corrected(progress), err=True)
            latest[progress.unit] = _counts(progress, tokens)
            if time.monotonic() - shown > _QUIET_SECONDS:
                shown = time.monotonic()
                say("\n".join(latest.values()), err=True)
                latest.clear()

        yield log
        for line in latest.values():
            say(line, err=True)
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    bar = Bar(BarColumn(), TextColumn("{task.description}"), console=Console(stderr=True))
    task = bar.add_task("")

    def draw(progress: "Progress") -> None:
        if progress.estimate:
            bar.console.print(_corrected(progress), markup=False, highlight=False)
        bar.update(
            task,
            completed=progress.done,
            total=progress.total,
            description=_counts(progress, tokens),
        )
        bar.start()

    try:
        yield draw
    finally:
        if bar.live.is_started:
            bar.stop()


def _corrected(progress: "Progress") -> str:
    return f"After the first round, the likely cost in all is {progress.estimate}."


def _counts(progress: "Progress", tokens: bool) -> str:
    left = "time left unknown"
    if progress.seconds_left is not None:
        left = "{}:{:02d} left".format(*divmod(round(progress.seconds_left), 60))
    used = f"{progress.tokens:,} tokens, " if progress.tokens else "no tokens reported, "
    return f"{progress.done}/{progress.total} {progress.unit}, {used if tokens else ''}{left}"
