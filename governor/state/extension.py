"""An extension opens a decided run again, with every row kept and higher limits.

An ordinary one goes on under `sequential/1`, which allows any number of looks. One that `resumes`
only raises the limits, and so finishes the planned trials under the planned rule.
"""

import dataclasses
from copy import copy
from typing import TypeVar

from msgspec.structs import replace

from governor.analysis.rules import RULES
from governor.model import limits
from governor.model.plan import SEQUENTIAL, Plan
from governor.model.records import ExtensionRecord
from governor.state.advance import require, require_feature, require_features
from governor.state.attempts import Attempts
from governor.state.features import RAISED_LIMITS
from governor.state.limits import LIMITS, RESERVES
from governor.state.run import Run

A = TypeVar("A", bound=Attempts)


def open_arms(run: Run) -> list[str]:
    """Return the arms that the run's decision left unresolved, and that no look had stopped."""
    arms = run.decision.result.arms if run.decision else {}
    unresolved = [name for name, arm in arms.items() if arm.decision == "unresolved"]
    return [name for name in unresolved if name in run.plan.treatments and name not in run.stopped]


def obstacle_to_extending(run: Run, *, resumes: bool = False) -> str | None:
    """Return why the run can have no extension of that kind, or None if it can."""
    if run.imported:
        return "it was imported, so there is no agent to call"
    if run.decision is None or run.close is None:
        return "it has no decision yet"
    obstacle = _obstacle_to_resuming(run) if resumes else _obstacle_to_more_rounds(run.plan)
    if obstacle is not None:
        return obstacle
    if run.close.reason == "controls":
        return "its judge failed the controls"
    if not resumes and not open_arms(run):
        return "no arm is left unresolved"
    if len(run.extensions) >= limits.EXTENSIONS:
        return f"it has {limits.EXTENSIONS} extensions"
    return None


def _obstacle_to_more_rounds(plan: Plan) -> str | None:
    if plan.screens_sections:
        return "it is only a screening of a skill's sections"
    if RULES[plan.rule].screen:
        return "it is a screen of one pair"
    if plan.decision.narrow_to or plan.decision.generalize:
        return f"{SEQUENTIAL} cannot decide on narrow_to or generalize"
    return None


def _obstacle_to_resuming(run: Run) -> str | None:
    if RULES[run.plan.rule].by_round and not run.plan.screens_sections:
        return "its rule goes by round, so an ordinary extension raises its limits"
    if run.close is not None and run.close.reason == "abandoned":
        return "it was given up"
    return None


def extended(plan: Plan, record: ExtensionRecord) -> Plan:
    """Return the plan under the extension. Raise ValueError if that changes more than it may."""
    old_limits = {name: getattr(plan.budget, name) for name in (*LIMITS, *RESERVES)}
    if record.repeats < plan.repeats or replace(record.budget, **old_limits) != plan.budget:
        raise ValueError("it changes more than the most rounds and the limits")
    if record.resumes and record.repeats != plan.repeats:
        raise ValueError("it resumes the plan, and changes its rounds")
    rule = plan.decision
    if not (record.resumes or RULES[plan.rule].by_round):
        goal, alpha, worth = rule.sequential_terms
        looks = not plan.people_score
        rule = replace(rule, rule=SEQUENTIAL, goal=goal, alpha=alpha, worth=worth, stop_early=looks)
    return replace(plan, repeats=record.repeats, budget=record.budget, decision=rule)


def extend(run: Run, record: ExtensionRecord, head: str) -> None:
    """Begin the run's next part. Raise EvidenceError if it may have none."""
    if record.resumes:
        require_feature(record, RAISED_LIMITS)
    obstacle = obstacle_to_extending(run, resumes=record.resumes)
    require(obstacle is None, f"the run cannot be extended: {obstacle}")
    plan = extended(run.plan, record)
    require_features(record, plan)
    assert run.decision is not None
    run.earlier.append(_snapshot(run))
    if not record.resumes:
        going_on = open_arms(run)
        rounds_read = run.whole_rounds
        if RULES[run.plan.rule].by_round:
            arms = run.decision.result.arms
            rounds_read = min(rounds_read, max(arms[name].rounds for name in going_on))
        run.first_look = rounds_read + 1
        run.stopped = {name: 0 for name in plan.treatments if name not in going_on}
    run.extensions.append(record)
    run.plan = plan
    run.head = head
    run.spending = run.spending.under(plan.budget)
    run.close = None
    run.decision = None
    run.approvals = []
    run.posthocs = []
    run.looks = []
    run.schedule()


def _snapshot(run: Run) -> Run:
    """Return the run as it is now, which later records leave as it is."""
    past = copy(run)
    for name, value in vars(run).items():
        if isinstance(value, list | dict | set):
            setattr(past, name, copy(value))
    # What has ended never changes again, so the parts can share it.
    for trial in run.open_trials():
        past.trials[trial.id] = _copied(trial)
    for subject, attempts in run.judging.items():
        if attempts.ending is None:
            past.judging[subject] = _copied(attempts)
    past.schedule()
    return past


def _copied(attempts: A) -> A:
    return dataclasses.replace(attempts, attempts=list(attempts.attempts))
