"""`run`: launches the trials of a prepared run, or of a set."""

from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.messages import warn
from governor.cli.output import emit
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, print_set

if TYPE_CHECKING:
    from governor.model.allowed import Allowed
    from governor.pipeline.launch_list import LaunchList
    from governor.pipeline.run import RunResult

_screen_options = step_options.stacked(
    click.option("--model", metavar="MODEL", help="Have Codex use this model for a screen."),
    click.option("--reasoning", metavar="EFFORT", help="Set the screen's reasoning effort."),
    click.option(
        "--sandbox",
        metavar="MODE",
        help="Set Codex's sandbox for the screen to workspace-write or read-only.  "
        "[default: workspace-write]",
    ),
    click.option(
        "--codex",
        "executable",
        metavar="PATH",
        help="Start this Codex executable for the screen.  [default: codex]",
    ),
    click.option(
        "--timeout",
        metavar="SECONDS",
        help="End a call of the screen after this long.  [default: 1800]",
    ),
    step_options.reason("Record why this screen follows the earlier ones."),
)


@click.command()
@step_options.experiment
@step_options.run_id
@step_options.allow_live
@click.option(
    "--jobs",
    "-j",
    type=step_options.JOBS,
    metavar="N",
    help="Make this many calls at once.  [default: 1, or one for each thread of a cluster]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
@click.option(
    "--dry-run", is_flag=True, help="List the calls that would be launched, and record nothing."
)
@_screen_options
@step_options.allowances
@step_options.key
@options.as_json
def run(
    experiment: str,
    run_id: str | None,
    allow_live: bool,
    jobs: int | None,
    scheduler: str | None,
    dry_run: bool,
    key: str | None,
    as_json: bool,
    model: str | None,
    reason: str,
    allow: "Allowed",
    **codex_flags: str | None,
) -> int:
    """Run the trials. Run it again to resume.

    A screen, which `prepare --task` makes, needs --model. There, --run-id names the new run.
    """
    from governor.verifier.index import is_set

    if is_set(experiment):
        step_options.refuse_for_a_set(
            run_id=run_id,
            scheduler=scheduler,
            dry_run=dry_run,
            reason=reason,
            model=model,
            **codex_flags,
        )
        how = Printing(as_json=as_json, verbose=False, require=(), key=key)
        return _run_set(experiment, how, allow_live=allow_live, jobs=jobs or 1, allow=allow)

    if model is not None:
        from governor.pipeline.screen import CodexSettings, list_screen_launches, register_screen

        codex = CodexSettings(model, **codex_flags)
        if dry_run:
            return _print_launches(list_screen_launches(experiment, codex, run_id=run_id), as_json)
        warn(register_screen(experiment, codex, run_id=run_id, reason=reason, key=key))
    elif reason or any(codex_flags.values()):
        raise click.UsageError(
            "--reasoning, --sandbox, --codex, --timeout and --reason go with --model"
        )

    if dry_run:
        from governor.pipeline.launch_list import list_launches

        return _print_launches(list_launches(experiment, run_id=run_id), as_json)

    from governor.pipeline.run import run

    with progress_bar() as progress:
        result = run(
            experiment,
            run_id=run_id,
            allow_live=allow_live,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            key=key,
            allow=allow,
        )
    return _print_result(result, as_json)


def _run_set(folder: str, how: Printing, *, allow_live: bool, jobs: int, allow: "Allowed") -> int:
    from governor.cli.spending import at_the_terminal, reported
    from governor.pipeline.skill_set.run import run_set
    from governor.runner.options import RunOptions

    run_options = RunOptions(key=how.key, allow_live=allow_live, jobs=jobs, allow=allow)
    with at_the_terminal(run_options, verbose=False) as attended:
        table = run_set(folder, attended)
    return reported(table.folder, print_set(table, how, step_options.allowance_flags(allow)))


def _print_result(result: "RunResult", as_json: bool) -> int:
    if result.stopped:
        advice = "; run again to resume" if result.repeat_to_resume else ""
        warn([f"stopped early: {result.stopped}{advice}"])
    emit(result, as_json, run_summary(result), head=result.head)
    return 3 if result.stopped else 0


def run_summary(result: "RunResult") -> str:
    """Return one line with the run's state, and what it has sealed and spent."""
    from governor.model.text import counted
    from governor.report.wording import dollars

    state = result.state
    if result.closed == "look":
        state += " (stopped early, as planned)"
    elif result.closed is not None:
        state += f" ({result.closed})"
    counts = [f"{result.sealed:,} of {counted(result.planned, 'trial')} sealed"]
    if result.lost:
        counts.append(f"{result.lost:,} lost to faults")
    counts.append(counted(result.calls, "call"))
    counts.append("tokens unknown" if result.tokens is None else counted(result.tokens, "token"))
    if result.usd:
        counts.append(dollars(result.usd))
    return f"run {result.run_id} is {state}: {', '.join(counts)}"


def _print_launches(listed: "LaunchList", as_json: bool) -> int:
    from governor.model.text import columns

    if listed.lacking:
        warn([f"run {listed.run_id} may not spend yet: {listed.lacking}"])
    rows = [(each.trial, each.stage, each.seed, each.command) for each in listed.launches]
    table = columns([("trial", "stage", "seed", "launches"), *rows])
    emit(listed, as_json, *table, f"{len(rows):,} launches; nothing was launched or recorded")
    return 0


COMMANDS = (run,)
