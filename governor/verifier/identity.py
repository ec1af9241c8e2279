"""Step 5: says who signed and who approved, as far as the verifier's list of keys can tell."""

from typing import TYPE_CHECKING, TypeAlias

from governor.model.records import ApprovalRecord
from governor.seal.keys import PublicKey
from governor.state.fold import History
from governor.state.run import Run
from governor.verifier.result import StepResult

if TYPE_CHECKING:
    from governor.verifier.allowed_signers import Trusted

TrustList: TypeAlias = "list[Trusted] | None"
"""The lines of the verifier's allowed_signers file, or None if it was given none."""


def check_identity(history: History, trusted: TrustList) -> StepResult:
    """Check that the list covers each signer and approver, at the time of their record."""
    found = StepResult()
    is_trusted: dict[str, bool] = {}
    for record in history.records:
        keys = [record.signer]
        if isinstance(record, ApprovalRecord):
            keys.append(record.approver)
        for key in keys:
            if not is_trusted.setdefault(key, True) or trusted is None:
                continue
            if not any(entry.covers(key, record.time) for entry in trusted):
                is_trusted[key] = False
                when = " at that time" if any(entry.key == key for entry in trusted) else ""
                message = f"{record.file}: signed by {key}, whom you do not trust{when}"
                found.fail("untrusted-signer", message)
    names = ", ".join(dict.fromkeys(_with_roles(history, key, trusted) for key in is_trusted))
    if trusted is None:
        found.unchecked.append(f"signed by {names}, but anyone can sign it all again; use --trust")
    else:
        found.shown.append(f"signed by {names}")
    return found


def name_of(key: str, trusted: TrustList) -> str:
    """Return the name that the list gives a key, or else its fingerprint."""
    name = next((entry.name for entry in trusted or () if entry.key == key), None)
    return name or PublicKey(key).fingerprint


def describe_approvals(run: Run, trusted: TrustList) -> str:
    """Say who approved the run's plan, and then each of its extensions."""
    texts = []
    for number, part in enumerate(run.parts):
        name = f"its extension {number}" if number else run.id
        texts.append(f"{name}: {_describe_approval(part, trusted)}")
    return "; ".join(texts)


def timely_approvers(run: Run) -> set[str]:
    """Return the keys that approved this part of a run before its first call."""
    starts = (attempt.start.seq for attempt in run.attempts)
    first = min((seq for seq in starts if seq > run.terms.seq), default=None)
    return {each.approver for each in run.approvals if first is None or each.seq < first}


def _describe_approval(run: Run, trusted: TrustList) -> str:
    keys = timely_approvers(run)
    names = {name_of(key, trusted) for key in keys}  # Two keys of one name are one person.
    others = names - {name_of(run.record.signer, trusted)}
    terms = run.plan.approval
    if keys and terms.approvers and len(keys) < terms.required:
        return f"only {len(keys)} of {terms.required} so far, by {', '.join(sorted(names))}"
    if others:
        is_listed = others <= {name_of(entry.key, trusted) for entry in trusted or ()}
        caveat = "" if is_listed else " (another key; only --trust can say whose)"
        return f"independent, by {', '.join(sorted(others))}{caveat}"
    if names:
        return "self-approved"
    if run.imported:
        return "none, it was imported"
    if not run.plan.is_paid and not terms.approvers:
        return "none is needed"
    return "none before its trials" if run.approvals else "none yet"


def _with_roles(history: History, key: str, trusted: TrustList) -> str:
    runs_by_role: dict[str, list[str]] = {}
    for run in history.runs.values():
        if key == run.operator:
            runs_by_role.setdefault("runner" if run.runner else "operator", []).append(run.id)
        elif key == run.record.signer:
            runs_by_role.setdefault("author", []).append(run.id)
    roles = "; ".join(f"{role} of {', '.join(ids)}" for role, ids in runs_by_role.items())
    name = name_of(key, trusted)
    return f"{name} ({roles})" if roles else name
