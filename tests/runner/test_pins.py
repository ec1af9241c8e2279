"""What `prepare` pins, and what happens when it drifts. Each agent's tests cover its own pins."""

import os
import re

import pytest

import governor
from governor.formats.shipped import governor_pin
from governor.verifier.experiment import read
from tests.support.lab import KNOWS, USAGE, snapshot

NEWER = "9.0.0 blake3:" + "0" * 64


@pytest.fixture
def program(lab, monkeypatch):
    """An installed agent, reached through a link, that stops the run once by a signal."""
    stop = f"mkdir {lab.folder}/once 2>/dev/null && kill -INT {os.getpid()} && sleep 20\n"
    real = lab.write("opt/agent-1.0", f"#!/bin/sh\n{stop}{USAGE}{KNOWS}", 0o755)
    (lab.folder / "bin").mkdir()
    (lab.folder / "bin/installed").symlink_to(real)
    monkeypatch.setenv("PATH", f"{lab.folder}/bin:{os.environ['PATH']}")
    lab.plan(cases=1, repeats=1, agent='kind = "command"\ncommand = ["installed"]')
    lab.prepare()
    return real


def upgrade(monkeypatch):
    for module in ("runner.launch", "runner.coordinator"):
        monkeypatch.setattr(f"governor.{module}.governor_pin", lambda: NEWER)


def test_a_changed_program_is_refused_before_the_first_call_and_on_resuming(lab, program):
    original = program.read_bytes()
    for status in (3, 0):
        before = snapshot(lab.exp)
        program.write_bytes(original + b"# patched\n")
        said = lab.run(status=2).err
        assert (
            "agent executable has changed" in said
            and len(re.findall("agent-1.0 blake3", said)) == 2
        )
        assert snapshot(lab.exp) == before
        program.write_bytes(original)
        lab.run(status=status)


def test_another_governor_is_refused_before_the_first_call(lab, program, monkeypatch):
    upgrade(monkeypatch)
    assert f"from {governor_pin()} to {NEWER}" in lab.run(status=2).err
    assert len(lab.records()) == 1


def test_another_governor_on_resuming_is_recorded(lab, program, monkeypatch):
    lab.run(status=3)
    upgrade(monkeypatch)
    lab.run()
    assert [start["governor"] for start in lab.records("start")] == [None, NEWER, NEWER]
    assert governor.verify("exp").ok


def test_a_frozen_input_that_changed_in_the_store_stops_the_run(lab):
    lab.plan()
    lab.prepare()
    for pack in lab.exp.glob("store/*.zip"):
        pack.write_bytes(pack.read_bytes().replace(b"listens on", b"LISTENS ON"))
    assert "was altered" in lab.run(status=1).err and len(lab.records()) == 1


def test_the_preregistration_gives_the_claim_the_costs_and_every_pin(lab):
    lab.write("app/main.py", "pass\n")
    commit = lab.commit("app")
    lab.plan(
        top='claim = "It knows the port."\npredictions = ["The baseline fails."]',
        agent='kind = "command"\ncommand = ["sh", "./agent.sh"]\nmodel = "model-7"',
        case='workspace = { git = "app", rev = "main" }\nchecks = [{ contains = "7431" }]',
        tables="[budget]\nmax_tokens = 5000\nreserve_tokens = 100\nmax_usd = 3\nreserve_usd = 0.25",
    )
    lab.prepare("--pilot")
    page = (lab.exp / "runs/main/preregistration.md").read_text().replace("\\", "")
    record = read("exp").run().record
    assert "main, a pilot, is prepared" in lab.step("verify").out
    assert set(record.pins) == {"governor", "agent executable"}
    inputs = [given.digest for given in record.frozen.inputs.values()]
    for part in (
        *("not a result", "pilot", "It knows the port.", "The baseline fails.", "interval/"),
        *("Stopping:", "What data goes where", "model-7", commit, "prompt of c2"),
        *("24 calls", "5,000 tokens", "$0.2500 and 100 tokens"),
        *record.pins.values(),
        *inputs,
    ):
        assert part in page


def test_a_change_is_a_new_run_with_a_reason(lab):
    lab.plan()
    lab.prepare()
    assert "nothing is ever replaced" in lab.prepare(status=2).err
    assert "needs --reason" in lab.prepare("--run-id", "v2", status=2).err
    lab.prepare("--run-id", "v2", "--reason", "a wider margin")
    assert "a wider margin" in (lab.exp / "runs/v2/preregistration.md").read_text()


def test_every_step_prints_the_head(lab):
    lab.plan(cases=2, repeats=1)
    lab.git(".", "init", "-q", "--bare", "repo")
    steps = ["approve --yes", "run", "blind", "decide", "anchor --repo repo", "status"]
    assert lab.prepare().out.endswith(f"head: {read('exp').head}\n")
    for words in (*steps, "export -o out --withhold hidden", "verify"):
        assert lab.step(*words.split()).out.endswith(f"head: {read('exp').head}\n"), words
