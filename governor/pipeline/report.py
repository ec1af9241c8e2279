"""`report`: writes a decided run's report as it stands now, outside the sealed paths."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from governor.formats.output_file import require_replaceable, write_output
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.report.html import html_report
from governor.report.junit import junit_report
from governor.report.markdown import markdown_report
from governor.report.trial_table import csv_report
from governor.report.view import View
from governor.runner.folders import is_part_of
from governor.verifier.experiment import locate, read, require_sound
from governor.verifier.objects import check_objects
from governor.verifier.recompute import check_decisions

Format = Literal["html", "markdown", "junit", "csv"]

_RENDERERS = {
    "html": html_report,
    "markdown": markdown_report,
    "junit": junit_report,
    "csv": csv_report,
}
_SUFFIXES: dict[Format, str] = {"html": ".html", "markdown": ".md", "junit": ".xml", "csv": ".csv"}


@dataclass(frozen=True)
class Reported:
    run_id: str
    format: Format
    report: Path
    head: str


def write_report(
    experiment: AnyPath = ".",
    output: AnyPath | None = None,
    *,
    run_id: str | None = None,
    format: Format | None = None,
) -> Reported:
    """Unlike the sealed report, this one shows what followed the decision. It needs no key.

    Without a `format`, the ending of `output` chooses it. The default is ./governor-report.html.
    """
    ending = Path(output or "").suffix.lower()
    format = format or next((f for f, suffix in _SUFFIXES.items() if suffix == ending), "html")
    path = Path(output or ".")
    if path.is_dir():
        path /= f"governor-report{_SUFFIXES.get(format, '')}"
    if is_part_of(locate(experiment), path):
        raise InputError(f"{path} is among the sealed files; choose another place with --output")
    require_replaceable(path)
    view = decided_view(experiment, run_id)
    way = _way(path.resolve().parent, locate(experiment).resolve())
    write_output(path, html_report(view, way) if format == "html" else render(view, format))
    return Reported(view.run.id, format, path, view.history.head or "")


def _way(folder: Path, evidence: Path) -> str | None:
    """None where it would spell out where the evidence lies on this machine."""
    shared, home = Path(os.path.commonpath([folder, evidence])), Path.home().resolve()
    names_home = evidence.is_relative_to(home) and not shared.is_relative_to(home)
    return None if names_home or shared == shared.parent else os.path.relpath(evidence, folder)


def decided_view(experiment: AnyPath, run_id: str | None) -> View:
    """No report is drawn from evidence that is damaged, or from a decision that does not follow."""
    opened = read(experiment)
    run = opened.run(run_id)
    if run.decision is None:
        raise InputError(
            f"run {run.id} has no decision to report; `governor status` says what is next"
        )
    require_sound(check_objects(opened).problems or check_decisions(opened))
    return View.of(opened, run)


def render(view: View, format: Format) -> bytes:
    if format not in _RENDERERS:
        raise InputError(f'there is no format "{format}"; choose from {", ".join(_RENDERERS)}')
    return _RENDERERS[format](view)
