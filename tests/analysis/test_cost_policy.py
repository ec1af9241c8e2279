"""The earned cap of `interval/2`, the advice about caps, and the forecast of further rounds."""

import math
import random
from decimal import Decimal

import pytest

from governor.analysis.cost_cap import cap_played_a_part, close_call
from governor.decision.forecast import rounds_to_decide
from governor.decision.rows import decided_rows


def decided(lab, pair, *, rule="interval/2", rounds=6, cases=5, table="", output="exp"):
    """Imports and decides rows. `pair(case, repeat)` gives each arm's "score,tokens,usd"."""
    lines = ["case,arm,repeat,tags,score,tokens,usd"]
    for repeat in range(1, rounds + 1):
        for case in range(cases):
            for arm, cells in zip(("baseline", "skill"), pair(case, repeat), strict=True):
                if cells is not None:
                    lines.append(f"c{case},{arm},{repeat},{'odd' if case % 2 else 'even'},{cells}")
    lab.write("rows.csv", "\n".join(lines))
    lab.write("terms.toml", f'[decision]\nrule = "{rule}"\n{table}')
    lab.exp = lab.folder / output
    lab.governor("import", "rows.csv", "--plan", "terms.toml", "--output", output)
    lab.governor("decide", "-e", output)
    run = lab.state()
    return run, run.decision.result.arms["skill"]


def always(baseline, skill):
    return lambda case, repeat: (baseline, skill)


def test_a_skill_that_goes_from_nothing_to_everything_earns_twice_the_tokens(lab):
    run, arm = decided(lab, always("0,100,", "1,200,"))
    assert (arm.decision, arm.cap, arm.cost_unit) == ("keep", 11, "tokens")
    assert "interval/2" in run.record.features
    assert close_call(run.plan, arm) is None
    lab.governor("verify", "exp")


def test_interval_1_keeps_its_fixed_cap(lab):
    run, arm = decided(lab, always("0,100,", "1,200,"), rule="interval/1")
    assert (arm.decision, arm.cap, arm.cost_unit) == ("narrow", None, None)
    assert run.plan.decision.max_cost_ratio == Decimal("1.25")
    assert "interval/2" not in run.record.features


@pytest.mark.parametrize(
    ("tokens", "table", "decision", "cap"),
    [
        (300, "", "keep", 3),
        (301, "", "narrow", 3),
        (250, "worth = 5", "narrow", 2),
        (101, "worth = 0", "narrow", 1),
        (250, "max_cost_ratio = 2", "narrow", 2),
        (300, "generalize = true", "keep", 3),
    ],
)
def test_the_cap_is_the_plans_or_what_the_gain_earns(lab, tokens, table, decision, cap):
    _, arm = decided(lab, always("0.8,100,", f"1,{tokens},"), cases=20, table=table)
    assert (arm.decision, arm.cap) == (decision, cap)


def test_dollars_decide_where_they_are_known(lab):
    _, arm = decided(lab, always("0.8,100,1", "1,900,2"))
    assert (arm.decision, arm.cost_unit, arm.cost_ratio) == ("keep", "usd", 2)


def test_a_missing_score_earns_nothing(lab):
    def pair(case, repeat):
        return "0.5,100,", (",100," if (case, repeat) == (0, 1) else "1,100,")

    _, arm = decided(lab, pair, rounds=4)
    assert (arm.effect, arm.cap) == (Decimal("0.5"), Decimal("5.5"))


def test_a_case_with_more_rounds_earns_no_more(lab):
    def pair(case, repeat):
        if case and repeat > 2:
            return None, None
        return "0,100,", ("0.5,100," if case else "1,100,")

    _, arm = decided(lab, pair, rounds=10)
    assert (arm.effect, arm.cap) == (Decimal("0.6"), 7)


def test_a_tag_is_costed_in_the_unit_that_decides(lab):
    def pair(case, repeat):
        return "0.1,100,1", ("1,900,2" if case % 2 else "0.1,900,1")

    _, arm = decided(lab, pair, table='narrow_to = ["odd"]')
    assert (arm.reason, arm.scope, arm.scope_cost_ratio) == ("helps-on-tag", "odd", 2)


def test_an_amendment_leaves_an_unset_cap_unset(lab):
    decided(lab, always("0.8,100,1", "1,900,2"))
    lab.step("decide", "--cost", "tokens")
    lab.step("decide", "--max-cost-ratio", "1.5")
    in_tokens, capped = (record.result.arms["skill"] for record in lab.state().posthocs)
    assert (in_tokens.decision, in_tokens.cap, in_tokens.cost_unit) == ("narrow", 3, "tokens")
    assert (capped.decision, capped.cap, capped.cost_unit) == ("narrow", Decimal("1.5"), "usd")
    lab.governor("verify", "exp")


