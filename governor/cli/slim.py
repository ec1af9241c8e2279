"""The command that slims a skill."""

from typing import TYPE_CHECKING, Any

import click

from governor.cli import options
from governor.cli.audit import print_foreseen
from governor.cli.output import say, spend_question, warn
from governor.cli.plan_flags import plan_flags
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, print_slimmed

if TYPE_CHECKING:
    from governor.estimates.cost import Estimate
    from governor.model.records import PlanRecord


@click.command()
@click.argument("skill", metavar="SKILL_DIR|PLAN")
@click.option(
    "--output", "-o", metavar="DIR", help="The experiment.  [default: .governor/NAME-slim]"
)
@plan_flags
@click.option("--dry-run", is_flag=True, help="Say what it will probably cost, and write nothing.")
@click.option("--if-changed", is_flag=True, expose_value=False, help="It always is so for slim.")
@options.allow_live
@options.jobs
@options.require
@click.option("--run-id", metavar="ID", help="The screening's id.  [default: screening]")
@options.reason
@options.key
@options.verbose
@options.as_json
def slim(
    skill: str,
    output: str | None,
    dry_run: bool,
    require: tuple[str, ...],
    verbose: bool,
    as_json: bool,
    **given: Any,
) -> int:
    """Find the sections that earn their tokens, and confirm a slimmer skill."""
    from governor.pipeline.slim import foresee_slim, slim
    from governor.plans.flags import parse_flags
    from governor.plans.load import PlanSource

    own = {name: given.pop(name) for name in ("allow_live", "jobs", "run_id", "reason", "key")}
    recipe = PlanSource(skill, parse_flags(given))
    if dry_run:
        return print_foreseen(foresee_slim(recipe, output), as_json)
    confirm = spend_question()
    with progress_bar() as progress:
        done = slim(recipe, output, show=_show, confirm=confirm, progress=progress, **own)
    return print_slimmed(done, Printing(as_json, verbose, require, own["key"]))


def _show(record: "PlanRecord", estimate: "Estimate") -> None:
    from governor.estimates.slim import limit_line
    from governor.report.plan_summary import data_lines, design_lines

    plan = record.frozen.plan
    lines = [f"{plan.name}, run {record.run}", *design_lines(record), *data_lines(plan)]
    say("\n".join([*lines, f"Likely cost of both runs: {estimate}.", limit_line(plan)]), err=True)
    warn(record.warnings)


COMMANDS = (slim,)
