"""Who has approved a run, and whether that is enough to spend."""

from contextlib import suppress
from datetime import datetime

from governor.model.plan import Plan
from governor.seal import envelope
from governor.seal.keys import ED25519, PublicKey
from governor.seal.sshsig import SshKey


def sign_approval(
    signer: envelope.Signs, run_id: str, plan_file: str, plan_head: str, set_head: str | None = None
) -> bytes:
    predicate = {"run": run_id, "approver": signer.public.text}
    if set_head is not None:
        predicate["set"] = set_head
    return envelope.sign(signer, envelope.APPROVAL, _name(plan_file), plan_head, predicate)


def approver_of(signed: bytes, plan_file: str, plan_head: str) -> PublicKey:
    """Raises ValueError unless the envelope approves exactly this plan manifest.

    The key is an `SshKey` if it signed by SSHSIG, and not with bare Ed25519.
    """
    key: PublicKey = SshKey.parse(envelope.claimed(signed).predicate.get("approver", ""))
    statement = None
    if key.text.startswith(ED25519):
        with suppress(ValueError):
            statement = envelope.verified(signed, bare := PublicKey(key.text))
            key = bare
    statement = statement or envelope.verified(signed, key)
    statement.require(envelope.APPROVAL, _name(plan_file), plan_head)
    return key


def set_of(signed: bytes) -> str | None:
    """The head of the `set` record whose limits a valid approval is held to."""
    return envelope.claimed(signed).predicate.get("set")


def named_approvers(plan: Plan) -> dict[str, str]:
    """Each distinct key with the name that the plan gives it, or else its fingerprint."""
    keys = {SshKey.parse(line): line.split(maxsplit=2)[2:] for line in plan.approval.approvers}
    return {key.text: name[0] if name else key.fingerprint for key, name in keys.items()}


def missing_approval(plan: Plan, approvers: set[str], live: bool, when: datetime) -> str | None:
    """Why a call may not launch at that time, or None if it may."""
    terms = plan.approval
    if terms.expires is not None and when > terms.expires:
        return f"its approval expired at {terms.expires.isoformat()}"
    if terms.approvers:
        have = len(approvers & named_approvers(plan).keys())
        if have < terms.required:
            return f"{terms.required} of its named approvers must sign, and {have} did"
    elif live and not approvers:
        return "it has no approval"
    return None


def _name(file: str) -> str:
    return file.rpartition("/")[2]
