"""A command on one skill of a set keeps to the set's limit, and keeps its table true."""

import httpx
import pytest

from tests.pipeline.test_skill_set import asked, audit, decisions, server, skill, words  # noqa: F401


@pytest.fixture
def unresolved(lab, server):  # noqa: F811
    """Two skills that had one round each, with 2 of the set's 10 calls left."""
    for name in "ab":
        skill(lab, f"skills/{name}", cases=2)
    done = audit(lab, server, "--repeats", 1, "--max-calls", 10, "--json")
    assert decisions(done) == {"a": "unresolved", "b": "unresolved"}
    return server


def table(lab):
    rows = (lab.folder / "out/index.md").read_text().splitlines()
    return {row.split("|")[1].strip(): row for row in rows if row.startswith("|")}


def notes(lab):
    return lab.governor("verify", "out", "--json").json["notes"]


def test_extending_one_skill_raises_the_sets_limit_on_record_and_updates_the_table(lab, unresolved):
    more = ("extend", "-e", "out/a", "--rounds", 9, "--allow-live")
    assert "the set's max_calls = 10" in lab.refused(*more)
    assert len(unresolved.requests) == 8
    done = lab.governor(*more, "--max-calls", 40, "--json").json
    assert done["arms"]["skill"]["decision"] == "keep"
    assert set(asked(unresolved)[8:]) == {"a"}
    assert "keep" in table(lab)["a"] and "keep" not in table(lab)["b"]
    assert notes(lab) == []


def test_its_extension_stops_at_the_sets_limit(lab, unresolved):
    lab.governor("extend", "-e", "out/b", "--max-calls", 6, "--allow-live", status=3)
    assert len(unresolved.requests) == 8 + 6 and notes(lab) == []


def test_its_steps_keep_to_the_limit_and_its_decision_reaches_the_table(lab, server):  # noqa: F811
    skill(lab, "skills/a", cases=2)
    lab.refused(*words(server, "--max-calls", 6))
    lab.governor("run", "-e", "out/a", "--allow-live", status=3)
    assert len(server.requests) == 6
    lab.governor("decide", "-e", "out/a")
    assert "unresolved" in table(lab)["a"] and notes(lab) == []


@pytest.mark.parametrize("command", ["audit", "slim"])
def test_no_run_is_added_to_it_from_outside(lab, unresolved, command):
    chat = words(unresolved)[2:-2]
    assert "inside a set" in lab.refused(command, "skills/a", *chat, "-o", "out/a", "--allow-live")


def test_an_audit_into_a_set_without_a_limit_keeps_its_table_true(lab, server):  # noqa: F811
    skill(lab, "skills/a", cases=2)
    audit(lab, server, "--repeats", 1)
    chat = words(server)[2:-2]
    lab.governor("audit", "skills/a", *chat, "--repeats", 9, "-o", "out/a", "--allow-live")
    assert "keep" in table(lab)["a"] and notes(lab) == []


def test_a_higher_limit_goes_on_with_the_skills_that_were_cut_beside_an_edited_one(lab, server):  # noqa: F811
    for name in "ab":
        skill(lab, f"skills/{name}", cases=2)
    audit(lab, server, "--max-calls", 8, status=3)
    skill(lab, "skills/b", "The port is 7431, mind.", cases=2)
    done = audit(lab, server, "--max-calls", 99, "--json")
    assert decisions(done) == {"a": "keep", "b": "keep"}
    assert asked(server).count("b") == asked(server).count("a") + 4


def test_the_skills_of_a_set_share_one_tls_context(lab, server, monkeypatch):  # noqa: F811
    made = []
    real = httpx.create_ssl_context
    monkeypatch.setattr(httpx, "create_ssl_context", lambda: made.append(1) or real())
    monkeypatch.setenv("SSL_CERT_DIR", str(lab.folder))  # No earlier test had this one.
    for name in "abc":
        skill(lab, f"skills/{name}", cases=2)
    audit(lab, server, "--repeats", 1)
    assert len(made) == 1
