"""What to do after a decision. Every view takes its next step from `next_steps`."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from governor.analysis.rules import RULES
from governor.estimates.cost import Estimate
from governor.estimates.further import Further, Outlook, outlook
from governor.model.layout import AnyPath
from governor.model.plan import Plan
from governor.model.results import ArmResult
from governor.model.text import one_line
from governor.report import slim
from governor.report.soundness import CAUSES
from governor.report.view import View
from governor.report.wording import cap_of, unit_of
from governor.state.run import Run

_RAISE = "The budget stopped this run, so raise it."
_FUTILE = "More rounds will not help."
_FAILED_UNPRICED = (
    "Calls that failed or were blocked reported no cost. Mend the cases that they were for, and run "
    "again."
)
_WITHOUT_COST = ' With --cost none, or cost = "none" in a plan, the scores alone decide.'
_BY_REASON = {
    "never-activated": "Rewrite the skill's name and description to match these tasks, and audit "
    "it again. With force_load, an audit shows whether its content helps.",
    "all-zero": "Try the checks on a known good solution, then add cases that can be passed.",
    "no-scores": "Give the cases checks or a review, and run again.",
    "helps-on-tag": "Limit the skill's description to the work tagged {scope}, and test that on new "
    "cases with the tag, beside cases that should not trigger it.",
    "cost-unknown": "Run again with prices, or with a unit of cost that this agent reports.",
    "helps-but-costly": "Cut the skill down, and run the shorter one as another arm. It has to come "
    "under {cap} times the baseline's {unit}.",
}


@dataclass(frozen=True)
class Step:
    """What to do about these arms, or with none about the whole run.

    `flags` are those of the `extend` that does it, and `estimate` is the likely cost. `anew`
    marks one that takes a new audit of the plan instead.
    """

    arms: tuple[str, ...]
    advice: str
    flags: tuple[str, ...] = ()
    estimate: Estimate | None = None
    anew: bool = False


@dataclass(frozen=True)
class Place:
    """How a command names the run. A sealed report knows no `plan`, and its folder is "."."""

    run_id: str
    experiment: str = "."
    flags: tuple[str, ...] = ()
    plan: str | None = None

    def command(self, step: Step) -> str | None:
        if step.anew and self.plan:
            return shlex.join(("governor", "audit", self.plan, "-o", self.experiment, *self.flags))
        named = ("-e", self.experiment, "--run-id", self.run_id)
        words = ("governor", "extend", *named, *step.flags, *self.flags)
        return shlex.join(words) if step.flags else None


def place_of(run: Run, experiment: AnyPath, plan: str | None, key: str | None = None) -> Place:
    """For this process. With no terminal to ask at, the command must carry its own consent."""
    can_ask = sys.stdin is not None and sys.stdin.isatty()
    flags = (
        ["--allow-live"]
        if run.plan.is_paid and not (can_ask or run.plan.approval.approvers)
        else []
    )
    return Place(run.id, str(experiment), (*flags, *(("--key", key) if key else ())), plan)


def next_steps(view: View) -> tuple[Step, ...]:
    """An unresolved arm gets a command with its cost, or the reason that none would help."""
    if advice := slim.advice(view):
        return (Step((), advice),)
    run, ahead = view.run, outlook(view)
    going = ahead.further.arms if ahead.further else ()
    steps = [
        Step((name,), one_line(_advice(run, name, arm, ahead)))
        for name, arm in view.result.arms.items()
        if name not in going
    ]
    if ahead.further:
        steps.append(_going_on(ahead.further, ahead.obstacle))
    if run.close and run.close.reason == "budget":
        steps = [
            replace(step, advice=f"{_RAISE} {step.advice}") if step.estimate or step.flags else step
            for step in steps
        ]
    if run.imported:
        steps.append(
            Step((), "Freeze a plan before the next trials run, so that it is preregistered.")
        )
    elif run.plan.pilot:
        steps.append(
            Step((), "This was a pilot: freeze the main run on cases that it did not use.")
        )
    return tuple(steps)


def as_data(steps: Sequence[Step], place: Place) -> list[dict[str, object]]:
    return [
        {"arms": s.arms, "advice": s.advice, "command": place.command(s), "estimate": s.estimate}
        for s in steps
    ]


def sentences(step: Step) -> str:
    """All of a step but its command."""
    who = f"{', '.join(step.arms)}: " if step.arms else ""
    cost = f" Likely cost: {step.estimate}." if step.estimate else ""
    return one_line(f"{who}{step.advice}{cost}")


def _going_on(further: Further, obstacle: str | None) -> Step:
    if obstacle is None:
        return Step(further.arms, further.words, further.flags, further.estimate)
    advice = (
        f"This run cannot be extended: {obstacle}. A larger one may decide it: set "
        f"repeats = {further.repeats} in the plan, and audit it again."
    )
    return Step(further.arms, advice, estimate=further.estimate, anew=True)


def _advice(run: Run, name: str, arm: ArmResult, ahead: Outlook) -> str:
    plan = run.plan
    if arm.reason == "cost-unknown" and _only_failures_lack_usage(run):
        other_way = "" if plan.decision.goal == "cheaper" else _WITHOUT_COST
        return f"{_FUTILE} {_FAILED_UNPRICED}{other_way}"
    if arm.decision == "unresolved":
        return f"{_FUTILE} {_remedy(plan, name, arm, ahead)}"
    if arm.hypothesis:
        return f"Make this revision, and run it as an arm beside the present one: {arm.hypothesis}"
    if RULES[plan.rule].screen:
        return "Run several cases with repeats, such as 5 cases and 10 rounds, before acting."
    if arm.reason in _BY_REASON:
        return _for_reason(plan, arm)
    if arm.decision == "keep":
        if RULES[plan.rule].by_round or (arm.new_cases and arm.new_cases[0] > 0):
            return "Keep it, and audit again when the model, the skill or the work changes."
        return "Add different cases: a gain on new cases like these is not yet shown."
    if arm.reason == "not-cheaper" and arm.interval and arm.interval[0] > 0:
        return "It does score higher. Before dropping it, audit it with the goal `better`."
    if arm.open_tags:
        tags = ", ".join(arm.open_tags)
        return (
            f"Before dropping it everywhere, test new cases under these tags in narrow_to: {tags}."
        )
    return "Drop it for work like this. Test again if it is rewritten or the model changes."


def _only_failures_lack_usage(run: Run) -> bool:
    calls = [call for trial in run.trials.values() for call in trial.counted]
    unknown = [call for call in calls if call.usage is None]
    return 0 < len(unknown) < len(calls) and all(call.outcome != "finished" for call in unknown)


def _remedy(plan: Plan, name: str, arm: ArmResult, ahead: Outlook) -> str:
    if arm.reason in CAUSES:
        return f"{CAUSES[arm.reason].change} Then run again."
    if RULES[plan.rule].screen:
        return (
            "Mend what left this pair unresolved. Then run several cases with repeats, such as 5 "
            "cases and 10 rounds, before acting."
        )
    if arm.reason in _BY_REASON:
        return _for_reason(plan, arm)
    if arm.missing:
        return "Mend what left scores missing, and run again: each gap widens the interval."
    if name in ahead.hopeless:
        return (
            "Hundreds more pairs would probably leave it open. Go by the interval, or run again "
            "with a wider margin or with cases that tell the arms apart."
        )
    if plan.generalizes:
        return "A claim about new cases needs more cases: add some, and run again."
    return f"This run cannot be extended: {ahead.obstacle}. Run a larger plan."


def _for_reason(plan: Plan, arm: ArmResult) -> str:
    cap = cap_of(plan, arm).removesuffix("×")
    return _BY_REASON[arm.reason].format(scope=f'"{arm.scope}"', cap=cap, unit=unit_of(plan, arm))
