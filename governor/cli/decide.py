"""The command that decides."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import say
from governor.cli.results import Printing, print_decision
from governor.cli.witness import allowances

if TYPE_CHECKING:
    from governor.model.allowed import Allowed


@click.command()
@options.experiment
@options.run_id
@click.option(
    "--verdict", "verdicts", multiple=True, metavar="FILE", help="A reviewer's JSON or CSV."
)
@click.option(
    "--hypothesis", metavar="TEXT", help="What a revision would mend: retire becomes revise."
)
@options.require
@options.close
@click.option("--margin", metavar="N", help="Post-hoc: another margin.")
@click.option("--max-cost-ratio", metavar="N", help="Post-hoc: another cost cap.")
@click.option("--cost", metavar="UNIT", help="Post-hoc: another unit of cost.")
@click.option(
    "--price", "prices", multiple=True, metavar="NAME=USD", help="Post-hoc: a corrected price."
)
@click.option("--rescore", metavar="PLAN", help="Post-hoc: score again by this plan's checks.")
@options.reason
@allowances
@options.key
@options.verbose
@options.as_json
def decide(
    experiment: str,
    run_id: str | None,
    verdicts: tuple[str, ...],
    hypothesis: str | None,
    require: tuple[str, ...],
    close: bool,
    prices: tuple[str, ...],
    rescore: str | None,
    reason: str,
    allow: "Allowed",
    key: str | None,
    verbose: bool,
    as_json: bool,
    **changes: str | None,
) -> int:
    """Seal the verdicts, reveal the arms, and apply the rule."""
    from governor.pipeline.decide import decide
    from governor.runner.posthoc import amendment_of

    decided = decide(
        experiment,
        run_id=run_id,
        verdicts=verdicts,
        hypothesis=hypothesis,
        close=close,
        amendment=amendment_of(experiment, run_id, changes, prices),
        rescore=rescore,
        reason=reason,
        key=key,
        allow=allow,
    )
    for line in decided.sealed:
        say(line, err=as_json)
    return print_decision(decided, experiment, Printing(as_json, verbose, require, key))


COMMANDS = (decide,)
