"""Repeating a command never pays twice, and a limit only limits."""

import json
import os
import signal
import threading

import pytest

import governor
from governor.decision.evaluate import _Analysis
from governor.runner import folders
from governor.verifier.experiment import Experiment
from tests.support import judged
from tests.support.chat_server import chat_server, completion
from tests.support.lab import snapshot, wait_for

SEQUENTIAL = '[decision]\nrule = "sequential/1"\n'


def knows(body):
    return completion("7431" if "7431" in json.dumps(body) else "no idea")


@pytest.fixture
def server():
    with chat_server(knows) as running:
        yield running


def plan(lab, server, **options):
    agent = f'kind = "chat"\nmodel = "served"\nbase_url = "{server.url}"'
    lab.plan(agent=agent + "\nprices = { input = 100, output = 100 }", **options)


def outcome(result):
    arm = result["arms"]["skill"]
    return result["rule"], arm["decision"], arm["reason"], arm["pairs"], arm["interval"]


def killed_before_printing(lab, monkeypatch, *words):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as killed:
        killed.setattr("governor.pipeline.execute.verify_folder", die)
        assert not lab.governor(*words, status=3).out


def test_an_unchanged_audit_prints_its_decision_with_no_key_and_no_consent(lab, server):
    plan(lab, server, repeats=8, tables=SEQUENTIAL)
    first = lab.audit()
    sealed = snapshot(lab.exp)
    again = lab.governor("audit", "plan.toml", "-o", "exp", "--json", "--key", "absent")
    assert outcome(again.json) == outcome(first) and again.json["run_id"] == "main"
    assert "--again" in again.err and snapshot(lab.exp) == sealed
    assert "give one" in lab.refused("audit", "plan.toml", "--again", "--if-changed")


def test_going_back_to_an_earlier_version_finds_its_decision(lab, server):
    plan(lab, server)
    lab.audit()
    skill = lab.folder / "skills/house-rules/SKILL.md"
    text = skill.read_text()
    skill.write_text(text + "Be brief.\n")
    assert lab.audit()["run_id"] == "run-2"
    skill.write_text(text)
    assert lab.audit()["run_id"] == "main" and len(server.requests) == 16
    assert lab.step("status", "--require-fresh", "--json").json["run_id"] == "main"
    assert lab.step("status", "--run-id", "run-2", "--json").json["stale"]
    skill.write_text(text + "Be kind.\n")
    stale = lab.step("status", "--require-fresh", "--json", status=1).json
    assert stale["run_id"] == "run-2" and stale["stale"]


def test_a_new_run_that_was_declined_does_not_hide_the_decision(lab, server):
    plan(lab, server)
    lab.audit()
    lab.refused("audit", "plan.toml", "-o", "exp", "--again")
    assert lab.audit()["run_id"] == "main" and len(server.requests) == 8
    assert lab.audit("--again")["run_id"] == "run-2" and len(server.requests) == 16


@pytest.mark.parametrize(
    "tables",
    [SEQUENTIAL, "", '[decision]\nrule = "interval/1"', "[decision]\ngeneralize = true"],
)
@pytest.mark.parametrize(("flag", "low", "high"), [("--max-calls", 11, 99), ("--max-usd", 0.11, 1)])
def test_a_higher_limit_ends_as_if_it_had_been_given_at_first(lab, server, tables, flag, low, high):
    plan(lab, server, cases=2, repeats=4, tables=tables)
    lab.audit(flag, low, status=3)
    cut = len(server.requests)
    lab.audit(flag, low, status=3)
    assert len(server.requests) == cut
    raised = lab.audit(flag, high)
    paid = len(server.requests)
    afresh = lab.audit(flag, high, "-o", "afresh")
    assert outcome(raised) == outcome(afresh) and raised["run_id"] == "main"
    assert cut < paid and len(server.requests) == 2 * paid


def test_a_higher_limit_buys_the_verdicts_that_the_judge_still_owed(lab):
    with chat_server(judged.endpoint()) as server:
        judged.plan(lab, server, rule="interval/1", cases=5, repeats=2, tables="max_calls = 25")
        lab.prepare()
        lab.run()
        lab.step("blind")
        lab.step("judge", "--allow-live", status=3)
        assert lab.step("decide", "--close", "--json").json["arms"]["skill"]["missing"]
        raised = lab.audit("--max-calls", 99)
    assert raised["arms"]["skill"]["missing"] == 0 and len(server.requests) == 20 + 20


def test_more_rounds_go_on_from_those_that_exist(lab, server):
    plan(lab, server, repeats=1, tables=SEQUENTIAL)
    assert outcome(lab.audit())[1] == "unresolved"
    assert outcome(lab.audit("--repeats", 9))[1:4] == ("keep", "helps", 6)
    assert len(server.requests) == 12


def test_the_first_command_does_not_lift_the_limit_of_a_later_extension(lab, server):
    plan(lab, server, cases=1, repeats=2, tables=SEQUENTIAL)
    lab.audit()
    lab.step("extend", "--max-calls", 2, "--allow-live", status=3)
    lab.audit(status=3)
    assert len(server.requests) == 6


@pytest.mark.parametrize(("rounds", "calls"), [(1, 4), (2, 4), (3, 6)])
def test_a_higher_limit_keeps_to_fewer_rounds_that_come_with_it(lab, server, rounds, calls):
    plan(lab, server, cases=1, repeats=20, tables=SEQUENTIAL)
    lab.audit("--max-calls", 4, status=3)
    lab.audit("--max-calls", 99, "--repeats", rounds, status=3)
    assert len(server.requests) == calls


