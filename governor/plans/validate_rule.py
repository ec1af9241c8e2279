"""Refuses a plan that asks of its rule what the rule cannot do."""

from governor.analysis.rules import RULES
from governor.model.plan import Plan
from governor.model.text import nearest


def check_rule(plan: Plan) -> None:
    """Raises ValueError."""
    rule = plan.decision
    if rule.rule is not None and rule.rule not in RULES:
        raise ValueError(f'there is no rule "{rule.rule}"; {nearest(rule.rule, list(RULES))}')
    if rule.rule not in (None, plan.rule):
        size = "one pair" if RULES[plan.rule].screen else "more than one pair"
        raise ValueError(f"{rule.rule} cannot decide {size}; use {plan.rule}")
    if RULES[plan.rule].is_fixed_size and plan.pairs == 1:
        raise ValueError(f"{plan.rule} cannot decide one pair; use screen/1")
    if not rule.sequential:
        return
    if rule.narrow_to or rule.generalize:
        key = "narrow_to" if rule.narrow_to else "generalize"
        raise ValueError(f'{plan.rule} cannot be used with {key}; use rule = "interval/1"')
    if plan.hypotheses and rule.stop_early:
        raise ValueError(
            f"hypotheses need a fixed number of rounds: under {plan.rule}, set stop_early = false"
        )
    if not plan.scored_cases:
        raise ValueError(f"{plan.rule} needs a scored case")
    if rule.goal == "cheaper" and rule.cost == "none":
        raise ValueError('the goal "cheaper" needs a cost, and cost is "none"')
