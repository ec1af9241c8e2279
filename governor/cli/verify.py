"""`verify`: checks evidence offline."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit

if TYPE_CHECKING:
    from governor.verifier.result import Verification


@click.command()
@options.evidence_or_path()
@click.option(
    "--trust", metavar="FILE", help="Require every signer to be in this allowed_signers file."
)
@click.option(
    "--expect-head",
    metavar="DIGEST",
    help="Require the ledger to extend this head, which an earlier step printed.",
)
@click.option(
    "--tsa-root", metavar="FILE", help="Check timestamps against these root certificates (PEM)."
)
@click.option(
    "--anchor-repo",
    metavar="DIR",
    help="Compare the ledger with this clone of the witness or of the anchors.",
)
@click.option(
    "--require-runner",
    is_flag=True,
    help="Exit 1 unless a runner in your --trust file ran the trials.",
)
@options.as_json
def verify(
    experiment: str,
    trust: str | None,
    expect_head: str | None,
    tsa_root: str | None,
    anchor_repo: str | None,
    require_runner: bool,
    as_json: bool,
) -> int:
    """Check the evidence offline, and decide again from it."""
    from governor.verifier.steps import verify

    found = verify(
        experiment,
        trust=trust,
        expect_head=expect_head,
        tsa_root=tsa_root,
        anchor_repo=anchor_repo,
        require_runner=require_runner,
    )
    lines = [found.trust] if found.trust else []
    lines += [f"problem ({problem.kind}): {problem.message}" for problem in found.problems]
    lines += verification_lines(found)
    emit(found, as_json, *lines, "VERIFIED" if found.ok else "NOT VERIFIED", head=found.head)
    return 0 if found.ok else 1


def verification_lines(found: "Verification") -> list[str]:
    """Return the lines that say what was checked, what was withheld, and each note."""
    from governor.model.text import columns

    lines = columns((name, line.status, line.text) for name, line in found.lines.items())
    if found.withheld:
        lines.append(f"withheld: {', '.join(found.withheld)}")
    return lines + [f"note: {note}" for note in found.notes]


COMMANDS = (verify,)
