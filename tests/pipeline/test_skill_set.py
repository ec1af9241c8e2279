"""A folder of skills: one budget, one index, one table."""

import json
import shlex
import shutil
import signal
import subprocess
import threading
import time
from xml.etree import ElementTree

import pytest

from governor.model.plan import Budget
from governor.model.records import CloseRecord
from governor.plans.discovery import find_skills
from governor.report.skill_set.warnings import folded
from governor.runner.writer import writing
from tests.support import judged
from tests.support.chat_server import chat_server, completion
from tests.support.lab import snapshot, wait_for

HOSTILE = "<img src=x> | [a](//b) \x1b[31m"


def skill(lab, path, body="The port is 7431.", cases=5, name=None):
    name = name or path.rpartition("/")[2]
    lab.write(f"{path}/SKILL.md", f"---\nname: {name}\ndescription: Facts.\n---\n{body}\n")
    checks = [{"type": "contains", "value": word} for word in ("7431", "port")]
    evals = [{"id": n, "prompt": f"Ask {name} {n}?", "assertions": checks} for n in range(cases)]
    if cases:
        lab.write(f"{path}/evals/evals.json", json.dumps({"evals": evals}))


def echo(body):
    return completion("port 7431" if "7431" in json.dumps(body) else "some port")


def asked(server):
    return [json.dumps(body).split("Ask ")[1].split()[0] for _, _, body in server.requests]


@pytest.fixture
def server():
    with chat_server(echo) as running:
        yield running


def words(server, *more, model="gpt-4o-mini"):
    agent = ("--agent", "chat", "--model", model, "--base-url", server.url)
    return "audit", "skills", *agent, "-o", "out", *more


def audit(lab, server, *more, model="gpt-4o-mini", status=0):
    return lab.governor(*words(server, "--allow-live", *more, model=model), status=status)


def decisions(result):
    return {name: row["decision"] for name, row in result.json["skills"].items()}


def problems(lab, path="out"):
    found = lab.governor("verify", path, "--json", status=1).json["problems"]
    return [(each["kind"], each["message"].partition(":")[0]) for each in found]


def test_one_budget_goes_to_the_skill_nearest_a_decision_and_only_changes_are_paid(lab, server):
    skill(lab, "skills/idle", "Be brief.")
    skill(lab, "skills/deep/ledger")
    skill(lab, "skills/bare", cases=0)
    skill(lab, "skills/torn")
    case = {"id": 1, "prompt": "Which?", "files": [HOSTILE]}
    lab.write("skills/torn/evals/evals.json", json.dumps({"evals": [case]}))
    before = snapshot(lab.folder.parent)
    dry = lab.governor(*words(server, "--max-calls", 34, "--dry-run", "--json")).json
    assert dry["estimate"]["calls"][1] == 34 and snapshot(lab.folder.parent) == before
    assert "--allow-live" in lab.refused(*words(server, "--max-calls", 34))
    assert not server.requests and lab.governor("verify", "out")

    first = audit(lab, server, "--max-calls", 34, "--json", status=3)
    assert asked(server) == ["idle"] * 10 + ["ledger"] * 20 + ["idle"] * 4
    assert decisions(first) == {"bare": None, "idle": "unresolved", "ledger": "keep", "torn": None}
    kept = first.json["skills"]["ledger"]
    assert (kept["effect"], kept["experiment"], kept["calls"]) == (0.5, "out/ledger", 20)
    assert first.err.count("Likely cost") == 1
    assert "only its set would tell" in lab.governor("verify", "out/idle").out

    page, table = ((lab.folder / f"out/index.{end}").read_text() for end in ("html", "md"))
    assert 'href="ledger/runs/main/decision/report.html"' in page and "&lt;img src=x&gt;" in page
    assert "\\<img src=x\\> \\| \\[a\\]" in table and "up to 0.1 false keeps" in table
    suite = ElementTree.parse(lab.folder / "out/index.xml").getroot()
    assert [suite.get(n) for n in ("tests", "errors", "skipped")] == ["4", "1", "2"]

    sealed = snapshot(lab.folder / "out")
    again = audit(lab, server, "--max-calls", 34, status=3)
    assert len(server.requests) == 34 and snapshot(lab.folder / "out") == sealed
    assert "\x1b" not in again.out + again.err + page + table
    command = next(line for line in again.out.splitlines() if "governor extend" in line)
    lab.governor(*shlex.split(command)[1:-1], 6, "--allow-live", status=3)
    assert asked(server)[34:] == ["idle"] * 6

    skill(lab, "skills/idle")
    assert "idle: STALE" in lab.governor("status", "out", "--require-fresh", status=1).out
    later = audit(lab, server, "--max-calls", 50, "--require", "keep", "--json", status=1)
    assert asked(server)[40:] == ["idle"] * 20
    assert later.err.endswith("required keep, but torn is broken\n")
    rows = later.json["skills"]
    assert (rows["idle"]["last_decision"], rows["idle"]["decision"]) == ("unresolved", "keep")
    assert rows["ledger"]["unchanged"] and rows["ledger"]["calls"] == 0

    lab.governor("export", "-e", "out", "-o", "set.zip", "--withhold", "transcripts")
    checked = lab.governor("verify", "set.zip", "--json").json
    assert len(checked["runs"]) == 3 and checked["notes"] == []
    assert "| ledger | keep | keep | \\+50 |" in (
        lab.governor("report", "set.zip", "--format", "markdown", "-o", "-").out
    )


