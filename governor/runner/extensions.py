"""Lets a decided run go on: by so much more, or under higher limits."""

import math
import os

from msgspec.structs import replace

from governor.analysis.rules import RULES
from governor.decision.forecast import rounds_to_decide
from governor.decision.rows import decided_rows
from governor.decision.soundness import soundness_faults
from governor.model.errors import ApprovalError, InputError
from governor.model.plan import Plan
from governor.model.records import ExtensionRecord
from governor.model.skill_set import BUDGET_STOPS
from governor.model.text import one_line
from governor.plans.extension import More, extension_of
from governor.report.soundness import CAUSES
from governor.runner.approvals import is_expired
from governor.runner.private_files import keep_secret, secret_name
from governor.runner.writer import Writer
from governor.state.extension import extended, obstacle_to_extending, open_arms
from governor.state.features import RAISED_LIMITS, features_of
from governor.state.limits import LIMITS, RESERVES, has_room, lower_limits
from governor.state.run import Run
from governor.verifier.experiment import Experiment, require_sound

CONTINUATION = "lost calls left the cost unknown, and further rounds make up for them"
"""The reason of an extension that only runs the rounds which the one before it allowed."""


def extension_by(run: Run, more: More, reason: str) -> ExtensionRecord:
    """Return the extension that allows so much more. Raise InputError if the run can have none."""
    obstacle = obstacle_to_extending(run)
    if obstacle is not None:
        raise InputError(f"run {run.id} cannot be extended: {obstacle}")
    for _, cause in soundness_faults(run):
        raise InputError(f"more rounds will not help run {run.id}. {CAUSES[cause]}")
    if is_expired(run.plan):
        raise ApprovalError(f"the approval of run {run.id} has expired; prepare a new run")
    return replace(extension_of(run, more), reason=one_line(reason))


def extension_to(run: Run, plan: Plan, reason: str) -> ExtensionRecord:
    """Return the extension that puts the run under this plan's limits, and changes nothing else."""
    looks_every_round = RULES[run.plan.rule].by_round and not run.plan.screens_sections
    limits = {name: getattr(plan.budget, name) for name in (*LIMITS, *RESERVES)}
    return ExtensionRecord(
        reason=reason,
        repeats=max(run.plan.repeats, plan.repeats) if looks_every_round else run.plan.repeats,
        budget=replace(run.plan.budget, **limits),
        commitment="",
        resumes=not looks_every_round,
    )


def allows_more(run: Run, extension: ExtensionRecord) -> bool:
    """Return whether the extension raises the run's most rounds, or any of its limits."""
    raised = lower_limits(run.plan.budget, extension.budget)
    return bool(raised) or extension.repeats > run.plan.repeats


def would_go_on(experiment: Experiment, run: Run, extension: ExtensionRecord) -> bool:
    """Return whether a limit is what ended this decided run, and the extension leaves it room."""
    if obstacle_to_extending(run, resumes=extension.resumes) or is_expired(run.plan):
        return False
    if any(soundness_faults(run)) or not has_room(run.spending.under(extension.budget)):
        return False
    if was_stopped_by_budget(experiment, run):
        return True
    assert run.decision is not None
    reasons = {run.decision.result.arms[name].reason for name in open_arms(run)}
    is_out_of_rounds = run.close is not None and run.close.reason == "complete"
    return is_out_of_rounds and "too-uncertain" in reasons and extension.repeats > run.plan.repeats


def lacks_only_lost_costs(run: Run) -> bool:
    """Return whether a decided run has an arm whose cost further rounds would make known."""
    assert run.decision is not None
    for name in open_arms(run):
        arm = run.decision.result.arms[name]
        if arm.reason in ("cost-unknown", "saving-unknown"):
            rounds = rounds_to_decide(decided_rows(run, run.revealed_secret), name, arm)
            if rounds is not None and rounds < math.inf:
                return True
    return False


def continuation(run: Run) -> ExtensionRecord | None:
    """Return the extension that carries on the latest one, if the rule ended that too soon.

    `sequential/1` stops at each look at which the cost is unknown, and so after every round until
    the lost calls are few enough.
    """
    if not run.extensions or run.close is None or run.close.reason != "look":
        return None
    if obstacle_to_extending(run) or is_expired(run.plan) or not has_room(run.spending):
        return None
    if run.whole_rounds >= run.plan.repeats or not lacks_only_lost_costs(run):
        return None
    return extension_to(run, run.plan, CONTINUATION)


def was_stopped_by_budget(experiment: Experiment, run: Run) -> bool:
    """Return whether a budget kept a decided run from trials, verdicts or its confirmation."""
    from governor.runner.judging import unasked  # Slow to load.

    if run.close is None or run.close.reason in ("abandoned", "controls"):
        return False
    if run.close.reason in BUDGET_STOPS:
        return True
    if run.plan.screens_sections and not has_room(run.spending):
        return True
    return run.plan.judge is not None and bool(run.packets) and bool(unasked(experiment, run))


def seal_extension(writer: Writer, run: Run, extension: ExtensionRecord) -> None:
    """Open the decided run again, with a new blinding secret."""
    from governor.verifier.decisions import check_results  # Slow to load.

    writer.require_signer_of(run)
    writer.require_inputs_of(run)
    require_sound(list(check_results([run])))
    features = set(features_of(extended(run.plan, extension)))
    if extension.resumes:
        features.add(RAISED_LIMITS)
    name = secret_name(run.id, len(run.extensions) + 1)
    commitment = keep_secret(writer, name, os.urandom(32))
    writer.append(
        replace(extension, run=run.id, features=tuple(sorted(features)), commitment=commitment)
    )
