"""The command that launches trials."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit, warn
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, print_set
from governor.cli.witness import allowances, words_of

if TYPE_CHECKING:
    from governor.model.allowed import Allowed
    from governor.pipeline.dry_run import DryRun
    from governor.pipeline.run import RunResult


@click.command()
@options.experiment
@options.run_id
@options.allow_live
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Calls at once.  [default: 1, or a cluster's threads]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster.")
@click.option("--dry-run", is_flag=True, help="Print what would be launched, and record nothing.")
@click.option("--model", help="For a screen: the model that Codex uses.")
@click.option("--reasoning", metavar="EFFORT", help="For a screen: its reasoning effort.")
@click.option("--sandbox", metavar="MODE", help="For a screen: workspace-write or read-only.")
@click.option("--codex", "executable", metavar="PATH", help="For a screen: the Codex executable.")
@click.option("--timeout", metavar="SECONDS", help="For a screen: the time that a call may take.")
@options.reason
@allowances
@options.key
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
    **codex: str | None,
) -> int:
    """Run the trials. Run it again to resume."""
    from governor.verifier.index import is_set

    if is_set(experiment):
        own = {"run_id": run_id, "scheduler": scheduler, "dry_run": dry_run, "reason": reason}
        options.refuse_for_a_set(**own, model=model, **codex)
        return _run_set(experiment, allow_live, jobs or 1, allow, Printing(as_json, False, (), key))
    if model is not None:
        from governor.pipeline.screen import Codex, dry_screen, register_screen

        if dry_run:
            return _print_launches(
                dry_screen(experiment, Codex(model, **codex), run_id=run_id), as_json
            )
        registered = register_screen(
            experiment, Codex(model, **codex), run_id=run_id, reason=reason, key=key
        )
        warn(registered)
    elif reason or any(codex.values()):
        raise click.UsageError(
            "--reasoning, --sandbox, --codex, --timeout and --reason go with --model"
        )
    if dry_run:
        from governor.pipeline.dry_run import dry_run as launches

        return _print_launches(launches(experiment, run_id=run_id), as_json)
    from governor.pipeline.run import run

    with progress_bar() as progress:
        ran = run(
            experiment,
            run_id=run_id,
            allow_live=allow_live,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            key=key,
            allow=allow,
        )
    if ran.stopped:
        warn(
            [
                f"stopped early: {ran.stopped}"
                + ("; run again to resume" if ran.closed is None else "")
            ]
        )
    emit(ran, as_json, describe(ran), head=ran.head)
    return 3 if ran.stopped else 0


def _run_set(folder: str, allow_live: bool, jobs: int, allow: "Allowed", how: Printing) -> int:
    from governor.cli.spending import at_the_terminal, reported
    from governor.pipeline.skill_set.run import run_set
    from governor.runner.options import RunOptions

    run_options = RunOptions(how.key, allow_live, jobs, allow=allow)
    with at_the_terminal(run_options, verbose=False) as attended:
        table = run_set(folder, attended)
    return reported(table.folder, print_set(table, how, words_of(allow)))


def describe(ran: "RunResult") -> str:
    from governor.model.text import counted
    from governor.report.wording import dollars

    why = {"look": " (stopped early, as planned)", None: ""}.get(ran.closed, f" ({ran.closed})")
    parts = [
        f"{ran.sealed:,} of {counted(ran.planned, 'trial')} sealed",
        (f"{ran.lost:,} lost to faults" if ran.lost else ""),
        counted(ran.calls, "call"),
        "tokens unknown" if ran.tokens is None else counted(ran.tokens, "token"),
        dollars(ran.usd) if ran.usd else "",
    ]
    return f"run {ran.run_id} is {ran.state}{why}: {', '.join(filter(None, parts))}"


def _print_launches(dry: "DryRun", as_json: bool) -> int:
    from governor.model.text import columns

    rows = [(each.trial, each.stage, each.seed, each.command) for each in dry.launches]
    warn([f"run {dry.run_id} may not spend yet: {dry.lacking}"] if dry.lacking else [])
    table = columns([("trial", "stage", "seed", "launches"), *rows])
    emit(dry, as_json, *table, f"{len(rows):,} launches; nothing was launched or recorded")
    return 0


COMMANDS = (run,)
