"""Reads plan.toml, and fills in the defaults that depend on the rest of the plan."""

import tomllib
from datetime import UTC, date, datetime, time
from decimal import ROUND_DOWN, Decimal
from pathlib import Path

from msgspec.structs import replace

from governor.analysis.rules import RULES
from governor.analysis.rules.sequential_1 import default_rounds
from governor.formats.convert import convert
from governor.model import limits
from governor.model.agent import Agent
from governor.model.cases import Arm
from governor.model.errors import InputError
from governor.model.plan import EARNED_CAP_RULES, Budget, Plan, PlanFile, Review, Rule, ScoreKind
from governor.plans.price_list import compares_priced_models
from governor.plans.validate import check_plan
from governor.plans.validate_rule import check_rule
from governor.seal.files import read_text
from governor.state.schedule import planned_calls

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOCAL_MAX_TOKENS = 256


def read_toml(path: Path) -> dict[str, object]:
    return _parsed(read_text(path, limits.PLAN_BYTES), path)


def _parsed(text: str, path: Path) -> dict[str, object]:
    """Numbers are read as decimals: a margin of float 0.1 would decide differently."""
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_plan(path: Path) -> Plan:
    return parse_plan(read_text(path, limits.PLAN_BYTES), path)


def parse_plan(text: str, path: Path) -> Plan:
    """`path` is what the text came from, for messages and for the default name."""
    data = _parsed(text, path)
    if data.keys() & {"decision", "hypotheses"} and not data.keys() & {"arms", "cases"}:
        raise InputError(
            f"{path}: it has no arms or cases, so it suits only `governor import --plan`"
        )
    data.setdefault("name", path.resolve().parent.name)
    approval = data.get("approval")
    if isinstance(approval, dict) and type(day := approval.get("expires")) is date:
        approval["expires"] = datetime.combine(day, time(23, 59, 59), UTC)
    try:
        _check_arms(data.get("arms"))
        count_dollars_first(data)
        plan = convert(data, PlanFile).as_plan()
        names_cost = isinstance(decision := data.get("decision"), dict) and "cost" in decision
        if not names_cost and compares_priced_models(plan):
            plan = replace(plan, decision=replace(plan.decision, cost="usd"))
        if plan.decision.sequential and "repeats" not in data:
            plan = replace(plan, repeats=default_rounds(len(plan.scored_cases)))
        return completed(plan)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def count_dollars_first(data: dict[str, object]) -> None:
    """Gives a named rule its own default for `cost`, in a plan's tables as they were read."""
    decision = data.get("decision")
    if isinstance(decision, dict) and decision.get("rule") in EARNED_CAP_RULES:
        decision.setdefault("cost", "auto")


def with_terms(rule: Rule) -> Rule:
    return rule.with_defaults()


def _check_arms(arms: object) -> None:
    """One at a time, because msgspec's errors leave out the keys of a table."""
    for name, arm in arms.items() if isinstance(arms, dict) else ():
        try:
            convert(arm, Arm)
        except ValueError as error:
            raise ValueError(f'arm "{name}": {error}') from None


def completed(plan: Plan) -> Plan:
    """The plan as it is frozen: checked, and with nothing left to a later default."""
    plan = replace(plan, agent=_agent(plan.agent))
    rule = replace(with_terms(plan.decision), score=plan.decision.score or _score(plan))
    plan = replace(
        plan,
        decision=rule,
        judge=plan.judge and _agent(plan.judge),
        review=plan.review or (Review() if rule.reviewed or plan.judge else None),
    )
    obstacle = _obstacle_to_looks(plan)
    if rule.stop_early and obstacle:
        raise ValueError(f"decision: stop_early cannot be used {obstacle}")
    rule = replace(rule, stop_early=not obstacle and rule.stop_early is not False)
    plan = replace(plan, decision=rule, budget=_with_reserves(plan))
    plan = with_rule_checked(plan)
    check_plan(plan)
    return plan


def with_rule_checked(plan: Plan) -> Plan:
    """A rule that the plan's size chooses anyway is not written, so that naming it changes nothing."""
    check_rule(plan)
    rule = plan.decision
    return plan if RULES[plan.rule].earns_cap else replace(plan, decision=replace(rule, rule=None))


def _agent(agent: Agent) -> Agent:
    if not agent.traits.embedded:
        return agent
    return replace(
        agent, model=agent.model or DEFAULT_MODEL, max_tokens=agent.max_tokens or LOCAL_MAX_TOKENS
    )


def _score(plan: Plan) -> ScoreKind:
    cases, reviewed = plan.scored_cases, plan.review is not None or plan.judge is not None
    if any(case.checklist for case in cases):
        return "checklist"
    if plan.review and plan.review.dimensions and not all(case.checks for case in cases):
        return "rubric"
    if all(case.checks for case in cases) and not (reviewed and RULES[plan.rule].screen):
        return "all"
    return "preference" if reviewed or not any(case.checks for case in cases) else "all"


def _obstacle_to_looks(plan: Plan) -> str | None:
    by_round = RULES[plan.rule].by_round
    obstacles = {
        "with one round": plan.repeats == 1 and not by_round,
        "with a reviewed score": plan.decision.reviewed and not by_round,
        "where people review": plan.people_score,
        "with narrow_to": plan.decision.narrow_to,
        "with hypotheses": plan.hypotheses and not by_round,
        "with generalize": plan.decision.generalize,
        "without scored cases": not plan.scored_cases,
    }
    return next((name for name, holds in obstacles.items() if holds), None)


def _with_reserves(plan: Plan) -> Budget:
    """A reserve that the plan leaves out is an even share of its limit."""
    budget, calls = plan.budget, max(1, sum(planned_calls(plan)))
    if budget.max_tokens is not None and budget.reserve_tokens is None:
        budget = replace(budget, reserve_tokens=budget.max_tokens // calls)
    if budget.max_usd is not None and budget.reserve_usd is None:
        share = (budget.max_usd / calls).quantize(Decimal("1e-9"), ROUND_DOWN)
        budget = replace(budget, reserve_usd=share)
    return budget
