"""Printing: results go to stdout; progress, warnings and errors to stderr."""

import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    pass


def say(text: str, err: bool = False) -> None:
    from governor.model.text import inert

    stream = sys.stderr if err else sys.stdout
    click.echo(inert(text).encode(stream.encoding, "replace").decode(stream.encoding), err=err)


def warn(lines: Iterable[str]) -> None:
    """A later step of the same command that logs one of these does not say it again."""
    import logging

    from governor.model.text import one_line

    said = [f"warning: {one_line(line)}" for line in lines]
    for line in said:
        say(line, err=True)

    def is_new(record: logging.LogRecord) -> bool:
        return one_line(record.getMessage()) not in said

    if said and (context := click.get_current_context(silent=True)):
        logger = logging.getLogger("governor")
        logger.addFilter(is_new)
        context.call_on_close(lambda: logger.removeFilter(is_new))


def fail(message: str, as_json: bool) -> None:
    from governor.model.text import one_line

    say(f"error: {one_line(message)}", err=True)
    if as_json:
        emit({"error": one_line(message)}, True)


def emit(result: object, as_json: bool, *lines: str, head: str | None = None) -> None:
    """The result as JSON, or else the lines and the head."""
    if as_json:
        from governor.model.codec import as_json as to_json

        click.echo(to_json(result))
    else:
        for line in (*lines, *([f"head: {head}"] if head else ())):
            say(line)


def spend_question() -> Callable[[], bool] | None:
    """None where nobody is there to answer."""
    return (lambda: ask("Spend this?")) if sys.stdin.isatty() else None


def quoted(path: object) -> str:
    """For a command that the user may copy."""
    return shlex.quote(str(path))


def ask(question: str) -> bool:
    """No answer is no."""
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        return False
