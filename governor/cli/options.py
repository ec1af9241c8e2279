"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce, wraps

import click
from click.core import ParameterSource

Command = Callable[..., object]


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


experiment = click.option(
    "--experiment", "-e", default=".", metavar="DIR", help="The experiment's folder.  [default: .]"
)
evidence = click.option(
    "--experiment",
    "-e",
    default=".",
    metavar="PATH",
    help="The experiment's folder, or a zip of it.  [default: .]",
)


def evidence_or_path(*words: str) -> Callable[[Command], Command]:
    """`-e PATH`, or else PATH before the command's own `words`, which it then takes by position."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def resolved(given: tuple[str, ...], experiment: str, **rest: object) -> object:
            source = click.get_current_context().get_parameter_source("experiment")
            if len(given) == len(words) + 1 and source is not ParameterSource.DEFAULT:
                raise click.UsageError("PATH and --experiment both name the evidence; give one")
            if len(given) < len(words):
                raise click.UsageError(f"Missing argument '{words[len(given)]}'.")
            if extra := given[len(words) + 1 :]:
                raise click.UsageError(f"Got unexpected extra argument ({extra[0]})")
            experiment, *own = given if len(given) > len(words) else (experiment, *given)
            return command(*own, experiment=experiment, **rest)

        usage = " ".join(("[PATH]", *words))
        return click.argument("given", nargs=-1, metavar=usage)(evidence(resolved))

    return decorate


run_id = click.option("--run-id", metavar="ID", help="Which run.  [default: the latest]")
held_run_id = click.option(
    "--run-id", metavar="ID", help="A run that must be there. All runs are covered in any case."
)
new_run_id = click.option("--run-id", metavar="ID", help="The new run's id.  [default: main]")
reason = click.option("--reason", default="", help="Why this follows what is sealed already.")
key = click.option(
    "--key", metavar="FILE", help="The signing key.  [default: GOVERNOR_KEY, or your own]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
verbose = click.option("--verbose", "-v", is_flag=True, help="Print every detail and table.")
allow_live = click.option("--allow-live", is_flag=True, help="Spend, and record a self-approval.")
jobs = click.option(
    "--jobs", "-j", type=click.IntRange(1, 1024), default=1, metavar="N", help="Calls at once."
)
close = click.option(
    "--close", is_flag=True, help="Give up what is outstanding; it counts as missing."
)
unblind = click.option(
    "--unblind", is_flag=True, help="Go ahead while review is pending, on record."
)
rule = click.option(
    "--rule",
    type=click.Choice(["sequential/1", "interval/2", "interval/1"], case_sensitive=False),
    help="The decision rule.  [default: sequential/1; for a plan or an import, interval/2]",
)
cost = click.option(
    "--cost",
    type=click.Choice(["usd", "tokens", "seconds", "none"], case_sensitive=False),
    help="The unit of cost.  [default: usd where known, otherwise tokens]",
)
require = click.option(
    "--require",
    multiple=True,
    type=click.Choice(["keep", "narrow", "revise", "retire", "unresolved"], case_sensitive=False),
    help="Exit 1 unless every arm's decision is one of these.",
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Say what it will probably cost, and write nothing."
)


def refuse_for_a_set(**given: object) -> None:
    """Refuse the flags that mean something only to one experiment."""
    for name, value in given.items():
        if value:
            flag = "--" + name.replace("_", "-")
            raise click.UsageError(f"{flag} goes with one skill, and this is a set of them")
