"""`report` of a set: its table as the ledgers are, with a link to each skill's report."""

import os
from pathlib import Path

from governor.formats.output_file import require_replaceable, write_output
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.pipeline.execute import require_verified
from governor.pipeline.report import Format, output_file, shareable_path
from governor.report.html import Whereabouts, as_html, html_report
from governor.report.skill_set.build import set_document
from governor.report.skill_set.formats import RENDERERS
from governor.report.skill_set.rows import SkillTable, table_of
from governor.report.view import View
from governor.runner.index_writer import require_outside
from governor.verifier.experiment import locate
from governor.verifier.index import Index, read_index


def report_of_set(folder: AnyPath, format: str) -> bytes:
    """Return the table. A page links to the reports on disk, as seen from the working folder."""
    index, table = _verified_table(folder, format)
    if format != "html":
        return RENDERERS[format](table)
    links = _sealed_reports(index, table, start=Path())
    return as_html(set_document(table, links=links), Whereabouts())


def write_report_of_set(folder: AnyPath, output: AnyPath | None, format: Format | None) -> Path:
    """Write the table, and return its path. Without a `format`, the ending of `output` chooses it.

    A zip, or an export that withholds something, has no pages to link to. They are then drawn into
    a folder beside the table's page.
    """
    path, format = output_file(output, format)
    require_outside(read_index(folder), path)
    require_replaceable(path)
    index, table = _verified_table(folder, format)
    if format != "html":
        write_output(path, RENDERERS[format](table))
        return path
    links = _sealed_reports(index, table, start=path.parent)
    if path.is_file() or not path.exists():  # A pipe or a device has nothing beside it.
        unlinked = [
            name for name, row in table.skills.items() if row.decision and name not in links
        ]
        links |= _draw_reports(index, unlinked, set_page=path)
    whereabouts = Whereabouts(evidence=shareable_path(index.folder, path.parent))
    write_output(path, as_html(set_document(table, links=links), whereabouts))
    return path


def _verified_table(folder: AnyPath, format: str) -> tuple[Index, SkillTable]:
    if format not in RENDERERS:
        raise InputError(f'a set has no format "{format}"; choose from {", ".join(RENDERERS)}')
    require_verified(locate(folder))
    index = read_index(folder)
    return index, table_of(index)


def _sealed_reports(index: Index, table: SkillTable, start: Path) -> dict[str, str]:
    """Return the path from `start` to each skill's sealed report that is a file on disk."""
    if not index.folder.is_dir():
        return {}
    return {
        name: os.path.relpath(index.folder.resolve() / row.report, start.resolve())
        for name, row in table.skills.items()
        if row.report
    }


def _draw_reports(index: Index, names: list[str], set_page: Path) -> dict[str, str]:
    """Write these skills' reports, and return the path to each from the set's page."""
    folder = set_page.with_name(f"{set_page.stem}-skills")
    pages = {name: folder / f"{name}.html" for name in names}
    for page in pages.values():
        require_outside(index, page)
        require_replaceable(page)
    runs = index.runs
    for name, page in pages.items():
        experiment = index.experiment(name)
        whereabouts = Whereabouts(
            evidence=shareable_path(experiment.folder, folder),
            set_page=f"../{set_page.name}",
            has_commands=experiment.folder.is_dir(),
        )
        write_output(
            page, html_report(View.of(experiment, experiment.run(runs[name])), whereabouts)
        )
    return {name: f"{folder.name}/{page.name}" for name, page in pages.items()}
