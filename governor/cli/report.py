"""The command that writes a report."""

from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.output import emit

if TYPE_CHECKING:
    from governor.pipeline.report import Format


@click.command()
@options.evidence_or_path()
@step_options.run_id
@click.option(
    "--format",
    type=click.Choice(["html", "markdown", "junit", "csv"], case_sensitive=False),
    help="Write this format.  [default: by the output's ending, or else html]",
)
@click.option(
    "--output",
    "-o",
    metavar="PATH",
    help="Write to this file, or with - to stdout.  [default: governor-report.*]",
)
@options.as_json
def report(
    experiment: str, run_id: str | None, format: "Format | None", output: str | None, as_json: bool
) -> None:
    """Write the report as HTML, Markdown, JUnit XML or CSV."""
    from governor.pipeline.report import decided_view, render, write_report
    from governor.pipeline.skill_set.report import report_of_set, write_report_of_set
    from governor.verifier.index import is_set

    if output == "-" and as_json:
        raise click.UsageError("--json and --output - both want stdout; choose one")
    of_a_set = is_set(experiment)
    if of_a_set:
        step_options.refuse_for_a_set(run_id=run_id)

    if output == "-" and of_a_set:
        click.echo(report_of_set(experiment, format or "html"), nl=False)
    elif output == "-":
        click.echo(render(decided_view(experiment, run_id), format or "html"), nl=False)
    elif of_a_set:
        path = write_report_of_set(experiment, output, format)
        emit({"report": path}, as_json, f"report: {path}")
    else:
        done = write_report(experiment, output, run_id=run_id, format=format)
        emit(done, as_json, f"report: {done.report}")


COMMANDS = (report,)
