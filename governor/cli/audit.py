"""`audit`: every step in turn, for one plan or for a folder of skills."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from governor.cli import options, skill_set
from governor.cli.output import emit, say, spend_question, warn
from governor.cli.plan_flags import chosen, plan_flags
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, print_audited

if TYPE_CHECKING:
    from governor.model.records import PlanRecord
    from governor.pipeline.foresight import AuditEstimate


@click.command()
@click.argument("plan", metavar="PLAN|DIR")
@click.option("--output", "-o", metavar="DIR", help="The experiment.  [default: .governor/NAME]")
@plan_flags
@click.option("--dry-run", is_flag=True, help="Say what it will probably cost, and write nothing.")
@click.option(
    "--if-changed", is_flag=True, help="If nothing has changed, print the standing decision."
)
@click.option(
    "--changed-since",
    metavar="GIT_REV",
    help="Of a folder of skills, only those that this branch has touched.",
)
@options.allow_live
@options.jobs
@options.require
@options.new_run_id
@options.reason
@options.key
@options.verbose
@options.as_json
def audit(
    plan: str,
    output: str | None,
    dry_run: bool,
    if_changed: bool,
    changed_since: str | None,
    allow_live: bool,
    jobs: int,
    require: tuple[str, ...],
    run_id: str | None,
    reason: str,
    key: str | None,
    verbose: bool,
    as_json: bool,
    **choices: object,
) -> int:
    """Do every step in turn, for a plan, a skill or many, a plugin or AGENTS.md."""
    from governor.pipeline.audit import audit
    from governor.pipeline.foresight import better_command
    from governor.plans.discovery import holds_skills
    from governor.plans.load import PlanSource
    from governor.runner.gate import UNEDITED

    recipe = PlanSource(plan, chosen(choices))
    if changed_since is not None or holds_skills(Path(plan)):
        skill_set.refuse(run_id=run_id)
        if dry_run:
            return skill_set.foresee(plan, output, changed_since, recipe.choices, as_json)
        return skill_set.audit(
            plan,
            output,
            Printing(as_json, verbose, require, key),
            changed_since=changed_since,
            choices=recipe.choices,
            reason=reason,
            allow_live=allow_live,
            jobs=jobs,
        )
    if dry_run:
        return print_foreseen(audit(recipe, output, dry_run=True), as_json)

    def show(record: "PlanRecord") -> None:
        _show_plan(record, verbose)
        if advice := better_command(recipe, record.frozen.plan, output):
            say(advice, err=True)

    with progress_bar() as progress:
        audited = audit(
            recipe,
            output,
            if_changed=if_changed,
            run_id=run_id,
            reason=reason,
            allow_live=allow_live,
            jobs=jobs,
            show=show,
            confirm=spend_question(),
            progress=progress,
            key=key,
        )
    if audited.unchanged and audited.decided is None:
        emit(audited, as_json, UNEDITED)
        return 0
    if audited.unchanged:
        say(f"Nothing has changed since run {audited.run_id}, so nothing was spent.", err=True)
    return print_audited(audited, Printing(as_json, verbose, require, key))


def print_foreseen(foreseen: "AuditEstimate", as_json: bool) -> int:
    warn(foreseen.warnings)
    emit(foreseen, as_json, f"Likely cost: {foreseen.estimate}.", "Nothing was spent or written.")
    return 0


def _show_plan(record: "PlanRecord", verbose: bool) -> None:
    from governor.estimates.power import power_lines
    from governor.model.text import columns
    from governor.report.plan_summary import (
        cost_rows,
        data_lines,
        design_lines,
        estimate_lines,
        limit_line,
    )

    plan = record.frozen.plan
    lines = [f"{plan.name}, run {record.run}", *design_lines(record), *data_lines(plan)]
    if verbose:
        lines += [*power_lines(plan), *columns([("", "planned", "worst case"), *cost_rows(plan)])]
    else:
        lines += power_lines(plan)[:1]
    say("\n".join([*lines, *estimate_lines(record), limit_line(plan)]), err=True)
    warn(record.warnings)


COMMANDS = (audit,)
