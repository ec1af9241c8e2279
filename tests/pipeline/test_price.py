"""What an audit says that it will cost, and how it counts what it did cost."""

import json
import shlex
import sys
from decimal import Decimal

import pytest

import governor
from governor.plans import price_list
from tests.support.chat_server import chat_server, completion
from tests.support.lab import SKILL, snapshot
from tests.support.simulator import Simulator, kinds

LISTED = "gpt-4o-mini"


def skill(lab, cases=5, body="", file="skill/evals/evals.json"):
    lab.write("skill/SKILL.md", SKILL + body)
    checks = [{"type": "contains", "value": word} for word in ("7431", "port")]
    evals = [{"id": n, "prompt": f"Question {n}?", "assertions": checks} for n in range(cases)]
    lab.write(file, json.dumps({"evals": evals}))


def echo(body):
    """Passes one assertion of two without the skill, and both with it."""
    return completion("port 7431" if "7431" in json.dumps(body) else "some port")


@pytest.fixture
def server():
    with chat_server(echo) as running:
        yield running


def words(server, *more, model=LISTED):
    return "skill", "--agent", "chat", "--model", model, "--base-url", server.url, *more


def audit(lab, server, *more, model=LISTED, **options):
    return lab.governor("audit", *words(server, *more, model=model), "-o", "exp", **options)


def test_list_prices_keep_a_budget(lab, server):
    skill(lab)
    done = audit(lab, server, "--max-usd", "5", "--allow-live", "--json")
    arm = done.json["arms"]["skill"]
    assert (done.json["rule"], arm["decision"], arm["rounds"]) == ("sequential/1", "keep", 2)
    assert (arm["effect"], arm["cap"], arm["cost_unit"]) == (0.5, 6, "usd")
    assert len(server.requests) == 20
    calls = [attempt.call for attempt in lab.state().attempts]
    assert {call.usd for call in calls} == {(90 * Decimal("0.15") + 10 * Decimal("0.6")) / 10**6}
    assert done.err.index("Likely cost: about $") < done.err.index("After the first round")
    page = (lab.exp / "runs/main/preregistration.md").read_text()
    assert "genai-prices 0." in page and "Likely cost" in page and "e-value reaches 20" in page
    assert "96%" not in page + (lab.exp / "runs/main/decision/report.html").read_text()


def test_a_dry_run_writes_nothing_and_learns_from_the_ledger(lab, server):
    skill(lab)
    before = snapshot(lab.folder.parent)
    guess = audit(lab, server, "--max-usd", "5", "--dry-run", "--json").json["estimate"]
    assert snapshot(lab.folder.parent) == before and not lab.exp.exists() and not server.requests
    assert (guess["basis"], guess["calls"]) == ("size", [10, 100])
    audit(lab, server, "--max-usd", "5", "--allow-live")
    spent, before = lab.state().spending, snapshot(lab.folder.parent)
    assert guess["usd"][0] <= spent.usd.known <= guess["usd"][1]
    assert guess["tokens"][0] <= spent.tokens.known <= guess["tokens"][1]

    known = audit(lab, server, "--max-calls", "30", "--dry-run", "--json").json["estimate"]
    assert snapshot(lab.folder.parent) == before
    assert (known["basis"], known["calls"], known["tokens"]) == ("history", [10, 30], [800, 3800])
    skill(lab, body="word " * 8000)
    grown = audit(lab, server, "--max-calls", "30", "--dry-run", "--json").json["estimate"]
    assert grown["tokens"][1] > 15 * 10_000


def test_a_limit_below_the_planned_calls_is_said_first(lab, server):
    skill(lab)
    shown = audit(lab, server, "--max-calls", "30", status=None).err
    assert "At most: 30 calls" in shown and "limit buys 3" in shown


def test_an_unchanged_audit_spends_nothing(lab, server):
    skill(lab)
    flags = "--max-calls", "40", "--json"
    first = audit(lab, server, *flags, "--allow-live", "--if-changed").json
    assert "--again" in audit(lab, server, *flags, status=None).err
    before = snapshot(lab.exp)
    again = audit(lab, server, *flags, "--allow-live", "--if-changed").json
    assert again["arms"] == first["arms"] and snapshot(lab.exp) == before
    assert len(server.requests) == 20
    skill(lab, body="Be brief.\n")
    audit(lab, server, *flags, "--allow-live", "--if-changed")
    assert len(server.requests) == 40


