"""The command that runs sealed checks again."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit
from governor.cli.progress import progress_bar

if TYPE_CHECKING:
    from governor.pipeline.recheck import Rechecked


@click.command()
@options.evidence_or_path()
@click.option("--run-id", metavar="ID", help="Only this run.  [default: all]")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Only this many trials, drawn at random."
)
@click.option(
    "--jobs", "-j", type=click.IntRange(1, 1024), default=1, metavar="N", help="Checks at once."
)
@click.option(
    "--no-isolation", is_flag=True, help="Let the plan's commands reach your files and network."
)
@click.option("--require-all", is_flag=True, help="Exit 3 if any check could not run here.")
@options.as_json
def recheck(
    experiment: str,
    run_id: str | None,
    sample: int | None,
    jobs: int,
    no_isolation: bool,
    require_all: bool,
    as_json: bool,
) -> int:
    """Run the plan's `run` checks again on the sealed workspaces."""
    from governor.pipeline.recheck import recheck

    with progress_bar(tokens=False) as progress:
        found = recheck(
            experiment,
            run_id=run_id,
            sample=sample,
            jobs=jobs,
            isolation=not no_isolation,
            progress=progress,
        )
    emit(found, as_json, *_lines(found), head=found.head)
    if not found.ok:
        return 1
    return 3 if found.not_run and (require_all or not found.same) else 0


def _lines(found: "Rechecked") -> Iterator[str]:
    from governor.model.text import counted, one_line

    if not found.sealed:
        yield "NOTHING WAS RECHECKED: no result of a `run` check is sealed here"
        return
    for each in found.differs:
        yield one_line(
            f'differs: run {each.run_id}, {each.trial}, "{each.check}": sealed as {each.sealed}; '
            f"here {each.here} ({each.reason})"
        )
    for (check, reason), count in Counter((f.check, f.reason) for f in found.not_run).items():
        yield one_line(f'could not run here: "{check}" in {counted(count, "trial")}: {reason}')
    yield from (one_line(f"note: {note}") for note in found.notes)
    counts = {"the same": found.same, "different": len(found.differs)}
    counts["could not run here"] = len(found.not_run)
    if rest := found.sealed - sum(counts.values()):
        counts["not in the sample"] = rest
    listed = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    yield f"{counted(found.sealed, 'sealed result')}: {listed}"
    if found.differs:
        yield "DIFFERS"
    elif found.same == found.sealed:
        yield "ALL THE SAME"
    else:
        yield "THE SAME, AS FAR AS RECHECKED" if found.same else "NOTHING WAS RECHECKED"


COMMANDS = (recheck,)
