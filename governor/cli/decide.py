"""`decide`: applies the plan's rule, or seals a post-hoc analysis beside the decision."""

from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.output import say
from governor.cli.results import Printing, print_decision

if TYPE_CHECKING:
    from governor.model.allowed import Allowed

_posthoc_options = step_options.stacked(
    click.option("--margin", metavar="N", help="Analyse again with this margin."),
    click.option("--max-cost-ratio", metavar="N", help="Analyse again with this cost cap."),
    click.option(
        "--cost", metavar="UNIT", help="Analyse again with cost in usd, tokens, seconds or none."
    ),
    click.option(
        "--price",
        "prices",
        multiple=True,
        metavar="NAME=USD",
        help="Analyse again with this price per million tokens. NAME is input, output, "
        "cache_read or cache_write.",
    ),
    click.option(
        "--rescore", metavar="PLAN", help="Score the outputs again by this plan's checks."
    ),
)


@click.command()
@step_options.experiment
@step_options.run_id
@click.option(
    "--verdict",
    "verdicts",
    multiple=True,
    metavar="FILE",
    help="First seal this reviewer's verdict, in JSON or CSV. Repeat it for several.",
)
@click.option(
    "--hypothesis",
    metavar="TEXT",
    help="Say what a revision of the skill would fix. It turns retire into revise.",
)
@step_options.require
@click.option(
    "--close",
    is_flag=True,
    help="Decide without the trials and verdicts that are outstanding, which count as missing, "
    "and without a witness that is gone.",
)
@_posthoc_options
@step_options.reason("Record why you correct a verdict, or analyse again.")
@step_options.allowances
@step_options.key
@step_options.verbose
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
    """Seal the verdicts, reveal the arms, and apply the rule.

    A run's first decision is the one that counts. To analyse or score again calls no agent, and
    seals a further result beside it, marked post-hoc.
    """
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
