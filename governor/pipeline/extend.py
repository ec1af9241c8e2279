"""`extend`: gives a run that ended unresolved more rounds or more budget. No call is repeated."""

import os
from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import replace

from governor.decision.soundness import soundness_faults
from governor.estimates.cost import Estimate
from governor.estimates.offer import PendingRun, make_offer
from governor.model.allowed import Allowed
from governor.model.errors import ApprovalError, InputError
from governor.model.layout import AnyPath
from governor.model.records import ExtensionRecord
from governor.model.text import one_line
from governor.pipeline.approve import is_expired
from governor.pipeline.audit import Audited, carry_out
from governor.plans.extension import More, extension_of
from governor.report.soundness import CAUSES
from governor.runner.private_files import keep_secret, secret_name
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key
from governor.runner.writer import Writer, writing
from governor.state.extension import extended, obstacle_to_extending
from governor.state.features import features_of
from governor.state.run import Run
from governor.verifier.experiment import require_sound
from governor.verifier.objects import check_objects, excuse
from governor.verifier.recompute import check_decisions


def extend(
    experiment: AnyPath = ".",
    *,
    rounds: int | None = None,
    max_usd: Decimal | float | str | None = None,
    max_calls: int | None = None,
    max_tokens: int | None = None,
    max_seconds: Decimal | float | str | None = None,
    run_id: str | None = None,
    reason: str = "",
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[Run, ExtensionRecord, Estimate | None], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
) -> Audited:
    """Seals the extension, and goes on as `audit` does. Each number is how much more is allowed.

    It needs the approval that the plan needed. An extension that has no decision yet is resumed.
    `show` is given the run as it stood, the extension and its likely cost.
    """
    more = More.of(rounds, max_usd, max_calls, max_tokens, max_seconds)
    with writing(experiment, key) as writer:
        run = writer.run(run_id)
        writer.require_signer_of(run)
        is_resumed = bool(run.extensions) and run.decision is None
        record = run.extensions[-1] if is_resumed else proposed(writer, run, more, reason)
        before = run.earlier[-1] if is_resumed else run
        if is_resumed and not _is_same(extension_of(before, more), record):
            raise InputError(
                f"run {run.id} has another extension under way; finish that one first, by "
                f"repeating its command or with `governor run {writer.flags(run)}`"
            )
        if show is not None:
            frozen = replace(run.frozen, plan=extended(before.plan, record))
            offer = make_offer([PendingRun(run.plan.name, frozen, writer.store, run=run)])
            show(before, record, offer.estimate)
        if not is_resumed:
            allow_live = _consent(run, allow_live, confirm)
            seal_extension(writer, run, record)
    return carry_out(
        writer.folder, run, allow_live, jobs, confirm, progress, writer.signer, allow=allow
    )


def seal_extension(writer: Writer, run: Run, record: ExtensionRecord) -> None:
    name = secret_name(run.id, len(run.extensions) + 1)
    writer.append(replace(record, commitment=keep_secret(writer, name, os.urandom(32))))


def _is_same(one: ExtensionRecord, other: ExtensionRecord) -> bool:
    return (one.repeats, one.budget) == (other.repeats, other.budget)


def proposed(writer: Writer, run: Run, more: More, reason: str) -> ExtensionRecord:
    if why := obstacle_to_extending(run):
        raise InputError(f"run {run.id} cannot be extended: {why}")
    if first := next(soundness_faults(run), None):
        raise InputError(f"more rounds will not help run {run.id}. {CAUSES[first[1]]}")
    if is_expired(run.plan):
        raise ApprovalError(f"the approval of run {run.id} has expired; prepare a new run")
    stored = check_objects(writer)
    require_sound(stored.problems or check_decisions(writer))
    if excuse(writer.history, run.record, frozenset(stored.withheld)):
        raise InputError("this export withholds objects; extend it where it was prepared")
    record = extension_of(run, more)
    features = features_of(extended(run.plan, record))
    return replace(record, run=run.id, reason=one_line(reason), features=features)


def _consent(run: Run, allow_live: bool, confirm: Callable[[], bool] | None) -> bool:
    """Asked before anything is sealed, so that a no leaves the decision standing.

    Named approvers sign the sealed extension, so there it must come first.
    """
    if allow_live or not run.plan.is_paid or run.plan.approval.approvers:
        return allow_live
    if confirm is None:
        raise ApprovalError(f"extending run {run.id} may spend money; add --allow-live")
    if not confirm():
        raise ApprovalError("not approved, and nothing was spent or recorded")
    return True
