"""Whatever happens between two audits of a set, no work is dropped and no budget is renewed."""

import subprocess

import pytest

from tests.pipeline.test_skill_set import asked, audit, server, skill, words  # noqa: F401


def two_skills(lab):
    for name in "ab":
        skill(lab, f"skills/{name}", cases=2)


def runs(result):
    return {name: row["run_id"] for name, row in result.json["skills"].items()}


def test_an_audit_again_that_was_cut_off_goes_on_with_every_skill(lab, server, monkeypatch):  # noqa: F811
    def die(*_):
        raise KeyboardInterrupt

    two_skills(lab)
    audit(lab, server, "--repeats", 1)
    with monkeypatch.context() as killed:
        killed.setattr("governor.runner.scheduler.Scheduler.work", die)
        audit(lab, server, "--repeats", 1, "--again", status=3)
    done = audit(lab, server, "--repeats", 1, "--again", "--json")
    assert runs(done) == {"a": "run-2", "b": "run-2"} and len(server.requests) == 16


def test_a_higher_limit_reaches_the_skill_that_an_audit_again_had_not_begun(lab, server):  # noqa: F811
    two_skills(lab)
    audit(lab, server, "--repeats", 1)
    audit(lab, server, "--repeats", 1, "--again", "--max-calls", 4, status=3)
    done = audit(lab, server, "--repeats", 1, "--max-calls", 8, "--json")
    assert runs(done) == {"a": "run-2", "b": "run-2"} and len(server.requests) == 16


def test_an_audit_again_that_was_declined_hides_no_decision(lab, server):  # noqa: F811
    two_skills(lab)
    audit(lab, server, "--repeats", 1)
    lab.refused(*words(server, "--repeats", 1, "--again"))
    done = audit(lab, server, "--repeats", 1, "--json")
    assert runs(done) == {"a": "main", "b": "main"} and len(server.requests) == 8


def test_a_skill_that_was_broken_for_a_while_renews_no_budget(lab, server):  # noqa: F811
    two_skills(lab)
    audit(lab, server, "--max-calls", 4, status=3)
    lab.write("skills/b/evals/evals.json", "{")
    audit(lab, server, "--max-calls", 4, status=3)
    two_skills(lab)
    audit(lab, server, "--max-calls", 4, status=3)
    assert asked(server) == ["a"] * 4 and lab.governor("verify", "out")


def test_a_higher_limit_counts_what_was_spent_before_a_row_changed(lab, server):  # noqa: F811
    skill(lab, "skills/a", cases=2)
    audit(lab, server, "--max-calls", 6, status=3)
    skill(lab, "skills/bare", cases=0)
    audit(lab, server, "--max-calls", 6, status=3)
    audit(lab, server, "--max-calls", 10, status=3)
    assert len(server.requests) == 10 and lab.governor("verify", "out")


def test_a_missing_login_sets_skills_aside_and_keeps_their_rows(lab, server, monkeypatch):  # noqa: F811
    two_skills(lab)
    login = ("--api-key-env", "HARBOUR_KEY", "--json")
    monkeypatch.setenv("HARBOUR_KEY", "a-dummy-key-for-loopback")
    audit(lab, server, *login, "--max-calls", 4, status=3)
    with monkeypatch.context() as other_shell:
        other_shell.delenv("HARBOUR_KEY")
        stopped = audit(lab, server, *login, "--max-calls", 4, status=3)
    assert runs(stopped) == {"a": "main", "b": "main"}
    assert "HARBOUR_KEY" in stopped.json["faults"]["b"] and not stopped.json["unchanged"]
    audit(lab, server, *login, "--max-calls", 4, status=3)
    assert len(server.requests) == 4


@pytest.mark.parametrize("then", ["audit", "out", "out/a"])
def test_a_call_that_only_waited_for_the_witness_is_not_charged(lab, server, monkeypatch, then):  # noqa: F811
    def die(*_):
        raise KeyboardInterrupt

    skill(lab, "skills/a", cases=2)
    subprocess.run(["git", "init", "-q", "--bare", "witness.git"], check=True)
    limited = ("--witness", "witness.git", "--max-calls", 6)
    with monkeypatch.context() as killed:
        killed.setattr("governor.runner.witness.Witness.confirm", die)
        audit(lab, server, *limited, status=3)
    assert not server.requests
    if then == "audit":
        audit(lab, server, *limited, status=3)
    else:
        lab.governor("run", "-e", then, "--allow-live", status=3)
    assert lab.governor("verify", "out") and len(server.requests) == 6
