"""The command that slims a skill."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from governor.cli import options
from governor.cli.audit import print_foreseen
from governor.cli.output import emit, progress_bar, quoted, say, spend_question, warn
from governor.cli.plan_flags import plan_flags

if TYPE_CHECKING:
    from governor.estimates.cost import Estimate
    from governor.model.records import PlanRecord
    from governor.pipeline.slim import Slimmed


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
    warn([f"stopped early: {done.stopped}"] if done.stopped else [])
    shown = {each.name: getattr(done, each.name) for each in fields(done) if each.repr}
    emit(shown, as_json, *_lines(done, verbose, own["key"]), head=done.head)
    if done.stopped or done.view is None:
        return 3
    decision = done.result.decision if done.result else "unresolved"
    if require and decision not in require:
        say(f"required {' or '.join(require)}, but the slim skill is {decision}", err=True)
        return 1
    return 0


def _show(record: "PlanRecord", estimate: "Estimate") -> None:
    from governor.estimates.slim import limit_line
    from governor.report.plan_summary import data_lines, design_lines

    plan = record.frozen.plan
    lines = [f"{plan.name}, run {record.run}", *design_lines(record), *data_lines(plan)]
    say("\n".join([*lines, f"Likely cost of both runs: {estimate}.", limit_line(plan)]), err=True)
    warn(record.warnings)


def _lines(done: "Slimmed", verbose: bool, key: str | None) -> list[str]:
    from governor.model.text import columns, one_line
    from governor.report.circumstances import circumstances
    from governor.report.document import Lines, Table
    from governor.report.next_step import place_of, sentences
    from governor.report.screen import spent
    from governor.report.slim import slimming
    from governor.report.terminal import decision_text
    from governor.report.wording import cautions

    view, decided, lines = done.view, done.latest.decided, list[str]()
    if view is None or decided is None or view.run.plan.slim is None:
        return list(done.latest.awaits) or ["Run the same command again to resume."]
    for block in slimming(view):
        if isinstance(block, Table):
            body = [*columns([block.header, *block.rows]), *map(one_line, block.notes)]
            lines += [block.title, *(f"  {line}" for line in body), ""]
        elif isinstance(block, Lines):
            lines += [block.title, *(f"  {one_line(line)}" for line in block.lines), ""]
    lines += [decision_text(view.run, view.result), ""] if verbose else []
    for name in filter(None, (view.run.plan.slim.screening, view.run.id)):
        lines.append(f"Run {name}. {spent(view.history.runs[name])}")
    doubts = cautions(view.run.plan, done.result) if done.result else []
    lines += (f"Caution: {one_line(c)}" for c in (*doubts, *circumstances(view.run, routine=False)))
    place = place_of(view.run, done.experiment, None, key)
    for step in decided.next if done.result else ():
        lines.append(f"Next: {sentences(step)}")
        lines += [f"  {command}"] if (command := place.command(step)) else []
    if done.skill:
        lines.append(f"{'slim skill' if done.confirmed else 'unconfirmed skill'}: {done.skill}")
    lines += [f"report: {decided.report}"] if decided.report else []
    return [*lines, f"verified; to check it again: governor verify {quoted(done.experiment)}"]


COMMANDS = (slim,)
