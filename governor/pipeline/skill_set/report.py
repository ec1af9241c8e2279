"""`report` of a set."""

import os
from pathlib import Path

from governor.formats.output_file import require_replaceable, write_output
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.skill_set import TABLES
from governor.pipeline.execute import require_verified
from governor.report.skill_set.formats import RENDERERS, html_table
from governor.report.skill_set.rows import table_of
from governor.runner.index_writer import require_outside
from governor.verifier.experiment import locate
from governor.verifier.index import read_index


def report_of_set(folder: AnyPath, format: str, beside: Path = Path()) -> bytes:
    """The table as it stands now. The page's links start from the folder `beside`."""
    if format not in RENDERERS:
        raise InputError(f'a set has no format "{format}"; choose from {", ".join(RENDERERS)}')
    require_verified(place := locate(folder))
    table = table_of(read_index(place))
    if format == "html":
        return html_table(table, os.path.relpath(place, beside) + "/")
    return RENDERERS[format](table)


def write_report_of_set(folder: AnyPath, output: AnyPath | None, format: str | None) -> Path:
    """Without a `format`, the ending of `output` chooses it."""
    endings = {name: Path(file).suffix for name, file in TABLES.items()} | {"csv": ".csv"}
    path = Path(output or ".")
    format = format or next((f for f, e in endings.items() if e == path.suffix.lower()), "html")
    if path.is_dir():
        path /= f"governor-report{endings.get(format, '')}"
    require_outside(read_index(folder), path)
    require_replaceable(path)
    write_output(path, report_of_set(folder, format, path.parent))
    return path
