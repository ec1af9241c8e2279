"""Commands that come before any spending: audit's front door, init, prepare, approve, keygen."""

import sys
from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.deciding import print_decision
from governor.cli.output import ask, emit, progress_bar, quoted, say, warn

if TYPE_CHECKING:
    from governor.model.records import PlanRecord


@click.command()
@click.argument("plan", metavar="PLAN|DIR")
@click.option("--output", "-o", metavar="DIR", help="The experiment.  [default: .governor/NAME]")
@options.allow_live
@options.jobs
@options.require
@options.new_run_id
@options.reason
@options.key
@options.as_json
def audit(
    plan: str,
    output: str | None,
    allow_live: bool,
    jobs: int,
    require: tuple[str, ...],
    run_id: str | None,
    reason: str,
    key: str | None,
    as_json: bool,
) -> int:
    """Do every step in turn, for a plan or a skill's folder."""
    from governor.pipeline.audit import audit

    with progress_bar("trials") as progress:
        audited = audit(
            plan,
            output,
            run_id=run_id,
            reason=reason,
            allow_live=allow_live,
            jobs=jobs,
            show=_show_plan,
            confirm=(lambda: ask("Spend this?")) if sys.stdin.isatty() else None,
            progress=progress,
            key=key,
        )
    if audited.stopped:
        warn([f"stopped early: {audited.stopped}"])
    folder = quoted(audited.experiment)
    if audited.decided is None:
        steps = [
            line.replace("governor decide", f"governor decide -e {folder}")
            for line in audited.awaits
        ]
        steps = ["The trials are sealed, and the plan needs a person.", *steps] if steps else []
        emit(
            audited, as_json, *steps or ["Run the same command again to resume."], head=audited.head
        )
        return 3
    verified = f"verified; to check it again: governor verify -e {folder}"
    status = print_decision(
        audited.decided, as_json, require, verified, experiment=str(audited.experiment)
    )
    return 3 if audited.stopped else status


@click.command()
@click.option(
    "--example", required=True, metavar="NAME", help="Copy an example that comes with governor."
)
@click.option("--output", "-o", metavar="PATH", help="Where to write.")
@options.as_json
def init(example: str, output: str | None, as_json: bool) -> None:
    """Write a plan for a skill, or copy an example."""
    from governor.pipeline.init import copy_example

    folder = copy_example(example, output)
    emit({"path": folder}, as_json, f"wrote {folder}", f"next: governor audit {quoted(folder)}")


@click.command()
@click.argument("plan")
@click.option("--output", "-o", required=True, metavar="DIR", help="The experiment's folder.")
@options.new_run_id
@options.reason
@click.option("--pilot", is_flag=True, help="Mark the run as a pilot.")
@click.option(
    "--skip-checks", is_flag=True, help="Do not try the checks on the untouched workspace."
)
@options.key
@options.as_json
def prepare(
    plan: str,
    output: str,
    run_id: str | None,
    reason: str,
    pilot: bool,
    skip_checks: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Freeze a plan and all that it names, and sign it."""
    from governor.pipeline.prepare import prepare

    done = prepare(
        plan, output, run_id=run_id, reason=reason, pilot=pilot, try_checks=not skip_checks, key=key
    )
    warn(done.warnings)
    emit(
        done,
        as_json,
        f"prepared run {done.run_id}: {done.trials:,} trials, to be decided by {done.rule}",
        f"preregistration: {done.preregistration}",
        f"next: governor run -e {quoted(done.experiment)}",
        head=done.head,
    )


@click.command()
@options.experiment
@options.run_id
@click.option("--yes", "-y", is_flag=True, help="Sign without asking.")
@click.option("--output", "-o", metavar="FILE", help="Write the approval to a file, to send back.")
@click.option("--add", metavar="FILE", help="Record an approval that was made elsewhere.")
@options.key
@options.as_json
def approve(
    experiment: str,
    run_id: str | None,
    yes: bool,
    output: str | None,
    add: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    """Read a run's preregistration, and sign it."""
    from governor.pipeline.approve import add_approval, approve

    def confirm(preregistration: str) -> bool:
        say(preregistration, err=as_json)
        return yes or ask("Approve this run?")

    if add is not None:
        done = add_approval(experiment, add, run_id=run_id, key=key)
    else:
        done = approve(experiment, run_id=run_id, output=output, confirm=confirm, key=key)
    how = "independently" if done.independent else "as its own operator"
    then = f"still lacking: {done.lacking}" if done.lacking else "it may now spend"
    if done.file is not None:
        then = f"send {done.file} to the operator, for: governor approve --add {quoted(done.file.name)}"
    emit(done, as_json, f"{done.approver} approved run {done.run_id} {how}", then, head=done.head)


@click.command()
@click.argument("file")
@options.as_json
def keygen(file: str, as_json: bool) -> None:
    """Make an OpenSSH Ed25519 key: FILE and FILE.pub."""
    from governor.pipeline.keys import keygen

    public = keygen(file)
    say(f"wrote {file} and {file}.pub, {public.fingerprint}", err=True)
    emit({"public_key": public.text, "fingerprint": public.fingerprint}, as_json, public.text)


def _show_plan(record: "PlanRecord") -> None:
    from governor.report.preregistration import cost_rows, data_lines, design_lines
    from governor.report.terminal import columns

    plan = record.frozen.plan
    lines = [f"{plan.name}, run {record.run}", *design_lines(record), *data_lines(plan)]
    say("\n".join([*lines, *columns([("", "planned", "worst case"), *cost_rows(plan)])]), err=True)
    warn(record.warnings)


COMMANDS = (audit, init, prepare, approve, keygen)