def test_a_budget_too_small_for_a_round_each_and_what_verify_then_catches(lab, server):
    for name in "ab":
        skill(lab, f"skills/{name}", cases=2)
    assert "--max-calls 4" in lab.refused(*words(server, "--max-calls", 3, "--allow-live"))
    lab.refused(*words(server, "--max-calls", 4))
    shutil.copytree("out", "early")
    done = audit(lab, server, "--max-calls", 4, "--jobs", 2, "--json", status=3)
    assert decisions(done) == {"a": "unresolved", "b": None} and len(server.requests) == 4
    audit(lab, server, "--max-calls", 8, status=3)
    assert asked(server) == ["a"] * 4 + ["b"] * 4

    with writing("early/a", None) as writer:
        writer.append(CloseRecord(run="main", reason="set-budget"))
    assert problems(lab, "early") == [("contradiction", "a")]
    lab.write("out/index.md", "| a | keep |")
    assert problems(lab) == [("derived-file", "index.md")]
    for again in (words(server), ("extend", "-e", "out", "--rounds", 1), ("run", "-e", "out")):
        assert "index.md: not as the index sealed it" in lab.refused(*again, "--allow-live")
    assert (lab.folder / "out/index.md").read_text() == "| a | keep |"
    (lab.folder / "out/index.md").unlink()
    shutil.rmtree("out/b")
    assert problems(lab) == [("chain", "b")]
    shutil.copytree("early/b", "out/b")
    assert problems(lab) == [("head", "b")] and lab.governor("verify", "out/b")
    audit(lab, server, "--max-calls", 50, status=1)
    assert len(server.requests) == 8


def test_workers_are_shared_and_a_killed_audit_keeps_its_budget(lab):
    flying, most, released = [], [], threading.Event()

    def slow(body):
        flying.append(None)
        most.append(len(flying))
        released.wait(60)
        time.sleep(0.02)
        flying.pop()
        return echo(body)

    for name in "abc":
        skill(lab, f"skills/{name}", cases=1)
    with chat_server(slow) as server:
        more = ("--max-calls", 9, "--jobs", 3)
        with lab.spawn(*words(server, "--allow-live", *more)) as process:
            wait_for(lambda: len(server.requests) == 3)
            process.send_signal(signal.SIGKILL)
        assert set(asked(server)) == {"a", "b"} and lab.governor("verify", "out")
        released.set()
        wait_for(lambda: not flying)
        audit(lab, server, *more, status=3)
    assert (len(server.requests), max(most)) == (9, 3) and asked(server).count("c") == 2


