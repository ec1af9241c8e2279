"""`report`: draws a decided run's report from the evidence as it is, outside the sealed paths."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from governor.formats.output_file import require_replaceable, write_output
from governor.model.errors import InputError
from governor.model.layout import INDEX, AnyPath
from governor.model.skill_set import TABLES
from governor.report.html import Whereabouts, html_report
from governor.report.junit import junit_report
from governor.report.markdown import markdown_report
from governor.report.trial_table import csv_report
from governor.report.view import View
from governor.runner.folders import is_part_of
from governor.verifier.experiment import locate, read, require_sound
from governor.verifier.objects import check_objects
from governor.verifier.recompute import check_by_recomputing

Format = Literal["html", "markdown", "junit", "csv"]

_SUFFIXES: dict[Format, str] = {"html": ".html", "markdown": ".md", "junit": ".xml", "csv": ".csv"}
_TEXT_RENDERERS: dict[str, Callable[[View], bytes]] = {
    "markdown": markdown_report,
    "junit": junit_report,
    "csv": csv_report,
}


@dataclass(frozen=True)
class Reported:
    """The file that was written, and the head of the evidence that it was drawn from."""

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
    """Write a run's report. Unlike the sealed one, it shows what followed the decision.

    It needs no key. Without a `format`, the ending of `output` chooses it. The default is
    ./governor-report.html.
    """
    path, format = output_file(output, format)
    if is_part_of(locate(experiment), path):
        raise InputError(f"{path} is among the sealed files; choose another place with --output")
    require_replaceable(path)
    view = decided_view(experiment, run_id)
    write_output(path, render(view, format, beside=path.parent))
    return Reported(view.run.id, format, path, view.history.head or "")


def output_file(output: AnyPath | None, format: Format | None) -> tuple[Path, Format]:
    """Return the file to write and its format, filling in either from the other."""
    path = Path(output or ".")
    if format is None:
        by_suffix = {suffix: name for name, suffix in _SUFFIXES.items()}
        format = by_suffix.get(path.suffix.lower(), "html")
    if path.is_dir():
        path /= f"governor-report{_SUFFIXES.get(format, '')}"
    return path, format


def decided_view(experiment: AnyPath, run_id: str | None) -> View:
    """Return the view of a decided run. Damaged evidence, or a false decision, is refused."""
    opened = read(experiment)
    run = opened.run(run_id)
    if run.decision is None:
        raise InputError(
            f"run {run.id} has no decision to report; `governor status` says what is next"
        )
    require_sound(check_objects(opened).problems)
    view = View.of(opened, run)  # The check below then need not compute its result again.
    require_sound(check_by_recomputing(opened))
    return view


def render(view: View, format: Format, beside: Path | None = None) -> bytes:
    """Return the report. `beside` is the folder that a page will be in, where that is known."""
    if format == "html":
        return html_report(view, _whereabouts(view.folder, beside) if beside else Whereabouts())
    if format not in _TEXT_RENDERERS:
        raise InputError(f'there is no format "{format}"; choose from {", ".join(_SUFFIXES)}')
    return _TEXT_RENDERERS[format](view)


def shareable_path(target: Path, start: Path) -> str | None:
    """Return the relative path, or None where it would spell out the folders of this machine."""
    target = target.resolve()
    start = start.resolve()
    home = Path.home().resolve()
    shared = Path(os.path.commonpath([start, target]))
    names_home = target.is_relative_to(home) and not shared.is_relative_to(home)
    if names_home or shared == shared.parent:
        return None
    return os.path.relpath(target, start)


def _whereabouts(evidence: Path, beside: Path) -> Whereabouts:
    parent = evidence.resolve().parent
    set_page = parent / TABLES["html"]
    is_in_set = (parent / INDEX).is_dir() and set_page.is_file()
    return Whereabouts(
        evidence=shareable_path(evidence, beside),
        set_page=shareable_path(set_page, beside) if is_in_set else None,
    )
