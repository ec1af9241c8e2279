"""`slim`: finds the sections of a skill that it can do without."""

import click

from governor.cli import options, step_options
from governor.cli.audit import print_estimate
from governor.cli.plan_flags import plan_flags
from governor.cli.results import Printing, print_slimmed


@click.command()
@click.argument("skill", metavar="SKILL|PLAN")
@click.option(
    "--output", "-o", metavar="DIR", help="Put the evidence here.  [default: .governor/NAME-slim]"
)
@plan_flags
@step_options.dry_run
@step_options.again
@step_options.allow_live
@step_options.jobs
@step_options.require
@click.option("--run-id", metavar="ID", help="Name the screening's run.  [default: screening]")
@step_options.new_run_reason
@step_options.key
@step_options.verbose
@options.as_json
def slim(
    skill: str,
    output: str | None,
    dry_run: bool,
    again: bool,
    allow_live: bool,
    jobs: int,
    require: tuple[str, ...],
    run_id: str | None,
    reason: str,
    key: str | None,
    verbose: bool,
    as_json: bool,
    **flags: object,
) -> int:
    """Find the sections that earn their tokens, and confirm a slimmer skill."""
    from governor.cli.spending import at_the_terminal, for_a_dry_run, reported
    from governor.pipeline.audit import AuditRequest
    from governor.pipeline.slim import estimate_slim, run_slim
    from governor.plans.flags import PlanSource, parse_flags
    from governor.runner.options import RunOptions

    request = AuditRequest(PlanSource(skill, parse_flags(flags)), output, run_id, reason, again)
    if dry_run:
        showing = for_a_dry_run(verbose=verbose, as_json=as_json)
        return print_estimate(estimate_slim(request, showing), as_json)
    with at_the_terminal(RunOptions(key, allow_live, jobs), verbose=verbose) as attended:
        slimmed = run_slim(request, attended)
    status = print_slimmed(slimmed, Printing(as_json, verbose, require, key))
    return reported(slimmed.experiment, status)


for _option in slim.params:
    if isinstance(_option, click.Option) and _option.name in ("against", "runner"):
        _option.hidden = True  # They are parsed only to be refused with a reason.

COMMANDS = (slim,)
