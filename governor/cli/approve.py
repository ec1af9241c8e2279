"""Commands about who may spend: approve and keygen."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.messages import ask, quoted
from governor.cli.output import emit, say

if TYPE_CHECKING:
    from governor.pipeline.approve import Approved


@click.command()
@options.evidence_or_path()
@step_options.run_id
@click.option("--yes", "-y", is_flag=True, help="Sign without asking.")
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    help="Write the approval to this file, to send back. For a set, it is a folder.",
)
@click.option("--add", metavar="FILE", help="Record an approval that was signed elsewhere.")
@click.option(
    "--against", metavar="DIR", help="Refuse to sign unless this checkout has the frozen skill."
)
@click.option("--rev", metavar="REV", help="Compare with the checkout at this git revision.")
@click.option(
    "--unpack", metavar="DIR", help="Write the frozen files to this folder, and sign nothing."
)
@click.option(
    "--key",
    metavar="FILE",
    help="Sign with this private key, or with the key in ssh-agent that has this .pub file.  "
    "[default: a key of yours that the plan names, or else your governor key]",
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
    from governor.verifier.index import is_set

    of_a_set = is_set(experiment)
    _require_one_step(add=add, unpack=unpack, compare=against or rev, output=output)
    question = "Approve all these runs?" if of_a_set else "Approve this run?"
    confirm = partial(_show_and_ask, question=question, yes=yes, as_json=as_json)
    if of_a_set:
        step_options.refuse_for_a_set(run_id=run_id, unpack=unpack)

    with _showing_mismatch(as_json):
        if of_a_set and add is not None:
            _print_set(add_approvals(experiment, add, key=key), as_json)
        elif of_a_set:
            by_skill = approve_set(
                experiment, output=output, confirm=confirm, against=against, rev=rev, key=key
            )
            _print_set(by_skill, as_json)
        elif unpack is not None:
            _unpack(experiment, run_id, unpack, as_json)
        elif add is not None:
            _print_one(add_approval(experiment, add, run_id=run_id, key=key), as_json)
        else:
            approved = approve(
                experiment,
                run_id=run_id,
                output=output,
                confirm=confirm,
                against=against,
                rev=rev,
                key=key,
            )
            _print_one(approved, as_json)


def _require_one_step(
    *, add: str | None, unpack: str | None, compare: str | None, output: str | None
) -> None:
    if add is not None and output is not None:
        raise click.UsageError("--add records an approval and --output writes one; choose one")
    steps = [step for step in (add, unpack, compare) if step is not None]
    if len(steps) > 1:
        raise click.UsageError("--add, --unpack and --against are separate steps; choose one")
    if unpack and output:
        raise click.UsageError("--unpack signs nothing for --output to write; choose one")


def _show_and_ask(page: str, *, question: str, yes: bool, as_json: bool) -> bool:
    from governor.report.plain_text import plain_text

    say(plain_text(page), err=as_json)
    return yes or ask(question)


@contextmanager
def _showing_mismatch(as_json: bool) -> Iterator[None]:
    """Print how the checkout differs from the frozen skill, before the error that says it does."""
    from governor.report.plain_text import plain_text
    from governor.runner.approval_page import MismatchError

    try:
        yield
    except MismatchError as mismatch:
        say(plain_text(mismatch.page), err=as_json)
        raise


def _unpack(experiment: str, run_id: str | None, folder: str, as_json: bool) -> None:
    from governor.runner.approval_page import unpack

    titles = unpack(experiment, run_id, folder)
    lines = [f"{title}: {path}" for path, title in titles.items()]
    emit({"files": titles}, as_json, *lines)


def _print_one(approved: "Approved", as_json: bool) -> None:
    how = "with a key other than the operator's" if approved.independent else "as its own operator"
    if approved.file is not None:
        next_step = _send_back(approved.file)
    elif approved.lacking:
        next_step = f"it may not spend yet: {approved.lacking}"
    else:
        next_step = "it may now spend"
    summary = f"{approved.approver} approved run {approved.run_id} {how}"
    emit(approved, as_json, summary, next_step, head=approved.head)


def _print_set(by_skill: Mapping[str, "Approved"], as_json: bool) -> None:
    from governor.model.text import counted
    from governor.report.skill_set.warnings import folded

    first = next(iter(by_skill.values()))
    unapproved = {
        name: [f"it may not spend yet: {approved.lacking}"]
        for name, approved in by_skill.items()
        if approved.lacking
    }
    lines = [f"{first.approver} approved {counted(len(by_skill), 'run')}"]
    if first.file is not None:
        lines.append(_send_back(first.file.parent))
    elif unapproved:
        lines.extend(folded(unapproved))
    else:
        lines.append("repeat the audit to run them, or use `governor run`")
    emit({"skills": by_skill}, as_json, *lines)


def _send_back(path: Path) -> str:
    return f"send {path} to the operator, for: governor approve --add {quoted(path.name)}"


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
