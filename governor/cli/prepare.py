"""`prepare`: freezes and signs a plan, or a one-pair screen."""

from dataclasses import fields

import click

from governor.cli import options
from governor.cli.output import emit, quoted, warn

_screen = options.stacked(
    click.option(
        "--task", metavar="FILE", help="In the place of PLAN, a one-pair screen: its task."
    ),
    click.option("--skill", metavar="FILE|DIR", help="The screen's skill."),
    click.option("--rubric", metavar="FILE", help="The screen's rubric."),
    click.option("--source", metavar="DIR", help="The screen's starting workspace."),
    click.option("--evaluator", metavar="EXE", help="A program that checks a copy of each result."),
    click.option("--max-cost-ratio", metavar="N", help="The screen's cost cap.  [default: 1.25]"),
)


@click.command()
@click.argument("plan", required=False)
@click.option("--output", "-o", required=True, metavar="DIR", help="The experiment's folder.")
@options.new_run_id
@options.reason
@click.option("--pilot", is_flag=True, help="Mark the run as a pilot.")
@click.option(
    "--skip-checks", is_flag=True, help="Do not try the checks on the untouched workspace."
)
@_screen
@options.key
@options.as_json
def prepare(
    plan: str | None,
    output: str,
    run_id: str | None,
    reason: str,
    pilot: bool,
    skip_checks: bool,
    key: str | None,
    as_json: bool,
    **screen: str | None,
) -> None:
    """Freeze a plan and all that it names, and sign it."""
    flags = {name: value for name, value in screen.items() if value is not None}
    if (
        plan is None
        and flags.keys() >= {"task", "skill", "rubric"}
        and not (run_id or reason or pilot)
    ):
        from governor.pipeline.screen import prepare_screen

        draft = prepare_screen(output, **flags, key=key)
        warn(draft.warnings)
        then = (
            f"next: governor run -e {quoted(output)} --model MODEL --run-id screen-1 --allow-live"
        )
        emit(draft, as_json, "prepared a screen of one pair", then, head=draft.head)
        return
    if plan is None or flags:
        raise click.UsageError(
            "give either PLAN, or --task, --skill and --rubric; a screen gets its run id from `run`"
        )
    from governor.pipeline.prepare import prepare
    from governor.report.offer import offer_lines

    done = prepare(
        plan, output, run_id=run_id, reason=reason, pilot=pilot, try_checks=not skip_checks, key=key
    )
    warn(done.warnings)
    emit(
        {each.name: getattr(done, each.name) for each in fields(done) if each.repr},
        as_json,
        f"prepared run {done.run_id}: {done.trials:,} trials, to be decided by {done.rule}",
        *offer_lines(done.offer, verbose=False),
        *done.power,
        f"preregistration: {done.preregistration}",
        done.handover
        or f"next: governor {'approve' if done.lacking else 'run'} -e {quoted(done.experiment)}",
        head=done.head,
    )


COMMANDS = (prepare,)