def test_an_unknown_model_asks_for_prices_only_when_dollars_are_needed(lab, server):
    skill(lab)
    for need in (("--max-usd", "1"), ("--max-calls", "40", "--cost", "usd")):
        refusal = lab.refused("audit", *words(server, *need, model="mine"), "--allow-live")
        assert "--price input=USD --price output=USD" in refusal and not server.requests
    done = audit(lab, server, "--max-calls", "40", "--allow-live", "--json", model="mine")
    assert done.json["arms"]["skill"]["cost_unit"] == "tokens"
    prices = "--price", "input=1", "--price", "output=10"
    audit(lab, server, "--max-usd", "1", *prices, "--allow-live", model="mine")
    assert lab.state().attempts[0].call.usd == Decimal("0.00019")


@pytest.mark.parametrize(
    ("prices", "usd"), [((), "0.01"), (("--price", "input=1", "--price", "output=1"), "0.0001")]
)
def test_the_providers_figure_beats_the_list_but_not_written_prices(lab, prices, usd):
    skill(lab, cases=1)
    with chat_server(lambda _: completion("port", cost=0.01)) as server:
        audit(lab, server, "--max-usd", "5", "--repeats", "1", *prices, "--allow-live")
    assert lab.state().attempts[0].call.usd == Decimal(usd)


def test_verify_recomputes_dollars_from_the_frozen_list(lab, server, monkeypatch):
    skill(lab, cases=1)
    audit(lab, server, "--max-usd", "5", "--repeats", "1", "--allow-live")
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    ledger = Simulator(lab.exp)
    ledger.write(lab.folder / "honest")
    ledger.first("trial")["call"]["usd"] = "0.000001"
    ledger.write(lab.folder / "forged")
    assert not kinds(lab.folder / "honest")
    assert "contradiction" in kinds(lab.folder / "forged")


def test_a_known_provider_is_never_given_anothers_prices():
    assert price_list.look_up(LISTED, "https://gateway.example/v1").entry == f"openai/{LISTED}"
    assert price_list.look_up(LISTED, "https://api.anthropic.com/v1") is None
    tiered = price_list.look_up("claude-sonnet-4-5", None).prices
    assert tiered == governor.Prices(*map(Decimal, ("3", "15", "0.3", "3.75")))


@pytest.mark.parametrize(
    ("model", "host", "entry"),
    [
        ("claude-sonnet-5-6", "api.anthropic.com", "anthropic/claude-sonnet-5-6"),
        ("anthropic/claude-sonnet-4-5", "gateway.example", "anthropic/claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4-5", "localhost:4000", "anthropic/claude-sonnet-4-5"),
        ("deepseek/deepseek-r1", "gateway.example", "deepseek/deepseek-r1"),
        ("deepseek-r1:8b", "localhost:11434", None),
        ("deepseek-r1", "127.0.0.1:8000", None),
        ("deepseek/deepseek-r1", "[::1]:1234", None),
        ("openai/gpt-oss-20b", "192.168.1.9:1234", None),
        ("deepseek-chat", "host.docker.internal", None),
        ("deepseek-chat", "ollama:11434", None),
    ],
)
def test_a_gateways_model_has_a_list_price_and_a_local_one_has_none(model, host, entry):
    listed = price_list.look_up(model, f"https://{host}/v1")
    assert (listed and listed.entry) == entry


def test_every_flag_is_reproduced_and_a_new_table_changes_nothing(lab, server, monkeypatch):
    skill(lab, file="skill/checks/mine.json")
    flags = shlex.split("--max-usd 5 --max-calls 90 --goal not-worse --margin 0.2 --cost tokens")
    flags += shlex.split("--max-cost-ratio 9 --force-load --evals skill/checks/mine.json")
    audit(lab, server, *flags, status=None)
    monkeypatch.setattr(price_list, "look_up", lambda *_: None)
    done = audit(lab, server, *flags, "--allow-live", "--json").json
    assert (done["run_id"], done["arms"]["skill"]["reason"]) == ("main", "not-worse")
    assert lab.state().frozen.skills("skill")[0].files == 1
    assert lab.step("status", "--plan", "skill", "--json").json["stale"] is False
    skill(lab, cases=4, file="skill/checks/mine.json")
    assert lab.step("status", "--plan", "skill", "--json").json["stale"] is True


