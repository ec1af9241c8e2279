"""`approve` of a set: one page and one answer, and then a signature for each run that may spend."""

from collections.abc import Callable
from functools import partial
from operator import eq
from pathlib import Path

from governor.model.errors import ApprovalError, InputError
from governor.model.layout import AnyPath
from governor.model.markdown import escaped, table
from governor.pipeline.approve import Approved, add_approval, approve
from governor.report.offer import set_limit_line
from governor.runner.approval_page import approval_page
from governor.runner.folders import how_to_write
from governor.runner.private_files import was_prepared_here
from governor.runner.signing_key import Key
from governor.seal.container import is_zip
from governor.verifier.experiment import Experiment
from governor.verifier.index import Index, read_index, read_member, read_traces


def approve_set(
    folder: AnyPath,
    *,
    output: AnyPath | None = None,
    confirm: Callable[[str], bool] | None = None,
    against: AnyPath | None = None,
    rev: str | None = None,
    key: Key = None,
) -> dict[str, Approved]:
    """Show every run of the set that may still spend, and sign each. Return them by skill.

    With `output`, and in an export, the approvals go to a folder for `add_approvals`.
    """
    index = read_index(folder)
    members = _members_that_may_spend(index)
    runs = {name: member.run(index.runs[name]) for name, member in members.items()}
    pages = {name: approval_page(members[name], run, against, rev) for name, run in runs.items()}
    if confirm is not None:
        whole_page = "\n".join([*pages.values(), _summary(index, members)])
        if not confirm(whole_page):
            raise ApprovalError("not approved; nothing was signed")
    if output is None and not all(was_prepared_here(members[name], runs[name]) for name in runs):
        short_head = index.heads[-1].removeprefix("sha256:")[:8]
        output = index.folder.resolve().parent / f"approvals-{short_head}"
    if output is not None:
        Path(output).mkdir(parents=True, exist_ok=True)

    approved = {}
    for name, run in runs.items():
        approved[name] = approve(
            members[name].folder,
            run_id=run.id,
            output=_approval_file(output, name) if output else None,
            confirm=partial(eq, pages[name]),  # Only what was shown is signed.
            against=against,
            rev=rev,
            key=key,
            within=index,
        )
    return approved


def add_approvals(folder: AnyPath, approvals: AnyPath, *, key: Key = None) -> dict[str, Approved]:
    """Record the folder of approvals that `approve_set` wrote elsewhere. Return them by skill."""
    index = read_index(folder)
    files = {name: _approval_file(approvals, name) for name in _members_that_may_spend(index)}
    for file in files.values():
        if not file.is_file():
            raise InputError(f"there is no {file}; name the folder that `governor approve` wrote")
    approved = {}
    for name, file in files.items():
        approved[name] = add_approval(
            index.folder / name, file, run_id=index.runs[name], key=key, within=index
        )
    return approved


def _approval_file(folder: AnyPath, skill: str) -> Path:
    return Path(folder, f"{skill}.dsse")


def _members_that_may_spend(index: Index) -> dict[str, Experiment]:
    """Return the experiment of each skill whose run has trials or a judge's calls ahead of it."""
    if is_zip(index.folder):
        raise InputError(f"a set is approved in its folder; {how_to_write(index.folder)}")
    heads = index.named()
    members = {}
    for name, run_id in index.runs.items():
        member = read_member(index, name, heads[name])
        run = member.run(run_id)
        if run.decision is None and (not run.closed or run.plan.judge):
            members[name] = member
    if not members:
        raise ApprovalError(f"{index.folder} has nothing left to spend, so nothing to approve")
    return members


def _summary(index: Index, members: dict[str, Experiment]) -> str:
    """Return the page's last section, which lists every skill and the set's limit."""
    rows = []
    for name, skill in index.latest.skills.items():
        if name in members:
            rows.append((name, f"run {skill.run}"))
        else:
            rows.append((name, skill.detail or "nothing left to spend"))
    spent = index.spending(index.latest, read_traces(index))
    parts = (
        "# The whole set",
        table(("skill", "to approve"), rows),
        escaped(set_limit_line(index.latest.limits, spent.calls)),
        "You sign each plan above, and any limit of the set: to raise it, they need you again.",
    )
    return "\n\n".join(parts) + "\n"
