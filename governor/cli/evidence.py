"""Commands about the evidence itself."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit, quoted

if TYPE_CHECKING:
    from governor.verifier.result import Verification


@click.command()
@options.evidence_or_path()
@click.option(
    "--trust", metavar="FILE", help="Your allowed_signers file; it must cover every signer."
)
@click.option(
    "--expect-head", metavar="DIGEST", help="A head that you kept; the ledger must extend it."
)
@click.option("--tsa-root", metavar="FILE", help="Root certificates (PEM) for the timestamps.")
@click.option("--anchor-repo", metavar="DIR", help="Your clone of the witness, or of the anchors.")
@click.option(
    "--require-runner", is_flag=True, help="Exit 1 unless a runner of your --trust file ran it."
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


@click.command()
@options.experiment
@click.option("--tsa", metavar="URL", help="Ask this RFC 3161 authority for a timestamp.")
@click.option("--tsa-root", metavar="FILE", help="Refuse a timestamp that is not under this root.")
@click.option("--repo", metavar="DIR", help="Or commit the head to this git repository.")
@click.option("--branch", metavar="NAME", help="Its branch.  [default: governor-anchors]")
@options.key
@options.as_json
def anchor(
    experiment: str,
    tsa: str | None,
    tsa_root: str | None,
    repo: str | None,
    branch: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    """Have an outside witness keep the head."""
    from governor.pipeline.anchor import anchor

    done = anchor(experiment, tsa=tsa, tsa_root=tsa_root, repo=repo, branch=branch, key=key)
    if done.time is not None:
        lines = [f"timestamped {done.anchored} at {done.time.isoformat()}"]
        if not tsa_root:
            lines.append("who signed the timestamp was not checked; --tsa-root does that")
    else:
        lines = [
            f"committed {done.anchored} to {done.branch} as {done.commit}",
            "it is a witness once others have it: "
            f"git -C {quoted(repo)} push REMOTE {quoted(done.branch)}",
        ]
    emit(done, as_json, *lines, head=done.head)


@click.command()
@options.experiment
@click.option(
    "--output",
    "-o",
    required=True,
    metavar="PATH",
    help="A new FILE.zip, or a new or empty folder.",
)
@click.option(
    "--withhold",
    multiple=True,
    type=click.Choice(["workspaces", "transcripts", "hidden"], case_sensitive=False),
    help="Leave this out, on record. May be repeated.",
)
@options.unblind
@options.key
@options.as_json
def export(
    experiment: str,
    output: str,
    withhold: tuple[str, ...],
    unblind: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Write a zip or a folder that a stranger can verify."""
    from governor.pipeline.export import export
    from governor.pipeline.skill_set.export import export_set
    from governor.verifier.index import is_set

    step = export_set if is_set(experiment) else export
    done = step(experiment, output, withhold=withhold, unblind=unblind, key=key)
    lines = [f"wrote {done.folder}: {done.files:,} files, {done.bytes:,} bytes"]
    if done.withheld:
        lines.append(f"withheld: {', '.join(done.withheld)}")
    emit(done, as_json, *lines, head=done.head)


def verification_lines(found: "Verification") -> list[str]:
    """Return the lines that say what was checked, what was withheld, and each note."""
    from governor.model.text import columns

    lines = columns((name, line.status, line.text) for name, line in found.lines.items())
    if found.withheld:
        lines.append(f"withheld: {', '.join(found.withheld)}")
    return lines + [f"note: {note}" for note in found.notes]


COMMANDS = (verify, anchor, export)