def test_a_skill_too_large_for_a_fixed_cap_is_named_before_spending(lab, server):
    skill(lab, body="word " * 8000)
    assert "size of its skill alone" in audit(lab, server, "--rule=interval/1", "--dry-run").err
    assert "size of its skill" not in audit(lab, server, "--dry-run").err


def test_the_library_takes_the_flags_as_keywords(lab, server):
    skill(lab)
    given = {"agent": "chat", "model": LISTED, "base_url": server.url, "max_usd": 5, "margin": 0.1}
    assert governor.audit("skill", "exp", dry_run=True, **given).estimate.calls == (10, 100)
    done = governor.audit("skill", "exp", allow_live=True, **given)
    assert done.decided.run.plan.decision.margin == Decimal("0.1")
    assert governor.audit("skill", "exp", if_changed=True, **given).unchanged


def imported(lab, baseline, treatment, *flags):
    """Four cases in 13 rounds. Each side is its score, tokens and dollars."""
    sides = {"baseline": baseline, "skill": treatment}
    rows = [
        f"c{c},{arm},{r},{own}"
        for c in range(4)
        for r in range(1, 14)
        for arm, own in sides.items()
    ]
    lab.write("rows.csv", "\n".join(["case,arm,repeat,score,tokens,usd", *rows]))
    lab.governor("import", "rows.csv", "-o", "exp", *flags)
    return lab.step("decide", "--json").json["arms"]["skill"]


@pytest.mark.parametrize(("rule", "decision"), [("interval/1", "narrow"), ("sequential/1", "keep")])
def test_37_points_earn_2_9_times_the_tokens(lab, rule, decision):
    arm = imported(lab, "0.5,1000,", "0.87,2900,", "--rule", rule)
    assert arm["decision"] == decision
    assert ("within the 4.70× that its gain earns" in arm["explanation"]) == (decision == "keep")


def test_a_brevity_skill_that_nearly_halves_the_bill_is_kept(lab):
    lab.write("terms.toml", '[decision]\nrule = "sequential/1"\ngoal = "cheaper"')
    arm = imported(lab, "0.9,1000,0.0100", "0.9,1100,0.0055", "--plan", "terms.toml")
    assert (arm["decision"], arm["reason"]) == ("keep", "as-good-and-cheaper")
    assert (arm["cost_unit"], arm["cost_ratio"], arm["rounds"]) == ("usd", 0.55, 9)
    assert any(line.startswith("Tokens and dollars disagree") for line in arm["cautions"])


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ('rule = "sequential/1"\ngeneralize = true', "generalize"),
        ('rule = "sequential/1"\ngoal = "cheaper"\ncost = "none"', "needs a cost"),
        ('rule = "sequential/1"\nalpha = 1', "alpha"),
        ('rule = "sequential/2"', "no rule"),
        ('rule = "screen/1"', "more than one pair"),
        ('goal = "cheaper"', 'needs rule = "sequential/1"'),
    ],
)
def test_a_rule_refuses_what_it_cannot_do(lab, keys, named):
    lab.plan(tables=f"[decision]\n{keys}")
    assert named in lab.refused("prepare", "plan.toml", "-o", "exp")


@pytest.mark.parametrize(
    "flag", ["--max-usd=nan", "--max-usd=0", "--margin=10", "--max-cost-ratio=.5"]
)
def test_a_number_out_of_range_is_refused_by_its_name(lab, server, flag):
    skill(lab)
    name = flag[2:].partition("=")[0].replace("-", "_")
    assert lab.refused("audit", *words(server, flag)).startswith(f"error: {name} must be")


def test_a_fixed_number_of_rounds_is_looked_at_once(lab):
    lab.write("terms.toml", '[decision]\nrule = "sequential/1"\nstop_early = false')
    assert imported(lab, "0,1,", "1,1,", "--plan", "terms.toml")["rounds"] == 13
