"""Prints a command's result to stdout, and its error to stderr."""

import sys

import click


def say(text: str, err: bool = False) -> None:
    """Print a line so that it cannot control the terminal, whoever wrote it."""
    from governor.model.text import inert

    stream = sys.stderr if err else sys.stdout
    printable = inert(text).encode(stream.encoding, "replace").decode(stream.encoding)
    click.echo(printable, err=err)


def emit(result: object, as_json: bool, *lines: str, head: str | None = None) -> None:
    """Print the result as JSON, or else the lines and the ledger's head."""
    if as_json:
        from governor.model.codec import as_json as to_json

        click.echo(to_json(result))
        return
    for line in lines:
        say(line)
    if head:
        say(f"head: {head}")


def fail(message: str, as_json: bool) -> None:
    """Print an error, and with `--json` also an object that holds it."""
    from governor.model.text import one_line

    say(f"error: {one_line(message)}", err=True)
    if as_json:
        emit({"error": one_line(message)}, as_json=True)
