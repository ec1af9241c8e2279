"""Who has approved a run, and whether that is enough to spend."""

from contextlib import suppress
from datetime import datetime

from governor.model.plan import Plan
from governor.seal import envelope
from governor.seal.keys import PublicKey


def approver_of(signed: bytes, plan_file: str, plan_head: str) -> PublicKey:
    """Return the key that signed. Raise ValueError unless it approved exactly this manifest.

    The key is an `SshKey` if it signed by SSHSIG, and not with bare Ed25519.
    """
    key_line = envelope.claimed(signed).predicate.get("approver", "")
    claimed = " ".join(key_line.split()[:2])
    statement = None
    with suppress(ValueError):
        key = PublicKey.parse(claimed)
        statement = envelope.verified(signed, key)
    if statement is None:
        key = _ssh_key(claimed)
        statement = envelope.verified(signed, key)
    statement.require(envelope.APPROVAL, plan_file.rpartition("/")[2], plan_head)
    return key


def set_of(signed: bytes) -> str | None:
    """Return the head of the `set` record whose limits a valid approval is held to, if any."""
    return envelope.claimed(signed).predicate.get("set")


def named_approvers(plan: Plan) -> dict[str, str]:
    """Return each approver's key, with the name that the plan gives it or else its fingerprint."""
    names = {}
    for line in plan.approval.approvers:
        key = _ssh_key(line)
        comment = line.split(maxsplit=2)[2:]
        names[key.text] = comment[0] if comment else key.fingerprint
    return names


def missing_approval(plan: Plan, approvers: set[str], is_paid: bool, when: datetime) -> str | None:
    """Return why a call may not launch at that time, or None if it may."""
    terms = plan.approval
    if terms.expires is not None and when > terms.expires:
        return f"its approval expired at {terms.expires.isoformat()}"
    if terms.approvers:
        signed = len(approvers & named_approvers(plan).keys())
        if signed < terms.required:
            return f"{terms.required} of its named approvers must sign, and {signed} did"
    elif is_paid and not approvers:
        return "it has no approval"
    return None


def _ssh_key(text: str) -> PublicKey:
    from governor.seal.sshsig import SshKey

    return SshKey.parse(text)
