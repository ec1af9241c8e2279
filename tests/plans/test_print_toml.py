"""What `init` prints reads back as the very plan that `audit` would run."""

import json
import random
from pathlib import Path

import pytest

from governor.pipeline.init import write_plan
from governor.plans.flags import PlanSource, parse_flags
from governor.plans.load import load
from governor.plans.plan_toml import read_written_plan
from governor.plans.print_toml import as_toml
from tests.support.lab import ROOT, SKILL
from tests.support.plans import read_plan

PIECES = [*"ab \"'\\\n\r\t#=[]{}.,é😀\x00\x08\x1b\x7f\u2028\ufeff", '"""', "'''", "\r\n", "\\u0041"]
FLAGS = {
    "reasoning": ["high"],
    "judge_model": ['j"udge'],
    "repeats": [2, 7],
    "against": ["HEAD"],
    "max_usd": ["5", "0.50", "1E+2", "1e-7"],
    "max_calls": [40],
    "rule": ["sequential/1", "interval/2", "interval/1"],
    "goal": ["better", "cheaper", "not-worse"],
    "margin": ["0.1", "1", "0.333333333333333333333333"],
    "cost": ["usd", "tokens", "seconds"],
    "max_cost_ratio": ["1.25", "3"],
    "force_load": [True],
    "price": [["input=0", "output=0.10", "cache_read=1", "cache_write=2"]],
}
AGENTS = [
    {"agent": "chat", "model": "m", "base_url": "http://127.0.0.1:9/v1"},
    {"agent": "claude", "model": "c"},
    {"agent": "opencode", "model": "a/b", "api_key_env": "MY_KEY"},
]


def text(chance):
    return "x" + "".join(chance.choices(PIECES, k=chance.randint(0, 8))) + "x"


def case(chance):
    assertions = [
        {"type": "contains", "value": text(chance), "weight": chance.choice([1, 2, 0.5])},
        {"type": "not_contains", "value": text(chance)},
        text(chance),
    ]
    return {
        "id": text(chance),
        "prompt": text(chance),
        "expected_output": text(chance),
        "assertions": chance.sample(assertions, chance.randint(1, 3)),
        "files": chance.sample(["evals/a b.txt", "references/é.md"], chance.randint(0, 2)),
    }


def test_a_written_plan_is_the_plan_of_the_same_audit(lab):
    for name in ("SKILL.md", "evals/a b.txt", "references/é.md"):
        lab.write(f"skill/{name}", SKILL)
    lab.commit("skill")
    for seed in range(60):
        chance = random.Random(seed)
        cases = [case(chance) for _ in range(chance.randint(2, 4))]
        lab.write("skill/evals/evals.json", json.dumps(cases))
        given = {name: chance.choice(FLAGS[name]) for name in chance.sample(list(FLAGS), 4)}
        if given.get("rule", "sequential/1") != "sequential/1":
            given.pop("goal", None)
        flags = parse_flags(chance.choice(AGENTS) | given)
        audited = load(PlanSource("skill", flags)).plan
        file = write_plan("skill", "skill/plan.toml", flags).path
        assert read_plan(file) == audited, seed
        assert load(PlanSource("skill", flags)).plan == audited, seed
        file.unlink()


PLANS = [*sorted(ROOT.glob("examples/*/plan.toml")), ROOT / "self-audit/plan.toml"]


@pytest.mark.parametrize("file", [p for p in PLANS if "[[cases]]" in p.read_text()])
def test_a_hand_written_plan_survives_printing(lab, file):
    Path("copy.toml").write_text(as_toml(read_written_plan(file)))
    assert read_plan(Path("copy.toml")) == read_plan(file)


def test_every_kind_of_table_survives_printing(lab):
    tables = """
        [review]
        [decision]
        stop_early = false
        [approval]
        expires = 2099-01-01
        [measures."my time"]
        source = "telemetry"
        key = "seconds"
        [[hypotheses]]
        id = "h"
        kind = "superiority"
        arm = "skill"
    """
    file = lab.plan(top='workspace = { path = "app", exclude = ["x/"] }', tables=tables)
    lab.governor("init", file, "-o", "copy.toml")
    assert read_plan(Path("copy.toml")) == read_plan(file)
    assert "--output" in lab.refused("init", file, "-o", "elsewhere/plan.toml")
