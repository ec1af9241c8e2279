"""What counts as a change to a stored run, and what does not."""

from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

import governor
from governor.plans import defaults, from_skill
from governor.plans.flags import PlanSource, parse_flags
from governor.plans.load import load
from governor.runner.changes import changes_since
from governor.runner.freezing import freeze_inputs
from governor.seal.scratch_store import scratch_batch
from governor.verifier.experiment import read
from tests.support.lab import SKILL
from tests.support.suites import ASKS, write

CHAT = {"agent": "chat", "model": "m", "base_url": "http://127.0.0.1:9/v1"}
CHAT_WORDS = ("--agent", "chat", "--model", "m", "--base-url", CHAT["base_url"])
PRICED = CHAT | {"price": ["input=1", "output=1"]}


def source(path, flags):
    return PlanSource(path, parse_flags(flags))


def changed(path, **flags):
    """The keys that differ between the run in "exp" and this command."""
    experiment = read("exp")
    with scratch_batch() as batch:
        inputs = freeze_inputs(batch, load(source(path, flags)), Path("exp"))
        changes = changes_since(experiment.run(), experiment, batch, inputs)
    return [change.partition(":")[0] for change in changes]


@pytest.fixture
def skill(lab):
    cases = [ASKS | {"files": ["evals/a.txt", "references/r.md"]}, ASKS]
    files = {
        "SKILL.md": SKILL,
        "evals/evals.json": cases,
        "evals/a.txt": "a",
        "references/r.md": "r",
    }
    write(lab, {f"house-rules/{name}": content for name, content in files.items()})
    return "house-rules"


def test_limits_are_never_a_change(lab, skill):
    governor.prepare(source(skill, PRICED | {"max_usd": 5}), "exp")
    for limits in ({}, {"max_usd": 9}, {"max_calls": 9}, {"repeats": 99}):
        assert changed(skill, **PRICED, **limits) == []


def test_the_rounds_of_a_fixed_design_are_no_limit(lab):
    lab.plan(tables="[budget]\nmax_tokens = 9000\nmax_seconds = 60")
    lab.prepare()
    lab.plan()
    assert changed("plan.toml") == []
    assert changed("plan.toml", repeats=3) == ["repeats"]


@pytest.mark.parametrize(
    ("flags", "key"),
    [
        ({"margin": "0.2"}, "decision.margin"),
        ({"rule": "interval/1"}, "decision.rule"),
        ({"cost": "tokens"}, "decision.cost"),
        ({"max_cost_ratio": "1.25"}, "decision.max_cost_ratio"),
        ({"goal": "cheaper"}, "decision.goal"),
        ({"reasoning": "high"}, "agent.reasoning"),
        ({"price": ["input=1", "output=1"]}, "agent.prices"),
        ({"force_load": True}, "arms.skill.force_load"),
    ],
)
def test_a_flag_that_is_added_or_dropped_is_a_change(lab, skill, flags, key):
    governor.prepare(source(skill, CHAT), "exp")
    assert key in changed(skill, **CHAT, **flags)
    governor.prepare(source(skill, CHAT | flags), "exp", run_id="second", reason="a flag")
    Path("exp/private/second.json").unlink()  # as in an export
    assert changed(skill, **CHAT, **flags) == []
    assert key in changed(skill, **CHAT)


def test_a_number_in_another_spelling_is_no_change(lab, skill):
    governor.prepare(source(skill, CHAT), "exp")
    assert changed(skill, **CHAT, margin="0.1") == []


def test_a_later_default_is_no_change(lab, skill, monkeypatch):
    governor.prepare(source(skill, CHAT | {"rule": "interval/2"}), "exp")
    completed = defaults.completed

    def with_later_defaults(plan):
        budget = replace(plan.budget, call_seconds=Decimal(7))
        return completed(replace(plan, budget=budget, agent=replace(plan.agent, max_tokens=9)))

    monkeypatch.setattr(defaults, "completed", with_later_defaults)
    monkeypatch.setattr(from_skill, "_FIXED_ROUNDS", 4)
    assert changed(skill, **CHAT, rule="interval/2") == []
    assert lab.step("status", "--json").json["stale"] is False
    assert changed(skill, **CHAT, rule="interval/2", repeats=4) == ["repeats"]


def test_the_plan_that_init_writes_is_no_change_until_it_is_edited(lab, skill):
    governor.prepare(source(skill, CHAT), "exp")
    lab.governor("init", skill, *CHAT_WORDS)
    assert changed(skill) == changed("plan.toml") == []
    assert lab.step("status", "--plan", "plan.toml", "--json").json["stale"] is False
    lab.write("house-rules/evals/a.txt", "another")
    assert "cases.1.files.a.txt" in changed("plan.toml")


def test_status_lays_no_flags_over_a_plan_that_they_were_not_given_with(lab, skill):
    governor.prepare(source(skill, CHAT), "exp")
    lab.governor("init", skill, *CHAT_WORDS, "--model", "newer", "-o", "newer.toml")
    changes = lab.step("status", "--plan", "newer.toml", "--json").json["changes"]
    assert changes == ['agent.model: "m" → "newer"']
