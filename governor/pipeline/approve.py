"""`approve`: signs a plan manifest's digest, here or on another machine."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from governor.model import limits
from governor.model.errors import ApprovalError, InputError
from governor.model.layout import CHECKSUMS, AnyPath
from governor.model.plan import Plan
from governor.model.records import ApprovalRecord, PlanRecord
from governor.runner.approver_key import approver_for, ledger_key, own_key
from governor.runner.private_files import leave_approval, left_approvals, was_prepared_here
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.seal.container import is_zip
from governor.seal.digests import digest_of
from governor.seal.files import read_text
from governor.seal.keys import PublicKey, Signer
from governor.seal.sshsig import SshKey
from governor.state.approvals import (
    approver_of,
    missing_approval,
    named_approvers,
    set_of,
    sign_approval,
)
from governor.state.features import SET_LIMITS, SSHSIG
from governor.state.run import Run
from governor.verifier.experiment import Experiment, read
from governor.verifier.index import Index


@dataclass(frozen=True)
class Approved:
    """`file` is set where the approval was written out to be sent, and not recorded here.

    `lacking` says what the run still needs before it may spend.
    """

    run_id: str
    approver: str
    independent: bool
    lacking: str | None
    file: Path | None
    head: str


def approve(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    output: AnyPath | None = None,
    confirm: Callable[[str], bool] | None = None,
    against: AnyPath | None = None,
    rev: str | None = None,
    key: Key = None,
    within: Index | None = None,
) -> Approved:
    """Approves a run. `confirm` is shown its page in Markdown, drawn from the sealed objects.

    The approval goes to a small file for `add_approval` with `output`, in an export or a zip, and
    where no key here can sign a record. The checkout `against` must hold the frozen skill.
    An approval `within` a set holds only under the limits of its latest audit.
    """
    from governor.runner.approval_page import approval_page  # `run` need not load it.

    opened = read(experiment)
    run = opened.run(run_id)
    sets = _binding(within)
    signer = approver_for(key, opened.folder, named_approvers(run.plan), run.approvers_within(sets))
    _approvable(run, signer.public)
    page = approval_page(opened, run, against, rev)
    if confirm is not None and not confirm(page):
        raise ApprovalError("not approved; nothing was signed")
    is_limited = within is not None and (
        within.latest.limits.max_usd or within.latest.limits.max_calls
    )
    set_head = within.heads[within.latest.seq - 1] if within and is_limited else None
    signed = sign_approval(signer, run.id, run.terms.file, run.head, set_head)
    is_export = opened.files.exists(CHECKSUMS) and not was_prepared_here(opened, run)
    recorder = signer if isinstance(signer, Signer) else _operators_key(run)
    is_request = is_export or is_zip(opened.folder) or recorder is None
    if output is None and recorder is None and not (is_export or is_zip(opened.folder)):
        leave_approval(opened, run, signer.public, signed)
    if output is None and is_request:
        beside = (
            opened.folder.resolve().parent
            if Path.cwd().is_relative_to(opened.folder.resolve())
            else Path()
        )
        output = beside / f"approval-{run.id}-{run.head[7:15]}.dsse"
        if output.exists() and not _holds_approval(output, run, signer.public):
            whose = digest_of(signer.public.text.encode())[7:13]
            output = output.with_stem(f"{output.stem}-{whose}")
    if output is None:
        with writing(opened.folder, recorder) as writer:
            return _record(writer, writer.run(run.id), signer.public, signed, sets)
    file = Path(output)
    if file.exists() and not _holds_approval(file, run, signer.public):
        raise InputError(f"{file} exists; name another file with --output")
    file.write_bytes(signed)
    return _approved(opened, run, signer.public, file, sets)


def add_approval(
    experiment: AnyPath,
    file: AnyPath,
    *,
    run_id: str | None = None,
    key: Key = None,
    within: Index | None = None,
) -> Approved:
    """Records an approval that was made elsewhere."""
    signed = read_text(Path(file), limits.ENVELOPE_BYTES).strip().encode()
    if key is None and not own_key().exists():
        raise InputError(
            f"the operator's key records an approval, and there is no {own_key()}; give it with --key"
        )
    with writing(experiment, key) as writer:
        run = writer.run(run_id)
        try:
            approver = approver_of(signed, run.terms.file, run.head)
        except ValueError as error:
            raise ApprovalError(f"{file} is no approval of run {run.id} here: {error}") from None
        _approvable(run, approver)
        if run.acceptance is not None or writer.signer.public.text != run.record.signer:
            writer.require_signer_of(run)
        return _record(writer, run, approver, signed, _binding(within))


def record_left_approvals(writer: Writer, run: Run, sets: frozenset[str]) -> None:
    """Those that `approve` could sign in this folder, but had no key to record."""
    for signed in left_approvals(writer, run):
        writer.require_signer_of(run)
        with suppress(ValueError, ApprovalError):
            _approvable(run, approver := approver_of(signed, run.terms.file, run.head))
            _record(writer, run, approver, signed, sets)


def shortfall(run: Run, role: str, sets: frozenset[str] | None = None) -> str | None:
    """Why the plan's agent or judge may not be called now: alone, or under those sets' limits."""
    live, approvers = run.plan.agents[role].traits.paid, run.approvers_within(sets or frozenset())
    why = missing_approval(run.plan, approvers, live, datetime.now(UTC))
    if why and approvers != run.approvers and not is_expired(run.plan):
        return "it was approved only as part of its set, and within the limits shown then"
    return why


def require_approval(
    folder: Path, run: Run, role: str, allow_live: bool, sets: frozenset[str] | None = None
) -> None:
    """Records nothing. Where it passes only through `allow_live`, `self_approve` must follow."""
    if (why := shortfall(run, role, sets)) is None:
        return
    command = f"`governor approve -e {shlex.quote(str(folder))} --run-id {run.id}`"
    if sets is not None:
        command = f"`governor approve {shlex.quote(str(folder.parent))}`"
    if is_expired(run.plan):
        raise ApprovalError(f"run {run.id} may not spend: {why}; prepare a new run")
    if run.plan.approval.approvers:
        names = ", ".join(named_approvers(run.plan).values())
        raise ApprovalError(
            f"run {run.id} may not spend: {why}, and --allow-live cannot stand in; "
            f"ask {names} for {command}"
        )
    if not allow_live:
        raise ApprovalError(
            f"run {run.id} may spend money and {why}; read "
            f"{folder}/runs/{run.id}/preregistration.md, then use {command} or --allow-live"
        )


def self_approve(writer: Writer, run: Run, role: str, sets: frozenset[str] | None = None) -> None:
    if shortfall(run, role, sets):
        signed = sign_approval(writer.signer, run.id, run.terms.file, run.head).decode()
        own = writer.signer.public.text
        writer.append(ApprovalRecord(run=run.id, approver=own, envelope=signed, via="allow-live"))


def is_expired(plan: Plan) -> bool:
    return plan.approval.expires is not None and datetime.now(UTC) > plan.approval.expires


def _binding(index: Index | None) -> frozenset[str]:
    return index.binding(index.latest) if index else frozenset()


def _approvable(run: Run, approver: PublicKey) -> None:
    if (
        not isinstance(run.record, PlanRecord)
        or run.decision
        or (run.closed and not run.plan.judge)
    ):
        raise ApprovalError(f"run {run.id} has nothing left to spend, so nothing to approve")
    if is_expired(run.plan):
        raise ApprovalError(
            f"the time to approve run {run.id} ran out at {run.plan.approval.expires}"
        )
    if isinstance(approver, SshKey) and run.format == 1:
        raise ApprovalError(
            f"run {run.id} is of format 1, which has no SSH signatures; "
            "approve it with the file of an Ed25519 private key"
        )
    named = named_approvers(run.plan)
    if named and approver.text not in named:
        raise ApprovalError(
            f"the key {approver.fingerprint} is not among the approvers that run {run.id} names: "
            + ", ".join(named.values())
        )


def _operators_key(run: Run) -> Path | None:
    """An SSH signature is no record's signature, so the operator's key must be here to record it."""
    keepers = {run.operator} if run.acceptance else {run.operator, run.record.signer}
    return own_key() if ledger_key(own_key()) in keepers else None


def _holds_approval(file: Path, run: Run, approver: PublicKey) -> bool:
    """An ECDSA or hardware key never signs the same bytes twice."""
    with suppress(InputError, ValueError):
        signed = read_text(file, limits.ENVELOPE_BYTES).encode()
        return approver_of(signed, run.terms.file, run.head).text == approver.text
    return False


def _record(
    writer: Writer, run: Run, approver: PublicKey, signed: bytes, sets: frozenset[str]
) -> Approved:
    bound = set_of(signed) if run.format > 1 else None
    if bound is not None and bound not in sets:
        raise ApprovalError(
            f"this approval of {writer.folder} is for a set with other limits; record it with "
            "that set's folder, or have the set approved again"
        )
    if approver.text not in run.approvers_within(sets):
        uses = {SET_LIMITS: bound is not None, SSHSIG: isinstance(approver, SshKey)}
        record = ApprovalRecord(
            run=run.id, approver=approver.text, envelope=signed.decode(), set=bound
        )
        writer.append(replace(record, features=tuple(filter(uses.get, uses))))
    return _approved(writer, run, approver, None, sets)


def _approved(
    experiment: Experiment, run: Run, approver: PublicKey, file: Path | None, sets: frozenset[str]
) -> Approved:
    independent = approver.text != run.record.signer
    return Approved(
        run.id,
        approver.fingerprint,
        independent,
        shortfall(run, "agent", sets),
        file,
        experiment.head,
    )
