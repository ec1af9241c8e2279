"""The preregistration: a plan in words, rendered from the sealed objects alone."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from governor.decision.prompts import rubric_of, task_of
from governor.estimates.power import power_lines
from governor.model.agent import Agent
from governor.model.cases import Arm, Case, Check
from governor.model.frozen import Frozen
from governor.model.markdown import bullets, escaped, fenced, table
from governor.model.plan import Plan
from governor.model.records import PlanRecord
from governor.model.text import counted
from governor.report import additions, sequential
from governor.report.plan_summary import (
    cost_rows,
    data_lines,
    design_lines,
    estimate_lines,
)
from governor.report.sections.analysis import method, statement
from governor.report.wording import plain
from governor.seal.digests import digest_of
from governor.seal.keys import PublicKey
from governor.seal.store import Objects
from governor.state.approvals import named_approvers
from governor.state.features import SOUNDNESS
from governor.state.schedule import planned_looks

_SHOWN_CASES = 200
_SETTINGS = ("revision", "temperature", "max_tokens", "executable", "sandbox", "skill_descriptions")
_SCORES = {
    "all": "1 when all of a trial's checks pass, else 0",
    "mean": "the share of a trial's checks that pass",
    "preference": "blind preference between the outputs",
    "rubric": "the mean of the rubric's dimensions, scored blind",
    "checklist": "the share of checklist lines met, judged blind, with each check as one more line",
}


def preregistration(objects: Objects, record: PlanRecord) -> bytes:
    plan, frozen = record.frozen.plan, record.frozen
    parts = [
        f"# Preregistration: {escaped(plan.name)}, run {escaped(record.run or '')}",
        "**This is a plan, not a result.** It was frozen before any of this run's trials."
        + (" The run is a pilot." if plan.pilot else ""),
        (f"Why this run follows an earlier one: {escaped(record.reason)}" if record.reason else ""),
        "## Claim",
        escaped(plan.claim) or "None is stated.",
        "## Predictions",
        bullets(_predictions(plan)) or "None are stated.",
        *(("## Measures", bullets(_measures(plan))) if plan.measures else ()),
        "## Design",
        bullets([*design_lines(record), *_settings(plan)]),
        table(("arm", "adds"), ((name, _adds(frozen, arm)) for name, arm in plan.arms.items())),
        *additions.in_full(objects, frozen),
        *_review(objects, record.frozen),
        "## Rule",
        bullets([*_rule(plan), *_soundness(record)]),
        *(("## Power", bullets(power_lines(plan))) if plan.scored_cases else ()),
        "## Cost",
        *map(escaped, estimate_lines(record)),
        table(("", "planned", "worst case"), cost_rows(plan)),
        bullets(_limits(plan)),
        "## What data goes where",
        bullets(data_lines(plan)),
        "## Approval",
        bullets(_approval(plan)),
        *(("## Warnings", bullets(record.warnings)) if record.warnings else ()),
        "## Pins",
        table(("what", "pinned as"), _pins(objects, record)),
        "## Cases",
    ]
    for case in plan.cases[:_SHOWN_CASES]:
        parts += (f"### {escaped(case.id)}", fenced(task_of(objects, frozen, case)))
        parts.append(bullets(_case(case)))
    if len(plan.cases) > _SHOWN_CASES:
        parts.append(
            f"The other {len(plan.cases) - _SHOWN_CASES:,} cases are in the plan's manifest."
        )
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _settings(plan: Plan) -> Iterator[str]:
    for name, agent in additions.titled(plan):
        if agent.command:
            yield f"The {name}'s command: {shlex.join(agent.command)}"
        changed = (key for key in _SETTINGS if getattr(agent, key) != getattr(Agent(), key))
        if listed := ", ".join(f"{key} = {getattr(agent, key)}" for key in changed):
            yield f"The {name}'s settings: {listed}."
    for view in plan.review.views if plan.review else ():
        yield f"The view {view.name} runs on {', '.join(view.files)}: {view.run}"


def _review(objects: Objects, frozen: Frozen) -> Iterator[str]:
    review = frozen.plan.review
    if review is None or not (review.rubric or review.dimensions):
        return
    yield "## Rubric"
    if review.dimensions:
        low, high = review.scale
        yield escaped(f"Each from {low} to {high}: {', '.join(review.dimensions)}.")
    if review.rubric:
        yield fenced(rubric_of(objects, frozen))


def _predictions(plan: Plan) -> Iterator[str]:
    yield from plan.predictions
    for h in plan.hypotheses:
        yield f"{h.id}: {statement(plan, h)} ({method(plan, h)}). {h.prediction}".rstrip()


def _measures(plan: Plan) -> Iterator[str]:
    for name, measure in plan.measures.items():
        source = {
            "check": f'"{measure.key}" in the JSON that the check "{measure.check}" prints',
            "junit": f'the share of tests passed in {measure.file}, from the check "{measure.check}"',
            "review": f'the reviewers\' mean for "{measure.key}"',
            "telemetry": f"the agent's {measure.key}",
        }[measure.source]
        scale = f", from {' to '.join(map(plain, measure.scale))}" if measure.scale else ""
        yield f"{name}: {source}{scale}."


def _adds(frozen: Frozen, arm: Arm) -> str:
    how = ", forced to load" if arm.force_load else ""
    labels = (skill.label for skill in arm.skill_sources)
    parts = [f"skill {frozen.input('skill', label).called(label)}{how}" for label in labels]
    parts += [f"{dest} from {source}" for dest, source in arm.files.items()]
    parts += additions.named(arm)
    if arm.stages != Arm().stages:
        parts += [
            f"stage {s.name}: {s.prompt if s.is_call else f'runs {s.run}'}" for s in arm.stages
        ]
    return "; ".join(parts) or "nothing"


def _rule(plan: Plan) -> Iterator[str]:
    rule = plan.decision
    yield f'{plan.rule}, each arm against "{rule.baseline}". The decision is provisional.'
    yield f"Score: {_SCORES[rule.score or 'all']}. An agent's crash or timeout scores 0."
    if any(case.is_weighted for case in plan.cases):
        yield "A case's own weights and threshold apply to that share."
    yield f"Margin: {plain(rule.margin * 100)} points."
    yield from sequential.rule_lines(plan) if rule.sequential else _fixed_rule(plan)
    if plan.hypotheses:
        how = plan.analysis
        yield (
            f"Hypotheses: p at most {how.alpha} after Holm's correction, and "
            f"{plain(how.confidence * 100)}% bootstrap intervals over cases and then runs. "
            "A missing value counts against any conclusion."
        )


def _fixed_rule(plan: Plan) -> Iterator[str]:
    rule, looks = plan.decision, planned_looks(plan)
    yield (
        "Cost is not counted."
        if rule.cost == "none"
        else f"Cost cap: {rule.max_cost_ratio}× the baseline's {rule.cost}."
    )
    if rule.narrow_to:
        yield f"It may narrow to these tags only: {', '.join(rule.narrow_to)}."
    if rule.generalize:
        yield "The effect on new cases like these decides."
    if len(looks) > 1:
        yield f"Stopping: at the first of rounds {', '.join(map(str, looks))} with no arm unresolved."
    else:
        yield "Stopping: after the last round, with no earlier look."


def _soundness(record: PlanRecord) -> Iterator[str]:
    if SOUNDNESS in record.features:
        yield (
            f"{SOUNDNESS}: the result is unresolved if the measurement was not sound. A treatment "
            "that is absent or leaks, or a prompt that the server shortens, stops the run."
        )


def _limits(plan: Plan) -> Iterator[str]:
    budget = plan.budget
    whole = f" The run may take {plain(budget.max_seconds)} seconds." if budget.max_seconds else ""
    yield f"A call may take {plain(budget.call_seconds)} seconds.{whole}"
    yield f"After a fault or an interruption, a call is retried at most {counted(budget.retries, 'time')}."
    for name, agent in additions.titled(plan):
        if prices := agent.rates:
            listed = (
                f"{k} {v}"
                for k in prices.__struct_fields__
                if (v := getattr(prices, k)) is not None
            )
            yield f"The {name}'s prices, in dollars per million tokens: {', '.join(listed)}."
        if found := agent.list_prices:
            yield (
                f"Those are the list prices of {found.entry} in {found.table}. They apply to a "
                "call for which the provider gives no dollar figure."
            )


def _approval(plan: Plan) -> Iterator[str]:
    if names := named_approvers(plan):
        yield f"{plan.approval.required} of these must sign before any call:"
        for key, name in names.items():
            fingerprint = PublicKey(key).fingerprint
            yield name if name == fingerprint else f"{name} ({fingerprint})"
    elif not plan.is_paid:
        yield "None is needed: nothing is spent."
    else:
        yield "No approver is named, so the operator may approve it."
    if runner := plan.approval.runner:
        key = " ".join([PublicKey.parse(runner).fingerprint, *runner.split(maxsplit=2)[2:]])
        yield f"Only this runner may run, judge and decide it: {key}"
    if witness := plan.approval.witness:
        yield f"No call starts before this witness has taken its record: {witness}"
    if plan.approval.expires:
        yield f"No call may start after {plan.approval.expires.isoformat()}."


def _pins(objects: Objects, record: PlanRecord) -> Iterator[tuple[str, str]]:
    frozen = record.frozen
    yield from record.pins.items()
    for key, given in frozen.inputs.items():
        facts = [given.digest, counted(given.files, "file")]
        facts += [f"commit {given.commit}"] if given.commit else []
        role, _, source = key.partition(":")
        what = f"{role} {given.called(source)}".replace(":", " ")
        yield what, ", ".join(facts)
        for path in given.flagged:
            yield what, f"holds the credential-like file {path}"
    for case in frozen.plan.cases:
        yield f"prompt of {case.id}", digest_of(task_of(objects, frozen, case).encode())


def _check(check: Check) -> str:
    """A name is the operator's word, so what the check does always follows it."""
    facts = [replace(check, name=None).label] if check.name else []
    facts += ["in any letter case"] if check.ignore_case else []
    facts += [f"with the hidden files {check.hidden}"] if check.hidden else []
    facts += [f"protects {', '.join(check.protect)}"] if check.protect else []
    facts += [f"weight {check.weight}"] if check.weight != 1 else []
    return f"Check: {check.label}" + (f" ({'; '.join(facts)})" if facts else "")


def _case(case: Case) -> Iterator[str]:
    facts = {
        "Tags": ", ".join(case.tags),
        "Workspace": case.source and case.source.label,
        "Setup": case.setup,
        "Files": ", ".join(case.files | case.texts),
        "Threshold": case.threshold and f"1 if {case.threshold} of the weight is met, else 0",
        "Trap": case.trap,
        "Guidance for reviewers": case.guidance,
        "Should trigger the skill": {True: "yes", False: "no", None: ""}[case.should_trigger],
        "Scored": "" if case.scored else "no, it only measures activation",
        **{f"Var {name}": value for name, value in case.vars.items()},
    }
    yield from (f"{name}: {value}" for name, value in facts.items() if value)
    yield from map(_check, case.checks)
    for line in case.questions.values():
        yield f"Checklist: {line.text}" + (f" (weight {line.weight})" if line.weight != 1 else "")
