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
    """With `output`, and in an export, the approvals go to a folder for `add_approvals`."""
    index = read_index(folder)
    members = _spenders(index)
    runs = {name: own.run(index.runs[name]) for name, own in members.items()}
    pages = {name: approval_page(members[name], run, against, rev) for name, run in runs.items()}
    if confirm is not None and not confirm("\n".join([*pages.values(), _summary(index, members)])):
        raise ApprovalError("not approved; nothing was signed")
    if output is None and not all(was_prepared_here(members[n], run) for n, run in runs.items()):
        output = index.folder.resolve().parent / f"approvals-{index.heads[-1][7:15]}"
    if output is not None:
        Path(output).mkdir(parents=True, exist_ok=True)
    return {
        name: approve(
            members[name].folder,
            run_id=run.id,
            output=output and Path(output, f"{name}.dsse"),
            confirm=partial(eq, pages[name]),  # Only what was shown is signed.
            against=against,
            rev=rev,
            key=key,
            within=index,
        )
        for name, run in runs.items()
    }


def add_approvals(folder: AnyPath, approvals: AnyPath, *, key: Key = None) -> dict[str, Approved]:
    """Records the folder of approvals that `approve_set` wrote elsewhere."""
    index = read_index(folder)
    files = {name: Path(approvals, f"{name}.dsse") for name in _spenders(index)}
    if lacking := [file for file in files.values() if not file.is_file()]:
        raise InputError(f"there is no {lacking[0]}; name the folder that `governor approve` wrote")
    return {
        name: add_approval(
            index.folder / name, file, run_id=index.runs[name], key=key, within=index
        )
        for name, file in files.items()
    }


def _spenders(index: Index) -> dict[str, Experiment]:
    if is_zip(index.folder):
        raise InputError(f"a set is approved in its folder; {how_to_write(index.folder)}")
    heads, found = index.named(), {}
    for name, run_id in index.runs.items():
        run = (experiment := read_member(index, name, heads[name])).run(run_id)
        if run.decision is None and (not run.closed or run.plan.judge):
            found[name] = experiment
    if not found:
        raise ApprovalError(f"{index.folder} has nothing left to spend, so nothing to approve")
    return found


def _summary(index: Index, members: dict[str, Experiment]) -> str:
    rows = [
        (name, f"run {own.run}" if name in members else own.detail or "nothing left to spend")
        for name, own in index.latest.skills.items()
    ]
    spent = index.spending(index.latest, read_traces(index))
    parts = (
        "# The whole set",
        table(("skill", "to approve"), rows),
        escaped(set_limit_line(index.latest.limits, spent.calls)),
        "You sign each plan above, and any limit of the set: to raise it, they need you again.",
    )
    return "\n\n".join(parts) + "\n"
