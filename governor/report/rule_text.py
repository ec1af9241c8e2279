"""A plan's decision rule in words, for whoever is about to approve it."""

from collections.abc import Iterator

from governor.model.plan import Plan, Rule
from governor.model.text import counted
from governor.report.wording import plain
from governor.state.schedule import planned_looks

_GOALS = {
    "better": "the skill scores higher, or as well at a lower cost",
    "cheaper": "the skill costs less, and loses less than the margin",
    "not-worse": "the skill loses less than the margin, whatever it costs",
}
_SCORES = {
    "all": "1 when all of a trial's checks pass, else 0",
    "mean": "the share of a trial's checks that pass",
    "preference": "blind preference between the outputs",
    "rubric": "the mean of the rubric's dimensions, scored blind",
    "checklist": "the share of checklist lines met, judged blind, with each check as one more line",
}
_UNITS = {"auto": "dollars where they are known, and otherwise tokens", "usd": "dollars"}


def rule_lines(plan: Plan) -> Iterator[str]:
    """Yield what is scored, what decides, and when the run stops."""
    rule = plan.decision
    yield f'{plan.rule}, each arm against "{rule.baseline}". The decision is provisional.'
    yield f"Score: {_SCORES[rule.score or 'all']}. An agent's crash or timeout scores 0."
    if any(case.is_weighted for case in plan.cases):
        yield "A case's own weights and threshold apply to that share."
    yield f"Margin: {plain(rule.margin * 100)} points."
    if rule.sequential:
        yield from _sequential_lines(plan)
    else:
        yield from _fixed_size_lines(plan)
    if plan.hypotheses:
        yield (
            f"Hypotheses: p at most {plan.analysis.alpha} after Holm's correction, and "
            f"{plain(plan.analysis.confidence * 100)}% bootstrap intervals over cases and then "
            "runs. A missing value counts against any conclusion."
        )


def when_it_stops(plan: Plan) -> str:
    """Return the words that follow "it stops" for a plan under `sequential/1`."""
    rounds = counted(plan.repeats, "round")
    if plan.decision.stop_early:
        return f"after the first whole round that gives an answer, and after {rounds} at most"
    return f"after {rounds}, with no earlier look"


def _sequential_lines(plan: Plan) -> Iterator[str]:
    goal, alpha, _ = plan.decision.sequential_terms
    yield f"Goal: to show that {_GOALS[goal]}."
    yield (
        f"A claim is shown when its e-value reaches {plain(round(1 / alpha, 3))}. A false claim does "
        f"so with a chance of at most {plain(100 * alpha)}%, however often the rule looks."
    )
    yield from _cost_lines(plan.decision, has_cap=goal == "better")
    yield f"Stopping: {when_it_stops(plan)}. An unresolved run may be extended."


def _fixed_size_lines(plan: Plan) -> Iterator[str]:
    rule = plan.decision
    yield from _cost_lines(rule, has_cap=True)
    if rule.narrow_to:
        yield f"It may narrow to these tags only: {', '.join(rule.narrow_to)}."
    if rule.generalize:
        yield "The effect on new cases like these decides."
    looks = planned_looks(plan)
    if len(looks) > 1:
        yield f"Stopping: at the first of rounds {', '.join(map(str, looks))} with no arm unresolved."
    else:
        yield "Stopping: after the last round, with no earlier look."


def _cost_lines(rule: Rule, *, has_cap: bool) -> Iterator[str]:
    if rule.cost == "none":
        yield "Cost is not counted."
        return
    yield f"Cost is counted in {_UNITS.get(rule.cost, rule.cost)}."
    if not has_cap:
        return
    if rule.max_cost_ratio is None:
        step = plain(rule.worth_or_default / 10)
        yield f"Cost cap: 1× the baseline's, and {step}× more for each 10 points gained."
    else:
        yield f"Cost cap: {plain(rule.max_cost_ratio)}× the baseline's."
