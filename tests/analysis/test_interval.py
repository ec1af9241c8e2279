import json
import random
from fractions import Fraction

import pytest
from scipy import stats

from governor.analysis.exact import decimal
from governor.analysis.pairs import Pair
from governor.analysis.rules.interval_1 import ArmComparison, looks
from governor.analysis.student import root_up, t_quantile
from tests.support.lab import ROOT

VECTORS = json.loads((ROOT / "tests/data/decision-vectors.json").read_text(), parse_float=Fraction)


def grid(baseline, treatment):
    def exact(value):
        return None if value is None else Fraction(value)

    return {
        case: [Pair(exact(b), exact(t)) for b, t in zip(values, treatment[case], strict=True)]
        for case, values in baseline.items()
    }


def compare(baseline, treatment, costs=None, **options):
    rounds = len(next(iter(baseline.values())))
    same = {case: [100] * rounds for case in baseline}
    settings = {"planned_rounds": rounds, "margin": Fraction(1, 10), "cap": Fraction(5, 4)}
    return ArmComparison(grid(baseline, treatment), costs or grid(same, same), **settings | options)


def six_places(values):
    return [round(value, 6) for value in values]


@pytest.mark.parametrize("vector", VECTORS["vectors"], ids=lambda vector: vector["name"])
def test_matches_the_reference_vector(vector):
    unknown = {case: [None] * len(scores) for case, scores in vector["baseline"].items()}
    comparison = compare(
        vector["baseline"],
        vector["treatment"],
        grid(vector["baseline_cost"] or unknown, vector["treatment_cost"] or unknown),
        planned_rounds=vector["planned_rounds"],
        margin=VECTORS["margin"],
        cap=VECTORS["max_cost_ratio"],
        tags=vector["narrow_to"],
        narrow_to=list(vector["narrow_to"]),
        hypothesis=vector["hypothesis"],
        activations=vector["activations"],
    )
    cost = comparison.cost
    actual = {
        "decision": comparison.decide()[0],
        "effect": str(comparison.effect),
        "interval_unclipped": six_places(comparison.interval),
        "new_cases_unclipped": six_places(comparison.new_cases),
        "cost_ratio_low_high": cost
        and six_places([cost.value, cost.value / cost.spread, cost.value * cost.spread]),
    }
    assert {key: actual[key] for key in vector["expected"]} == vector["expected"]


@pytest.mark.parametrize("tail", [Fraction(4, 100), Fraction(1, 100), Fraction(1, 700)])
def test_the_t_quantile_is_scipys_rounded_up(tail):
    for degrees in [*range(1, 200), 999, 9000, 49_999]:
        exact = stats.t.isf(float(tail), degrees)
        assert 0 <= float(t_quantile(tail, degrees)) - exact < 0.001


def test_roots_round_up_by_less_than_a_billionth():
    rng = random.Random(1)
    for value in [
        Fraction(0),
        Fraction(4),
        *(Fraction(rng.randrange(10**9), 977) for _ in range(300)),
    ]:
        root = root_up(value)
        assert root**2 >= value and (not root or (root - Fraction(1, 10**9)) ** 2 < value)


def test_decimals_are_plain():
    values = [Fraction(0), Fraction(100), Fraction(-1, 3), Fraction(-1, 10**12)]
    assert [str(decimal(value)) for value in values] == ["0", "100", "-0.333333333", "0"]


def test_looks_fall_on_fifths_and_never_on_the_first_round():
    assert [looks(2), looks(5), looks(10), looks(12)] == [
        [2],
        [2, 3, 4, 5],
        [2, 4, 6, 8, 10],
        [3, 5, 8, 10, 12],
    ]


@pytest.mark.parametrize(("unknown", "ratio"), [(1, Fraction(1200, 1000)), (2, None)])
def test_up_to_a_tenth_of_costs_are_filled_against_the_skill(unknown, ratio):
    costs = grid({"a": [100] * 10}, {"a": [None] * unknown + [200] + [100] * (9 - unknown)})
    comparison = compare({"a": [0] * 10}, {"a": [1] * 10}, costs)
    assert (comparison.cost and comparison.cost.value) == ratio
    assert comparison.decide()[0] == ("keep" if ratio else "unresolved")


def test_a_mean_cost_of_zero_is_unknown():
    comparison = compare({"a": [0] * 9}, {"a": [1] * 9}, grid({"a": [5] * 9}, {"a": [0] * 9}))
    assert comparison.decide() == ("unresolved", "cost-unknown")


def test_the_rounds_said_to_be_needed_do_resolve_the_same_effect():
    def study(rounds):
        wins = [1, 0, 0, 0] * rounds
        return compare(
            {"a": [0] * rounds, "b": [1] * rounds}, {"a": wins[:rounds], "b": [1] * rounds}
        )

    assert study(4).decide() == ("unresolved", "too-uncertain")
    needed = study(4).rounds_needed()
    assert 4 < needed < 60 and study(needed + -needed % 4).decide()[0] == "keep"


@pytest.mark.slow
def test_identical_arms_are_seldom_kept_even_with_early_looks():
    rng, kept = random.Random(7), 0
    for _ in range(500):
        arms = [
            {case: [int(rng.random() < 0.2 + case / 10) for _ in range(10)] for case in range(5)}
            for _ in range(2)
        ]
        for done in looks(10):
            so_far = [{case: scores[:done] for case, scores in arm.items()} for arm in arms]
            if (decision := compare(*so_far, planned_rounds=10).decide()[0]) != "unresolved":
                break
        kept += decision == "keep"
    assert 0 < kept / 500 < 0.065
