"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce

import click

Command = Callable[..., object]


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


experiment = click.option(
    "--experiment", "-e", default=".", metavar="DIR", help="The experiment's folder.  [default: .]"
)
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
require = click.option(
    "--require",
    multiple=True,
    type=click.Choice(["keep", "narrow", "revise", "retire", "unresolved"], case_sensitive=False),
    help="Exit 1 unless every arm's decision is one of these.",
)
