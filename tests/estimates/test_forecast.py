"""The rounds that a next step forecasts and allows, against runs of the rule itself."""

import random
from decimal import Decimal
from fractions import Fraction
from statistics import median

from governor.analysis.pairs import Pair
from governor.analysis.rules.sequential_1 import Tallies, Terms
from governor.decision.forecast import rounds_to_decide
from governor.decision.rows import Row, Rows
from governor.estimates.further import need_for
from governor.model.cases import Arm, Case
from governor.model.plan import Plan, Rule
from governor.model.results import ArmResult, Tally
from governor.state.schedule import Slot

ROUNDS = 4
COST = Fraction(100)
PLAN = Plan(
    "simulated",
    arms={"baseline": Arm(), "skill": Arm()},
    cases=tuple(Case(id=f"c{number}", prompt="?") for number in range(5)),
    repeats=ROUNDS,
    decision=Rule(rule="sequential/1", score="mean", stop_early=True),
)


def simulate(draw, rates):
    """Returns what is proposed after ROUNDS, and the further rounds that it then takes."""
    tallies, rows, need = Tallies(Terms.of(PLAN.decision)), {}, None
    for number in range(1, 100):
        for case in PLAN.cases:
            scores = [Fraction(sum(draw.random() < rate for _ in range(4)), 4) for rate in rates]
            tallies.add(Pair(*scores), [Pair(COST, COST)])
            for arm, score in zip(PLAN.arms, scores, strict=True):
                rows[Slot(case.id, arm, number)] = Row("finished", score, tokens=COST)
        decision, reason = tallies.decide()
        if decision != "unresolved":
            break
        if number == ROUNDS:
            unused = Tally(Decimal(0), 0)
            result = ArmResult(decision, reason, tallies.pairs, ROUNDS, 0, unused, unused)
            forecast = rounds_to_decide(Rows(PLAN, dict(rows), None), "skill", result)
            need = need_for(PLAN, forecast, ROUNDS)
    return need, number - ROUNDS


def test_the_forecast_is_central_and_the_rounds_allowed_decide_most_runs():
    draw = random.Random(1)
    runs = [simulate(draw, rates) for rates in [(0.5, 0.5), (0.4, 0.6), (0.9, 0.9)] * 40]
    forecasts = [(need, took) for need, took in runs if need and need.likely]
    assert len(forecasts) > 70
    assert 0.6 < median(took / need.likely for need, took in forecasts) < 1.5
    assert sum(took <= need.allowed for need, took in forecasts) > 0.8 * len(forecasts)


def test_a_run_without_a_forecast_is_given_up_only_at_the_usual_size():
    never = float("inf")
    assert need_for(PLAN, never, rounds_read=3) == (None, 7)
    assert need_for(PLAN, never, rounds_read=10) is None