def test_decide_computes_a_standing_result_once(lab, server, monkeypatch):
    plan(lab, server)
    lab.audit()
    computed = []
    result = _Analysis.result
    monkeypatch.setattr(_Analysis, "result", lambda self: computed.append(1) or result(self))
    lab.step("decide")
    assert len(computed) == 1


def test_a_higher_limit_needs_consent_and_a_no_records_nothing(lab, server):
    plan(lab, server, repeats=9, tables=SEQUENTIAL)
    lab.audit("--max-calls", 4, status=3)
    sealed = snapshot(lab.exp)
    assert "--allow-live" in lab.refused("audit", "plan.toml", "-o", "exp", "--max-calls", 50)
    with pytest.raises(governor.ApprovalError):
        governor.audit("plan.toml", "exp", max_calls=50, confirm=lambda: False)
    assert snapshot(lab.exp) == sealed


@pytest.mark.parametrize(("then", "status", "calls"), [(10, 3, 10), (50, 0, 13), (9, 3, 9)])
def test_a_killed_audit_resumes_under_the_limit_that_is_given_now(lab, then, status, calls):
    hold = threading.Event()

    def slow(body):
        if len(server.requests) == 3:
            hold.wait(60)
        return knows(body)

    with chat_server(slow) as server:
        plan(lab, server, repeats=9, tables=SEQUENTIAL + "[budget]\nbackoff_seconds = 0")
        words = ("audit", "plan.toml", "-o", "exp", "--allow-live", "--max-calls")
        with lab.spawn(*words, 10) as process:
            wait_for(lambda: len(server.requests) == 3)
            process.send_signal(signal.SIGKILL)
        hold.set()
        lab.governor(*words, then, status=status)
        assert len(server.requests) == calls
        assert outcome(lab.audit("--max-calls", 50))[1] == "keep"
    assert len(server.requests) == 13 and len(lab.records("plan")) == 1


def test_a_limit_that_turns_out_too_low_for_a_round_is_left_unspent(lab):
    def dear(body):
        return completion("7431" if "7431" in json.dumps(body) else "no", prompt_tokens=10_000)

    with chat_server(dear) as server:
        plan(lab, server, cases=10, repeats=3, tables=SEQUENTIAL)
        stopped = lab.audit("--max-usd", 12, status=3)
        assert stopped["out_of_budget"] and len(server.requests) < 8
        assert outcome(lab.audit("--max-usd", 99))[1] == "keep"
    assert len(server.requests) == 20


@pytest.mark.parametrize(
    "words",
    [("audit", "plan.toml", "-o", "exp", "--again"), ("extend", "-e", "exp", "--rounds", 1)],
)
def test_a_command_that_buys_more_does_not_after_a_kill(lab, server, monkeypatch, words):
    plan(lab, server, cases=1, repeats=1, tables=SEQUENTIAL)
    lab.audit()
    killed_before_printing(lab, monkeypatch, *words, "--allow-live")
    assert "provisional decision" in lab.governor(*words, "--allow-live").out
    assert len(server.requests) == 4
    lab.governor(*words, "--allow-live")
    assert len(server.requests) == 6


@pytest.mark.parametrize("command", ["audit", "extend"])
def test_nor_does_it_for_a_set(lab, server, monkeypatch, command):
    lab.write("skills/a/SKILL.md", "---\nname: a\ndescription: Facts.\n---\nThe port is 7431.\n")
    case = {"id": 1, "prompt": "Which?", "assertions": [{"type": "contains", "value": "7431"}]}
    lab.write("skills/a/evals/evals.json", json.dumps({"evals": [case]}))
    chat = ("--agent", "chat", "--model", "m", "--base-url", server.url)
    audit = ("audit", "skills", *chat, "--repeats", 1, "-o", "out", "--allow-live")
    lab.governor(*audit)
    extend = ("extend", "-e", "out", "--rounds", 1, "--allow-live")
    words = extend if command == "extend" else (*audit, "--again")
    killed_before_printing(lab, monkeypatch, *words)
    lab.governor(*words)
    assert len(server.requests) == 4
    lab.governor(*words)
    assert len(server.requests) == 6


def test_one_audit_replays_its_ledger_twice(lab, server, monkeypatch):
    opened = []
    real = Experiment.__init__
    monkeypatch.setattr(Experiment, "__init__", lambda *given: opened.append(1) or real(*given))
    with chat_server(judged.endpoint()) as both:
        judged.plan(lab, both, rule="interval/1", cases=2, repeats=2)
        lab.audit()
    assert len(opened) == 2  # Once to write, and once to verify.


def test_a_child_that_has_not_started_its_program_does_not_keep_the_lock(tmp_path):
    wait, release = os.pipe()
    with folders.locked(tmp_path):
        child = os.fork()
        if child == 0:
            os.read(wait, 1)
            os._exit(0)
    try:
        with folders.locked(tmp_path), pytest.raises(folders.FolderLocked):
            folders.locked(tmp_path).__enter__()
    finally:
        os.write(release, b"x")
        os.waitpid(child, 0)


@pytest.mark.parametrize("subject", ["plan.toml", "skills"])
def test_git_ignores_the_experiment_from_its_first_moment(lab, server, monkeypatch, subject):
    plan(lab, server)
    lab.git(".", "init", "-q")
    taken = []
    real = folders.locked

    def look(folder):
        (folder / "probe").write_text("x")
        taken.append(".governor" in lab.git(".", "add", "-A", "--dry-run"))
        (folder / "probe").unlink()
        return real(folder)

    monkeypatch.setattr(folders, "locked", look)
    lab.governor("audit", subject, "--allow-live", status=None)
    assert taken and not any(taken)
