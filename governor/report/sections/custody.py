"""Whose keys are behind a run, and which copy of its evidence the report was drawn from."""

from collections.abc import Iterator

from governor.report.costs import judge_calls
from governor.report.document import Figure
from governor.report.view import View
from governor.seal.keys import PublicKey
from governor.state.approvals import named_approvers
from governor.state.run import Run


def custody(view: View) -> Iterator[Figure]:
    """Yield who planned, approved and ran it, and then what this copy withholds."""
    yield from _keys(view.run)
    withheld = ", ".join(view.withheld) or "nothing"
    head = view.history.head or ""
    if view.run.decision is not None:
        yield Figure("This copy", f"withholds {withheld}")
        yield Figure("Head", head, "governor verify prints it too")
    else:
        yield Figure("This copy", f"withheld {withheld} when it was sealed")
        yield Figure(
            "Sealed after head", head, "governor verify prints the head that covers this report"
        )


def _keys(run: Run) -> Iterator[Figure]:
    author = _fingerprint(run.record.signer)
    if run.imported:
        yield Figure("Imported by", author, "who planned and ran it is not recorded")
        return
    yield Figure("Planned by", author)
    for number, part in enumerate(run.parts):
        yield _approval(f"Extension {number} approved by" if number else "Approved by", part)
    signers = dict.fromkeys(attempt.start.signer for attempt in (*run.attempts, *judge_calls(run)))
    runners = ", ".join(map(_fingerprint, signers))
    yield Figure(
        "Run by", runners or "nobody", "the planner's own key" if runners == author else ""
    )


def _approval(label: str, part: Run) -> Figure:
    """Say who approved this part of the run.

    Only an approval from before the part's first call counts, as in `verify`.
    """
    starts = (attempt.start.seq for attempt in part.attempts)
    first_call = min((seq for seq in starts if seq > part.terms.seq), default=None)
    timely = (each for each in part.approvals if first_call is None or each.seq < first_call)
    keys = dict.fromkeys(approval.approver for approval in timely)
    if not keys:
        return Figure(label, "nobody", "so not independently approved")
    names = named_approvers(part.plan)
    approvers = ", ".join(_approver(key, names.get(key)) for key in keys)
    if keys.keys() <= {part.record.signer}:
        return Figure(label, approvers, "self-approved, so not independent")
    return Figure(label, approvers, "independent, if that key is another person's")


def _approver(key: str, name: str | None) -> str:
    fingerprint = _fingerprint(key)
    return fingerprint if name in (None, fingerprint) else f'{fingerprint} ("{name}" in the plan)'


def _fingerprint(key: str) -> str:
    return PublicKey(key).fingerprint
