"""Commands about who may spend: approve and keygen."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import ask, emit, quoted, say

if TYPE_CHECKING:
    from governor.pipeline.approve import Approved


@click.command()
@options.evidence_or_path()
@options.run_id
@click.option("--yes", "-y", is_flag=True, help="Sign without asking.")
@click.option("--output", "-o", metavar="FILE", help="Write the approval to a file, to send back.")
@click.option("--add", metavar="FILE", help="Record an approval that was made elsewhere.")
@click.option("--against", metavar="DIR", help="Refuse unless this checkout has the frozen skill.")
@click.option("--rev", metavar="REV", help="Compare with the checkout at this revision.")
@click.option("--unpack", metavar="DIR", help="Write the frozen files out, and sign nothing.")
@click.option(
    "--key",
    metavar="FILE",
    help="A private key, or a .pub whose key is in ssh-agent.  [default: one that the plan names]",
)
@options.as_json
def approve(
    experiment: str,
    run_id: str | None,
    yes: bool,
    output: str | None,
    add: str | None,
    against: str | None,
    rev: str | None,
    unpack: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    """Read a run's preregistration and skills, and sign them."""
    from governor.pipeline.approve import add_approval, approve
    from governor.pipeline.skill_set.approve import add_approvals, approve_set
    from governor.report.plain_text import plain_text
    from governor.runner import approval_page
    from governor.verifier.index import is_set

    of_a_set = is_set(experiment)

    def confirm(page: str) -> bool:
        say(plain_text(page), err=as_json)
        return yes or ask("Approve all these runs?" if of_a_set else "Approve this run?")

    if add is not None and output is not None:
        raise click.UsageError("--add records an approval and --output writes one; choose one")
    if sum(given is not None for given in (add, unpack, against or rev)) > 1 or (unpack and output):
        raise click.UsageError("--add, --unpack and --against are separate steps; choose one")
    if of_a_set:
        options.refuse_for_a_set(run_id=run_id, unpack=unpack)
        with _showing_mismatch(as_json):
            each = (
                add_approvals(experiment, add, key=key)
                if add is not None
                else approve_set(
                    experiment, output=output, confirm=confirm, against=against, rev=rev, key=key
                )
            )
        emit({"skills": each}, as_json, *_set_lines(each))
        return
    if unpack is not None:
        places = approval_page.unpack(experiment, run_id, unpack)
        emit({"files": places}, as_json, *(f"{title}: {at}" for at, title in places.items()))
        return
    if add is not None:
        done = add_approval(experiment, add, run_id=run_id, key=key)
    else:
        sign = partial(approve, run_id=run_id, output=output, against=against, rev=rev, key=key)
        with _showing_mismatch(as_json):
            done = sign(experiment, confirm=confirm)
    how = "with a key other than the operator's" if done.independent else "as its own operator"
    then = f"still lacking: {done.lacking}" if done.lacking else "it may now spend"
    if done.file is not None:
        then = f"send {done.file} to the operator, for: governor approve --add {quoted(done.file.name)}"
    emit(done, as_json, f"{done.approver} approved run {done.run_id} {how}", then, head=done.head)


@contextmanager
def _showing_mismatch(as_json: bool) -> Iterator[None]:
    from governor.report.plain_text import plain_text
    from governor.runner.approval_page import MismatchError

    try:
        yield
    except MismatchError as mismatch:
        say(plain_text(mismatch.page), err=as_json)
        raise


def _set_lines(each: Mapping[str, "Approved"]) -> Iterator[str]:
    from governor.model.text import counted
    from governor.report.skill_set.warnings import folded

    first = next(iter(each.values()))
    yield f"{first.approver} approved {counted(len(each), 'run')}"
    if first.file is not None:
        folder = first.file.parent
        yield f"send {folder} to the operator, for: governor approve --add {quoted(folder.name)}"
    elif lacking := {n: [f"still lacking: {it.lacking}"] for n, it in each.items() if it.lacking}:
        yield from folded(lacking)
    else:
        yield "repeat the audit to run them, or use `governor run`"


@click.command()
@click.argument("file")
@options.as_json
def keygen(file: str, as_json: bool) -> None:
    """Make an OpenSSH Ed25519 key: FILE and FILE.pub."""
    from governor.pipeline.keygen import keygen

    public = keygen(file)
    say(f"wrote {file} and {file}.pub, {public.fingerprint}", err=True)
    emit({"public_key": public.text, "fingerprint": public.fingerprint}, as_json, public.text)


COMMANDS = (approve, keygen)
