"""`prepare`: freezes and signs a plan, or a one-pair screen."""

from dataclasses import fields
from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.messages import quoted, warn
from governor.cli.output import emit

if TYPE_CHECKING:
    from governor.pipeline.prepare import Prepared

_screen_options = step_options.stacked(
    click.option("--task", metavar="FILE", help="Prepare a screen of the task in this file."),
    click.option("--skill", metavar="FILE|DIR", help="Test this skill in the screen."),
    click.option("--rubric", metavar="FILE", help="Give the screen's reviewer this rubric."),
    click.option("--source", metavar="DIR", help="Start the screen's trials from this workspace."),
    click.option(
        "--evaluator",
        metavar="EXE",
        help="Run this program in a copy of each final workspace of the screen. Exit 0 passes.",
    ),
    click.option(
        "--max-cost-ratio",
        metavar="N",
        help="In the screen, let the skill cost up to N times the baseline.  [default: 1.25]",
    ),
)


@click.command()
@click.argument("plan", required=False)
@click.option(
    "--output", "-o", required=True, metavar="DIR", help="Put the experiment in this folder."
)
@step_options.new_run_id
@step_options.new_run_reason
@click.option("--pilot", is_flag=True, help="Mark the run as a pilot: a tryout before the study.")
@click.option(
    "--skip-checks", is_flag=True, help="Do not try the checks on the untouched workspace."
)
@_screen_options
@step_options.key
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
    """Freeze a plan and all that it names, and sign it.

    Without PLAN, --task, --skill and --rubric prepare a screen: one task, which Codex does once
    with the skill and once without it.
    """
    screen_flags = {name: value for name, value in screen.items() if value is not None}
    is_screen = screen_flags.keys() >= {"task", "skill", "rubric"}
    if plan is None and is_screen and not (run_id or reason or pilot):
        _prepare_screen(output, screen_flags, key, as_json)
        return
    if plan is None or screen_flags:
        raise click.UsageError(
            "give either PLAN, or --task, --skill and --rubric; a screen gets its run id from `run`"
        )
    from governor.pipeline.prepare import prepare

    prepared = prepare(
        plan, output, run_id=run_id, reason=reason, pilot=pilot, try_checks=not skip_checks, key=key
    )
    _print_prepared(prepared, as_json)


def _prepare_screen(output: str, flags: dict[str, str], key: str | None, as_json: bool) -> None:
    from governor.pipeline.screen import prepare_screen

    draft = prepare_screen(output, **flags, key=key)
    warn(draft.warnings)
    command = f"governor run -e {quoted(output)} --model MODEL --run-id screen-1 --allow-live"
    emit(draft, as_json, "prepared a screen of one pair", f"next: {command}", head=draft.head)


def _print_prepared(prepared: "Prepared", as_json: bool) -> None:
    from governor.report.offer import offer_lines

    warn(prepared.warnings)
    public = [field.name for field in fields(prepared) if field.repr]
    step = "approve" if prepared.lacking else "run"
    trials = f"{prepared.trials:,} trials"
    emit(
        {name: getattr(prepared, name) for name in public},
        as_json,
        f"prepared run {prepared.run_id}: {trials}, to be decided by {prepared.rule}",
        *offer_lines(prepared.offer, verbose=False),
        *prepared.power,
        f"preregistration: {prepared.preregistration}",
        prepared.handover or f"next: governor {step} -e {quoted(prepared.experiment)}",
        head=prepared.head,
    )


COMMANDS = (prepare,)
