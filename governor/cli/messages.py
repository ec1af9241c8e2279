"""What a command says beside its result: warnings, questions, and commands to copy."""

import shlex
import sys
from collections.abc import Callable, Iterable
from functools import partial

import click

from governor.cli.output import say


def warn(lines: Iterable[str]) -> None:
    """Print warnings to stderr. If a later step of the command logs the same one, it is dropped."""
    import logging

    from governor.model.text import one_line

    printed = [f"warning: {one_line(line)}" for line in lines]
    for line in printed:
        say(line, err=True)

    def is_new(record: logging.LogRecord) -> bool:
        return one_line(record.getMessage()) not in printed

    context = click.get_current_context(silent=True)
    if printed and context is not None:
        logger = logging.getLogger("governor")
        logger.addFilter(is_new)
        context.call_on_close(lambda: logger.removeFilter(is_new))


def ask(question: str) -> bool:
    """Ask for a yes or a no. The end of input, or Ctrl-C, counts as no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False


def spend_question() -> Callable[[], bool] | None:
    """Return a function that asks whether to spend, or None if nobody is there to answer."""
    if not sys.stdin.isatty():
        return None
    return partial(ask, "Spend this?")


def quoted(path: object) -> str:
    """Return the path as one word of a shell command."""
    return shlex.quote(str(path))
