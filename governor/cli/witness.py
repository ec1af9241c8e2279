"""`witness`: lists the runs that a witness knows."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit

if TYPE_CHECKING:
    from governor.pipeline.witness import WitnessedRun

_CELL_LENGTH = 100
_SHORT_DIGEST = len("sha256:") + 12


@click.command()
@click.argument("repo")
@options.as_json
def witness(repo: str, as_json: bool) -> None:
    """List the runs that a witness knows, and the state of each.

    REPO is the git repository that a plan names as its witness, or a clone of it.
    """
    from governor.model.text import columns, counted
    from governor.pipeline.witness import witness

    known = witness(repo)
    rows = [_row(run) for run in known.runs]
    table = columns([("name", "run", "experiment", "state", ""), *rows]) if rows else []
    unreported = sum(run.unreported for run in known.runs)
    emit(known, as_json, *table, f"{counted(len(rows), 'run')}; {unreported} never reported")


def _row(run: "WitnessedRun") -> list[str]:
    from governor.model.text import one_line

    remark = "started, and never reported" if run.unreported else ""
    cells = (run.name, run.run_id, run.ledger[:_SHORT_DIGEST], run.state, remark)
    return [one_line(cell, _CELL_LENGTH) for cell in cells]


COMMANDS = (witness,)
