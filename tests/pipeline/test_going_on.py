"""A limit holds when calls are lost, and each printed way on works as printed."""

import json
import shlex
from decimal import Decimal
from itertools import count

import pytest

from governor.estimates.amounts import after_a_kill
from governor.model.calls import Call
from governor.model.plan import Budget
from governor.state.spending import Spending
from governor.trial.local_executor import LocalExecutor
from tests.pipeline.test_skill_set import audit, decisions, echo, server, skill, words  # noqa: F401
from tests.support.chat_server import chat_server

PRICES = ("--price", "input=500", "--price", "output=500")  # A call costs $0.05.


def one(lab, running, *more, status=0):
    chat = words(running)[2:-2]
    return lab.governor(
        "audit", "skills/a", *chat, "-o", "exp", "--allow-live", *more, status=status
    )


def printed(result):
    [line] = [line for line in result.out.splitlines() if line.startswith("  governor extend")]
    return shlex.split(line)[1:]


def flags(command):
    return [word for word in command if word.startswith(("--max", "--rounds"))]


def lose(monkeypatch, numbers):
    """Has these calls reach the server, and be cut off before they answer."""
    counter = count(1)
    call = LocalExecutor.call

    def cut_off(*given):
        made = call(*given)
        return Call("interrupted", "stopped") if next(counter) in numbers else made

    monkeypatch.setattr(LocalExecutor, "call", cut_off)


def test_a_lost_call_is_charged_as_the_dearest_and_a_fault_the_reserve():
    spending = Spending(Budget(max_usd=Decimal(1), reserve_usd=Decimal("0.01")))
    spending.launch()
    spending.settle(Call("interrupted"))
    spending.launch()
    assert spending.obstacle()  # No call has answered, so they run one at a time.
    spending.settle(Call("finished", usd=Decimal("0.2")))
    for outcome in ("agent_failure", "infrastructure"):
        spending.launch()
        spending.settle(Call(outcome))
    assert spending.usd.charged == Decimal("0.61")
    assert spending.at_reserve().usd.charged == Decimal("0.23")
    spending.launch()
    assert after_a_kill(spending, spending.budget).usd.charged == Decimal("0.81")


@pytest.mark.parametrize("run", [one, audit])
def test_lost_calls_do_not_take_a_run_or_a_set_past_its_limit(lab, server, monkeypatch, run):  # noqa: F811
    skill(lab, "skills/a", "Be brief.")
    lose(monkeypatch, range(3, 19, 2))
    stopped = run(lab, server, *PRICES, "--max-usd", 1, status=3)
    assert len(server.requests) == 20
    [close] = lab.folder.rglob("*-close.json")
    assert json.loads(close.read_text())["features"] == ["lost-calls/1"]
    folder = printed(stopped)[2]
    more = lab.governor("extend", "-e", folder, "--max-usd", "0.6", "--allow-live", status=3)
    assert "At most: $0.60" in more.err and len(server.requests) == 32


@pytest.mark.parametrize("run", [one, audit])
def test_an_extension_runs_the_rounds_that_make_up_for_lost_costs(lab, server, monkeypatch, run):  # noqa: F811
    skill(lab, "skills/a")
    lose(monkeypatch, [*range(1, 4), *range(13, 16), *range(25, 28)])
    first = run(lab, server, "--json").json
    folder = "exp" if run is one else "out"
    if run is one:
        assert (first["arms"]["skill"]["reason"], first["arms"]["skill"]["rounds"]) == (
            "cost-unknown",
            3,
        )
        assert "about 3 more rounds" in first["next"][0]["advice"] and first["next"][0]["command"]
    done = lab.governor("extend", "-e", folder, "--rounds", 5, "--allow-live", "--json").json
    assert (done["arms"]["skill"] if run is one else done["skills"]["a"])["decision"] == "keep"
    assert len(server.requests) == 6 * 10 + 3 * 2
    lab.governor("verify", folder)


@pytest.mark.parametrize("run", [one, audit])
def test_an_endpoint_without_usage_goes_on_once_the_dollar_limit_is_dropped(lab, run):
    def unmetered(body):
        status, reply = echo(body)
        return status, {"choices": reply["choices"]}

    skill(lab, "skills/a", cases=2)
    with chat_server(unmetered) as running:
        for limit in (1, 1, 1, 2):
            stopped = run(lab, running, "--max-usd", limit, status=3)
            assert "--max-calls" in stopped.err and "to resume" not in stopped.out
        assert len(running.requests) == 2
        done = run(lab, running, "--max-calls", 100)
        assert "no usage" not in done.err and len(running.requests) >= 20


