"""Commands about the evidence itself."""

import click

from governor.cli import options
from governor.cli.output import emit


@click.command()
@options.experiment
@click.option(
    "--trust", metavar="FILE", help="Your allowed_signers file; it must cover every signer."
)
@click.option(
    "--expect-head", metavar="DIGEST", help="A head that you kept; the ledger must extend it."
)
@options.as_json
def verify(experiment: str, trust: str | None, expect_head: str | None, as_json: bool) -> int:
    """Check the evidence offline, and decide again from it."""
    from governor.pipeline.verify import verify
    from governor.report.terminal import columns

    found = verify(experiment, trust=trust, expect_head=expect_head)
    lines = [f"problem ({problem.kind}): {problem.message}" for problem in found.problems]
    lines += columns((name, line.status, line.text) for name, line in found.lines.items())
    lines += [f"withheld: {', '.join(found.withheld)}"] * bool(found.withheld)
    lines += [f"note: {note}" for note in found.notes]
    emit(found, as_json, *lines, "VERIFIED" if found.ok else "NOT VERIFIED", head=found.head)
    return 0 if found.ok else 1


COMMANDS = (verify,)
