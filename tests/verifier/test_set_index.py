"""A set's index can grow, and `verify` says what it did not check of a set."""

import gc
import json

import pytest
from msgspec.structs import replace

import governor
from governor.runner.index_writer import append, locked_index
from governor.runner.signing_key import signer_for
from governor.state.attempts import Trial
from governor.verifier import skill_set
from governor.verifier.experiment import read
from governor.verifier.index import read_index, read_traces
from tests.support.chat_server import chat_server, completion
from tests.support.lab import ROOT
from tests.support.simulator import kinds


@pytest.fixture
def made(lab):
    """A set in which an approved limit stops two skills, and a third has no evals."""
    checks = [{"type": "contains", "value": word} for word in ("7431", "port")]
    evals = [{"id": n, "prompt": f"Ask {n}?", "assertions": checks} for n in range(2)]
    for name, body in (("ports", "It is 7431."), ("idle", "Hello."), ("bare", "")):
        lab.write(f"many/{name}/SKILL.md", f"---\nname: {name}\ndescription: Facts.\n---\n{body}")
        if body:
            lab.write(f"many/{name}/evals/evals.json", json.dumps({"evals": evals}))
    with chat_server(lambda body: completion("7431" * ("7431" in json.dumps(body)) + " port")) as s:
        agent = "--agent", "chat", "--model", "gpt-4o-mini", "--base-url", s.url
        audit = "audit", "many", *agent, "--max-calls", 8, "--output", "exp"
        lab.refused(*audit)
        lab.step("approve", "--yes")
        lab.governor(*audit, status=3)
    return lab.exp


def add(folder, **fields):
    with locked_index(folder) as index:
        append(index, replace(index.records[-1], **fields), signer_for(None))


def test_a_table_that_shows_a_pilot_and_not_the_last_run_is_told(lab, made):
    lab.plan()
    for run_id, more in (("trial", ["--pilot"]), ("later", [])):
        lab.governor(
            "prepare", "plan.toml", "-o", "exp/ports", "--run-id", run_id, "--reason", "x", *more
        )
    chosen = replace(
        read_index(made).latest.skills["ports"], run="trial", head=read("exp/ports").head
    )
    with locked_index(made) as index:
        append(
            index,
            replace(index.latest, skills=index.latest.skills | {"ports": chosen}),
            signer_for(None),
        )
    assert (
        "ports: the index names run trial, and not its later run later"
        in governor.verify(made).notes
    )
    trust = lab.write("trust", f"me {signer_for(None).public.text}\n")
    found = governor.verify(made, trust=trust, require_runner=True)
    assert any("run trial: no independent runner" in each.message for each in found.problems)


def test_description_is_ignored_and_an_unknown_feature_is_a_newer_format(made):
    add(made, info={"weather": "fine"})
    found = governor.verify(made)
    assert found.ok and "tables are not recomputed" in found.lines["index"].text
    add(made, features=("telepathy/1",))
    assert kinds(made) == {"newer-format"}
    assert governor.verify(made).lines["experiments"].status == "not checked"


def test_no_experiment_of_a_set_is_kept_once_it_was_read(monkeypatch):
    def trials():
        gc.collect()
        return sum(type(each) is Trial for each in gc.get_objects())

    path, before, at_the_end = ROOT / "tests/data/format-2/set.zip", trials(), []
    traces = read_traces(read_index(path))
    assert all(trace.calls for trace in traces.values()) and trials() == before
    monkeypatch.setattr(skill_set, "check_tables", lambda _: at_the_end.append(trials()) or [])
    assert governor.verify(path).ok and at_the_end == [before]
