"""The options of `verify`, which other commands share. The rest are in `step_options`."""

from collections.abc import Callable
from functools import wraps

import click
from click.core import ParameterSource

Command = Callable[..., object]
Decorator = Callable[[Command], Command]

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_evidence = click.option(
    "--experiment",
    "-e",
    default=".",
    metavar="PATH",
    help="Read the evidence in this folder or zip. The same as PATH.  [default: .]",
)


def evidence_or_path(*names: str) -> Decorator:
    """Return a decorator by which a command takes its evidence as `-e PATH`, or as PATH alone.

    `names` are the command's other arguments. They follow PATH, and it gets them by position.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_evidence(arguments: tuple[str, ...], experiment: str, **rest: object) -> object:
            _check_arguments(arguments, names)
            if len(arguments) > len(names):
                experiment = arguments[0]
                arguments = arguments[1:]
            return command(*arguments, experiment=experiment, **rest)

        usage = " ".join(("[PATH]", *names))
        return click.argument("arguments", nargs=-1, metavar=usage)(_evidence(with_evidence))

    return decorate


def _check_arguments(arguments: tuple[str, ...], names: tuple[str, ...]) -> None:
    surplus = arguments[len(names) :]
    source = click.get_current_context().get_parameter_source("experiment")
    if len(arguments) < len(names):
        raise click.UsageError(f"Missing argument '{names[len(arguments)]}'.")
    if len(surplus) > 1:
        raise click.UsageError(f"Got unexpected extra argument ({surplus[1]})")
    if surplus and source is not ParameterSource.DEFAULT:
        raise click.UsageError("PATH and --experiment both name the evidence; give one")