def test_a_branch_picks_its_skills_and_a_new_model_shows_the_last_decision(lab, server):
    for name in "ab":
        skill(lab, f"skills/{name}", cases=2)
    lab.commit(".")
    more = ("--changed-since", "main", "--repeats", 1, "--json")
    assert audit(lab, server, *more, "--require", "keep").json["skills"] == {}
    lab.write("skills/b/notes.md", "New.")
    assert decisions(audit(lab, server, *more)) == {"b": "unresolved"}
    assert "unresolved (gpt-4o-mini)" in audit(lab, server, *more[:-1], model="gpt-4o").out
    assert asked(server) == ["b"] * 8


def test_each_skill_is_found_once_under_a_name_of_its_own(lab):
    ours = ("one/pdf", "two/pdf", ".claude/skills/index.md", "plain")
    others = ("node_modules/x", ".governor/x", "plain/evals/x", "plain-workspace/old")
    for path in (*ours, *others):
        skill(lab, f"repo/{path}", cases=0)
    (lab.folder / "repo/link").symlink_to("plain")
    names = list(find_skills(lab.folder / "repo", {}))
    assert names == ["index.md-2", "one-pdf", "plain", "two-pdf"]
    assert find_skills(lab.folder / "repo", {"pdf": "two/pdf"})["pdf"].path == "two/pdf"


def test_a_plan_file_takes_another_model_but_not_the_old_ones_prices(lab, server):
    agent = f'kind = "chat"\nmodel = "old"\nbase_url = "{server.url}"'
    lab.plan(agent=agent + "\nprices = { input = 1, output = 1 }", cases=1, repeats=1)
    lab.audit("--model", "new")
    assert {body["model"] for _, _, body in server.requests} == {"new"}
    assert lab.state().plan.agent.prices is None
    assert lab.step("status", "--json").json["stale"] is False


def test_one_approval_covers_the_set_here_or_from_a_copy(lab, server):
    for name in "ab":
        skill(lab, f"skills/{name}", cases=1)
    command = words(server, "--repeats", 1)
    assert "`governor approve out`" in lab.refused(*command)
    lab.governor("export", "-e", "out", "-o", "copy")
    lab.governor("keygen", "lead")
    shown = lab.governor("approve", "copy", "--yes", "--key", "lead").out
    assert "Ask a 0?" in shown and "Ask b 0?" in shown and "approved 2 runs" in shown
    lab.refused(*command)
    assert "there is no skills/a.dsse" in lab.refused("approve", "out", "--add", "skills")
    lab.governor("approve", "out", *shlex.split(shown.rpartition("governor approve")[2]))
    lab.governor(*command)
    skill(lab, "skills/b", "Be brief.", cases=1)
    lab.refused(*command)
    assert list(lab.governor("approve", "out", "--yes", "--json").json["skills"]) == ["b"]
    lab.governor(*command)
    assert asked(server) == ["a"] * 2 + ["b"] * 4


def test_an_approval_holds_only_within_the_limit_that_it_was_shown(lab, server):
    for name in "ab":
        skill(lab, f"skills/{name}", cases=1)
    lab.governor("keygen", "lead")
    lab.refused(*words(server, "--max-calls", 2))
    lab.governor("approve", "out", "--yes", "--key", "lead", "-o", "small")
    lab.governor("approve", "out", "--add", "small")
    shutil.copytree("out/a", "alone")
    assert "only as part of its set" in lab.refused("run", "-e", "alone")
    for wider in (("--max-calls", 3), ("--max-usd", 1)):
        lab.refused(*words(server, *wider))
        assert "`governor approve out`" in lab.refused("run", "-e", "out")
    assert "other limits" in lab.refused("approve", "out", "--add", "small")
    assert not server.requests
    lab.governor(*words(server, "--max-calls", 2, "--max-usd", 1), status=3)
    assert len(server.requests) == 2
    audit(lab, server, "--max-calls", 6, status=3)
    assert "outside the set's approved limits" in lab.governor("verify", "out").out


