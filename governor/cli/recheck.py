"""`recheck`: runs sealed checks again, and compares their results."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.output import emit
from governor.cli.progress import progress_bar

if TYPE_CHECKING:
    from governor.pipeline.recheck import Rechecked


@click.command()
@options.evidence_or_path()
@click.option(
    "--run-id",
    metavar="ID",
    help="Recheck only this run. In a set, name it SKILL/RUN.  [default: all]",
)
@click.option(
    "--sample",
    type=click.IntRange(1),
    metavar="N",
    help="Recheck only this many trials, chosen at random.",
)
@click.option(
    "--jobs",
    "-j",
    type=step_options.JOBS,
    default=1,
    metavar="N",
    help="Run this many checks at once.  [default: 1]",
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
    is_enough = found.same > 0 and not require_all
    return 3 if found.not_run and not is_enough else 0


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
    not_run = Counter((result.check, result.reason) for result in found.not_run)
    for (check, reason), count in not_run.items():
        yield one_line(f'could not run here: "{check}" in {counted(count, "trial")}: {reason}')
    for note in found.notes:
        yield one_line(f"note: {note}")
    yield f"{counted(found.sealed, 'sealed result')}: {_counts(found)}"
    yield _conclusion(found)


def _counts(found: "Rechecked") -> str:
    counts = {
        "the same": found.same,
        "different": len(found.differs),
        "could not run here": len(found.not_run),
    }
    unsampled = found.sealed - sum(counts.values())
    if unsampled:
        counts["not in the sample"] = unsampled
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def _conclusion(found: "Rechecked") -> str:
    if found.differs:
        return "DIFFERS"
    if found.same == found.sealed:
        return "ALL THE SAME"
    if found.same:
        return "THE SAME, AS FAR AS RECHECKED"
    return "NOTHING WAS RECHECKED"


COMMANDS = (recheck,)
