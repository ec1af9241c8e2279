"""What a reader should know before acting on one arm's decision."""

from collections.abc import Iterator
from decimal import Decimal

from governor.analysis.cost_cap import cap_played_a_part, close_call
from governor.analysis.rules import RULES
from governor.model.plan import JUDGE, Plan
from governor.model.results import ArmResult
from governor.model.text import counted
from governor.report.costs import Costs, costs_by_arm
from governor.report.view import View
from governor.report.wording import UNITS, cap_of, times

_FLAGS = {
    "identical-repeats": "Every repeat gave the same output, so the repeats add no information.",
    "broken-checks": "Some checks broke, so their scores are missing.",
    "protected-files-edited": "An agent edited protected files, which were restored for the checks.",
    "check-altered-files": "A check edited or removed files that the agent left, in its own copy.",
}
# Equal times differ by chance, so a smaller ratio of times is not worth a caution.
_SLOWER = Decimal("1.25")


def cautions_by_arm(view: View) -> dict[str, list[str]]:
    """Return the cautions on each arm that was decided."""
    costs = costs_by_arm(view)
    arms = view.result.arms.items()
    return {name: arm_cautions(view.run.plan, arm, costs[name]) for name, arm in arms}


def arm_cautions(plan: Plan, arm: ArmResult, costs: Costs) -> list[str]:
    """Return the cautions on this arm. For a post-hoc result, pass the amended plan."""
    return [
        *_close_call(plan, arm),
        *_filled_costs(plan, arm, costs),
        *_other_units_over_cap(plan, arm, costs),
        *_misleading_unit(plan, arm, costs),
        *(_FLAGS[flag] for flag in arm.flags if flag in _FLAGS),
        *_missing_scores(plan, arm),
        *_other_readings(arm),
    ]


def deciding_unit(plan: Plan, arm: ArmResult, costs: Costs) -> str | None:
    """Return the unit of cost that the rule read, or else the first of the plan's that is known."""
    if arm.cost_unit and arm.cost_ratio is not None:
        return arm.cost_unit
    return next((unit for unit in plan.decision.cost_units if unit in costs), None)


def _ratio(costs: Costs, unit: str) -> Decimal | None:
    return costs[unit].ratio if unit in costs else None


def _close_call(plan: Plan, arm: ArmResult) -> Iterator[str]:
    call = close_call(plan, arm)
    if call is None:
        return
    doubts = []
    if arm.cost_interval and times(arm.cost_interval[0]) != times(arm.cost_interval[1]):
        doubts.append(f"the cost could be {' to '.join(map(times, arm.cost_interval))}")
    if call.cap_range:
        doubts.append(f"the cap could well be {' to '.join(map(times, call.cap_range))}")
    ranges = f", and {' while '.join(doubts)}" if doubts else ""
    yield (
        f"This is a close call, and another run could say {call.otherwise}: {times(call.ratio)} "
        f"in {UNITS[call.unit]} against a cap of {times(call.cap)}{ranges}."
    )


def _filled_costs(plan: Plan, arm: ArmResult, costs: Costs) -> Iterator[str]:
    if "cost-filled" not in arm.flags:
        return
    measured = _ratio(costs, deciding_unit(plan, arm, costs) or "")
    yield (
        "Some costs are unknown. The rule filled each gap with the worst case, and so counted "
        f"{times(arm.cost_ratio)} where {times(measured)} was measured."
    )


def _other_units_over_cap(plan: Plan, arm: ArmResult, costs: Costs) -> Iterator[str]:
    """Yield a caution for each unit of cost that is over the cap and did not decide."""
    cap = arm.cap or plan.decision.max_cost_ratio
    if cap is None or not cap_played_a_part(plan, arm):
        return
    limits = {"tokens": cap, "seconds": max(cap, _SLOWER)}
    for unit, limit in limits.items():
        ratio = _ratio(costs, unit)
        if unit != deciding_unit(plan, arm, costs) and ratio and round(ratio, 2) > round(limit, 2):
            yield (
                f"It takes {times(ratio)} the baseline's {UNITS[unit]}, which is over the cap of "
                f"{cap_of(plan, arm)}."
            )


def _misleading_unit(plan: Plan, arm: ArmResult, costs: Costs) -> Iterator[str]:
    tokens = _ratio(costs, "tokens")
    usd = _ratio(costs, "usd")
    if tokens is not None and usd is not None and _disagree(tokens, usd):
        yield (
            f"Tokens and dollars disagree: {times(tokens)} the baseline's tokens, but "
            f"{times(usd)} its dollars."
        )
    models = {plan.agent_of(name).model for name in plan.arms}
    if deciding_unit(plan, arm, costs) == "tokens" and usd is None and len(models) > 1:
        yield "Cost is in tokens, but the arms have different models, whose prices may differ."


def _disagree(tokens: Decimal, usd: Decimal) -> bool:
    """Return whether only one shows a saving, over a tenth apart, or one is half as large again."""
    low, high = sorted((tokens, usd))
    tolerance = Decimal("1.1") if low < 1 <= high else Decimal("1.5")
    return high > low * tolerance


def _missing_scores(plan: Plan, arm: ArmResult) -> Iterator[str]:
    if arm.mixed_pairs:
        pairs = counted(arm.mixed_pairs, "pair")
        yield f"Different models served the two sides of {pairs}, counted as missing."
    people = [name for name in arm.absent_reviewers if name != JUDGE]
    if people:
        yield f"Planned verdicts are absent, and count as missing: {', '.join(people)}."
    if JUDGE in arm.absent_reviewers:
        yield "Some outputs have no score from the judge, and count as missing."
    if arm.missing and not RULES[plan.rule].screen:
        yield (
            f"A score is missing in {arm.missing} of {counted(arm.pairs, 'pair')}. The interval "
            "allows for any result there; the effect is over the others."
        )


def _other_readings(arm: ArmResult) -> Iterator[str]:
    if arm.open_tags:
        yield f"A benefit is not ruled out on the tags: {', '.join(arm.open_tags)}."
    if arm.without_interrupted:
        yield f"With interrupted trials counted as missing: {arm.without_interrupted}."
    if arm.without_corrections:
        yield f"Without the corrections to verdicts: {arm.without_corrections}."