@pytest.fixture
def own_limit(lab, server):  # noqa: F811
    """A set of one skill whose own plan allows 6 calls' dollars."""
    skill(lab, "skills/a", cases=2)
    chat = words(server)[2:-2]
    lab.governor("init", "skills/a", *chat, *PRICES, "--max-usd", "0.3", "-o", "skills/a/plan.toml")
    return server


def test_a_sets_flag_replaces_a_skills_own_limit(lab, own_limit):
    audit(lab, own_limit, *PRICES, status=3)
    assert len(own_limit.requests) == 6
    assert decisions(audit(lab, own_limit, *PRICES, "--max-usd", 5, "--json")) == {"a": "keep"}
    assert len(list(lab.folder.glob("out/a/runs/*"))) == 1


def test_the_next_step_raises_a_skills_own_limit_and_gives_the_set_none(lab, own_limit):
    command = printed(audit(lab, own_limit, *PRICES, status=3))
    assert command[2] == "out/a" and flags(command) == ["--max-usd"]
    lab.governor(*command, status=3)
    assert len(own_limit.requests) == 12
    for record in lab.folder.rglob("*-set.json"):
        assert not any(json.loads(record.read_text())["limits"].values())


def test_the_next_step_asks_only_for_the_limit_that_ran_out(lab, server):  # noqa: F811
    for name in "ab":
        skill(lab, f"skills/{name}", "Be brief.", cases=2)
    limits = ("--max-usd", "0.4", "--max-calls", 900)
    assert flags(printed(audit(lab, server, *PRICES, *limits, status=3))) == ["--max-usd"]
    stopped = lab.governor("extend", "-e", "out/a", "--max-usd", "0.3", "--allow-live", status=3)
    assert "--max-usd" in printed(stopped) and "--max-calls" not in printed(stopped)


def test_a_set_without_limits_is_given_rounds(lab, server):  # noqa: F811
    skill(lab, "skills/a", cases=2)
    command = printed(audit(lab, server, "--repeats", 2))
    assert flags(command) == ["--rounds"]
    lab.governor(*command)
    assert len(server.requests) == 16


@pytest.mark.parametrize("place", ["skills/a", "skills", "."])
def test_a_plan_that_cannot_be_read_is_never_skipped(lab, place):
    skill(lab, "skills/a")
    lab.write(f"{place}/plan.toml", "[budget]\nmax_usd = 0.5\n".encode("utf-16"))
    assert "UTF-8" in lab.refused("audit", "skills/a", "--dry-run")


@pytest.mark.parametrize("rule", ["interval/1", "interval/2"])
def test_a_rule_does_not_change_the_score(lab, server, rule):  # noqa: F811
    skill(lab, "skills/a", cases=2)
    one(lab, server, "--rule", rule, "--max-calls", 8, status=3)
    assert lab.state().plan.decision.score == "mean"
    assert "max_calls = 8" not in one(lab, server, "--rule", rule).err


def test_only_a_real_change_pays_again_and_the_first_line_names_it(lab, server):  # noqa: F811
    skill(lab, "skills/a", cases=1)
    assert "new run" not in one(lab, server, "--repeats", 2).err
    for url in (
        f"{server.url}/",
        f"{server.url}/chat/completions",
        server.url.replace("http", "HTTP"),
    ):
        one(lab, server, "--repeats", 2, "--base-url", url)
    assert len(server.requests) == 4
    assert "agent.prices" in one(lab, server, "--repeats", 2, *PRICES).err.splitlines()[0]


def test_flags_as_people_type_them(lab, server):  # noqa: F811
    skill(lab, "skills/a")
    assert "$5.00" in one(lab, server, "--max-usd", "$5", "--repeats", 1).err
    assert "0.1" in lab.refused("audit", "skills/a", "--margin", 10)
    assert "--agent chat" in lab.refused("audit", "skills/a", "--base-url", server.url)
    assert "--against" not in lab.governor("slim", "--help").out
