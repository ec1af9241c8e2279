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
    from governor.verifier.index import is_set

    if output == "-" and as_json:
        raise click.UsageError("--json and --output - both want stdout; choose one")
    if is_set(experiment):
        step_options.refuse_for_a_set(run_id=run_id)
        _report_set(experiment, format, output, as_json)
        return
    from governor.pipeline.report import decided_view, render, write_report

    if output == "-":
        click.echo(render(decided_view(experiment, run_id), format or "html"), nl=False)
    else:
        done = write_report(experiment, output, run_id=run_id, format=format)
        emit(done, as_json, f"report: {done.report}")


def _report_set(folder: str, format: "Format | None", output: str | None, as_json: bool) -> None:
    from governor.pipeline.skill_set.report import report_of_set, write_report_of_set

    if output == "-":
        click.echo(report_of_set(folder, format or "html"), nl=False)
    else:
        path = write_report_of_set(folder, output, format)
        emit({"report": path}, as_json, f"report: {path}")


COMMANDS = (report,)