@pytest.mark.parametrize("raised", [False, True])
def test_verify_fails_calls_past_an_approved_limit(lab, server, monkeypatch, raised):
    skill(lab, "skills/a", cases=1)
    command = words(server, "--repeats", 2, "--max-calls")
    lab.refused(*command, 2)
    lab.governor("approve", "out", "--yes")
    if raised:
        lab.refused(*command, 4)
    with monkeypatch.context() as altered:
        altered.setattr("governor.model.skill_set.Limits.budget", Budget())
        altered.setattr("governor.model.skill_set.Limits.is_within", lambda *_: True)
        altered.setattr(
            "governor.pipeline.skill_set.execute.require_verified", lambda *_, **__: None
        )
        lab.governor("run", "-e", "out")
    assert len(server.requests) == 4
    assert [kind for kind, _ in problems(lab)] == ["approval"]


def test_a_skill_whose_calls_fail_is_set_aside_and_a_mistyped_flag_renews_no_budget(lab):
    def reply(body):
        return (400, {"error": "no such thing"}) if "Ask a " in json.dumps(body) else echo(body)

    for name in "ab":
        skill(lab, f"skills/{name}", cases=1)
    with chat_server(reply) as server:
        rows = audit(lab, server, "--max-calls", 4, "--json", status=3).json["skills"]
        assert rows["a"]["decision"] is None and "no such thing" in rows["a"]["reason"]
        sealed = snapshot(lab.folder / "out")
        assert "a, b: --agent chat needs --model" in audit(lab, server, model="", status=2).err
        assert snapshot(lab.folder / "out") == sealed and asked(server).count("b") == 4


def test_cases_may_lie_above_a_skill_or_in_its_own_plan(lab, server):
    for name in ("above", "planned", "bare"):
        skill(lab, f"skills/{name}", cases=1 if name == "above" else 0)
    (lab.folder / "evals").mkdir()
    (lab.folder / "skills/above/evals").rename("evals/above")
    lab.governor("init", "skills/above", *words(server)[2:-2], "-o", "skills/planned/plan.toml")

    def states():
        rows = lab.governor(*words(server, "--dry-run", "--json", model="gpt-4o")).json["skills"]
        return [row["state"] for row in rows.values()]

    assert states() == ["to-audit", "no-evals", "to-audit"]
    lab.write("evals/evals.json", "{")
    assert states() == ["to-audit", "broken", "to-audit"]


def test_a_gate_pays_only_for_the_edit_and_not_again_when_main_moves(lab, server):
    for name in "ab":
        skill(lab, f"skills/{name}")
    lab.commit(".")
    skill(lab, "skills/b", "Be brief.")
    gate = ("--against", "main", "--goal", "not-worse", "--require", "keep", "--json")
    done = audit(lab, server, *gate, status=1)
    assert decisions(done) == {"a": None, "b": "retire"} and set(asked(server)) == {"b"}
    assert "but b is retire" in done.err and "but a " not in done.err
    paid = len(server.requests)
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.org")
    subprocess.run(["git", *identity, "commit", "-qm", "Other work", "--allow-empty"], check=True)
    assert "nothing was spent" in audit(lab, server, *gate, status=1).err
    assert len(server.requests) == paid


def test_a_budget_that_ends_amid_judging_loses_no_call(lab):
    lines = ["Names the right port", "Gives the number"]
    for name in "ab":
        skill(lab, f"skills/{name}", "It listens on port 7431.", cases=0)
        cases = [{"id": n, "prompt": f"Ask {name} {n}?", "assertions": lines} for n in range(4)]
        lab.write(f"skills/{name}/evals/evals.json", json.dumps({"evals": cases}))
    with chat_server(judged.endpoint()) as server:
        audit(lab, server, "--max-calls", 32, "--jobs", 3, status=3)
        assert len(server.requests) == 32
        more = ("--max-calls", 100, "--jobs", 3, "--allow-live", "--json")
        assert decisions(lab.governor("extend", "-e", "out", *more)) == {"a": "keep", "b": "keep"}
    trials = [body for _, _, body in server.requests if not judged.material(body)]
    assert len(trials) == 2 * 2 * 8  # Two skills, of two rounds.


def test_like_warnings_share_a_line():
    warnings = {name: [f'case "{n}" is odd'] for name, n in zip("xyz", "112", strict=True)}
    assert list(folded(warnings)) == ['x, y: case "1" is odd (and 1 like it, in z)']