def test_an_early_look_has_the_cap_of_its_own_rounds(lab):
    lab.plan(cases=5, repeats=10, tables='[decision]\nrule = "interval/2"')
    lab.audit()
    arm = lab.state().decision.result.arms["skill"]
    assert (arm.decision, arm.rounds, arm.cap) == ("keep", 2, 11)


def test_an_extension_leaves_the_cap_unset(lab):
    lab.plan(cases=1, repeats=2, tables='[decision]\nrule = "interval/2"\nworth = 4')
    lab.audit()
    lab.step("extend", "--rounds", "10", "--allow-live")
    run = lab.state()
    assert run.earlier[0].decision.result.rule == "interval/2"
    assert (run.decision.result.rule, run.plan.decision.max_cost_ratio) == ("sequential/1", None)
    assert run.decision.result.arms["skill"].cap == 5
    lab.governor("verify", "exp")


@pytest.mark.parametrize(
    ("rule", "tokens", "otherwise"),
    [
        ("sequential/1", 306, "keep"),
        ("sequential/1", 294, "narrow"),
        ("sequential/1", 250, "narrow"),
        ("sequential/1", 120, None),
        ("sequential/1", 600, None),
        ("interval/2", 306, "keep"),
        ("interval/2", 200, None),
        ("interval/1", 127, "keep"),
        ("interval/1", 120, "narrow"),
        ("interval/1", 100, None),
        ("interval/1", 306, None),
    ],
)
def test_a_cost_near_the_cap_is_a_close_call(lab, rule, tokens, otherwise):
    run, arm = decided(lab, always("0.8,100,", f"1,{tokens},"), rule=rule)
    found = close_call(run.plan, arm)
    assert cap_played_a_part(run.plan, arm)
    assert (found.otherwise if found else None) == otherwise


def test_a_cost_whose_interval_holds_the_cap_is_a_close_call(lab):
    def pair(case, repeat):
        return "0,100,", ("1,2000," if (case, repeat) == (0, 1) else "1,100,")

    run, arm = decided(lab, pair, table="max_cost_ratio = 2")
    assert arm.cost_ratio < Decimal("1.7")
    assert close_call(run.plan, arm).cap_range is None


@pytest.mark.parametrize(
    ("skill", "table"),
    [("0.5,101,", 'goal = "not-worse"'), ("0.5,101,", ""), ("1,101,", 'cost = "none"')],
)
def test_a_decision_without_a_cap_to_meet_says_so(lab, skill, table):
    run, arm = decided(lab, always("0.5,100,", skill), rule="sequential/1", rounds=9, table=table)
    assert arm.decision != "unresolved"
    assert not cap_played_a_part(run.plan, arm)
    assert close_call(run.plan, arm) is None


def forecast(lab, pair, **options):
    run, arm = decided(lab, pair, **{"rule": "sequential/1"} | options)
    return rounds_to_decide(decided_rows(run, None), "skill", arm)


@pytest.mark.parametrize("seed", range(8))
def test_the_forecast_is_exact_where_every_round_repeats_the_first(lab, seed):
    draw = random.Random(seed)
    goal = draw.choice(["better", "cheaper", "not-worse"])
    cells = [f"{draw.choice([0.5, 0.5, 0.6, 0.7])},{draw.choice([60, 80, 100])}," for _ in range(4)]
    options = {"cases": 4, "table": f'goal = "{goal}"'}

    def pair(case, repeat):
        return "0.5,100,", cells[case]

    more = forecast(lab, pair, rounds=1, **options)
    _, arm = decided(lab, pair, rule="sequential/1", rounds=more + 3, output="long", **options)
    assert arm.decision != "unresolved"
    assert arm.rounds == 1 + more


@pytest.mark.parametrize(
    ("baseline", "skill", "rounds", "expected"),
    [
        ("0,100,", "1,100,", 3, 0),
        ("0.8,100,", "1,100,", 1, 3),
        ("0.8,,", "1,,", 1, None),
        ("0.8,,", "0.8,,", 1, None),
        ("0,100,", "0,100,", 1, math.inf),
        ("0,100,", "0,100,", 2, None),
    ],
)
def test_the_forecast_promises_nothing_that_the_rule_would_deny(
    lab, baseline, skill, rounds, expected
):
    assert forecast(lab, always(baseline, skill), rounds=rounds) == expected


def test_an_interval_run_is_forecast_by_the_rule_that_would_extend_it(lab):
    assert forecast(lab, always("0.8,100,", "1,100,"), rule="interval/2", rounds=2) == 2
