"""The command that gives an unresolved run more rounds or budget."""

from typing import TYPE_CHECKING, Any

import click

from governor.cli import options, skill_set
from governor.cli.output import say, spend_question
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, print_audited
from governor.cli.witness import allowances

if TYPE_CHECKING:
    from governor.estimates.cost import Estimate
    from governor.model.records import ExtensionRecord
    from governor.state.run import Run


@click.command()
@options.experiment
@options.run_id
@click.option("--rounds", type=click.IntRange(1), metavar="N", help="Allow N more rounds.")
@click.option("--max-usd", metavar="N", help="Allow N more dollars.")
@click.option("--max-calls", type=click.IntRange(1), metavar="N", help="Allow N more calls.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Allow N more tokens.")
@click.option("--max-seconds", metavar="N", help="Allow N more seconds.")
@options.allow_live
@options.jobs
@options.require
@options.reason
@allowances
@options.key
@options.verbose
@options.as_json
def extend(
    experiment: str, require: tuple[str, ...], verbose: bool, as_json: bool, **given: Any
) -> int:
    """Go on with a run that ended unresolved. No call is repeated."""
    from governor.pipeline.extend import extend

    if skill_set.is_set(experiment):
        how = Printing(as_json, verbose, require, given["key"])
        return skill_set.extend(experiment, how, **given)
    confirm = spend_question()
    with progress_bar() as progress:
        audited = extend(experiment, show=_show, confirm=confirm, progress=progress, **given)
    return print_audited(audited, Printing(as_json, verbose, require, given["key"]))


def _show(before: "Run", record: "ExtensionRecord", estimate: "Estimate | None") -> None:
    from governor.model.text import one_line
    from governor.report.extensions import extension_lines

    say("\n".join(map(one_line, extension_lines(before, record))), err=True)
    say(f"Likely cost: {estimate or 'unknown'}.", err=True)


COMMANDS = (extend,)
