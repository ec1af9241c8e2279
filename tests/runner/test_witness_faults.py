"""A witness that fails, limits pushes or is lost, as a bare repository with hooks."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

import governor
from governor.runner import witness_waits
from tests.support.lab import KNOWS, USAGE, needs, wait_for

AGENT = 'kind = "command"\ncommand = ["./agent.sh"]\nenv = ["LAUNCHES"]'
COUNT = "echo >> ../pushes; push=$(wc -l < ../pushes)\n"


@pytest.fixture
def prepare(lab, monkeypatch):
    """Prepares four calls with no retry and none to spare, so that a wasted one loses a trial."""

    def prepare(script="", address="witness.git"):
        needs("git")
        lab.git(".", "init", "-q", "--bare", "witness.git")
        monkeypatch.setenv("LAUNCHES", str(lab.write("launches", "")))
        tables = f'[approval]\nwitness = "{address}"\n[budget]\nretries = 0\nmax_calls = 4'
        script = f'{USAGE}{KNOWS}echo >> "$LAUNCHES"\n{script}'
        lab.plan(script, cases=1, agent=AGENT, tables=tables)
        lab.prepare()
        lab.step("approve", "--yes")

    return prepare


def hook(lab, script, name="pre-receive"):
    return lab.write(f"witness.git/hooks/{name}", f"#!/bin/sh\n{script}\n", 0o755)


def lines(name):
    return Path(name).read_text().count("\n") if os.path.exists(name) else 0


def assert_whole_and_witnessed(lab):
    lab.step("decide")
    assert lines("launches") == len(lab.records("start")) == 4
    found = governor.verify("exp", anchor_repo="witness.git")
    assert found.ok and "saw no second copy" in found.trust


def test_failed_pushes_cost_no_call_and_no_attempt(lab, prepare, short_pauses):
    prepare()
    hook(lab, COUNT + "case $push in 1|3|4|5|6|7) exit 1; esac")
    lab.step("run")
    assert_whole_and_witnessed(lab)


def test_a_push_that_was_taken_though_it_failed_is_not_repeated(lab, prepare, short_pauses):
    prepare()
    hook(lab, COUNT)
    hook(lab, '[ "$1" != committed ] || kill -9 $PPID', "reference-transaction")
    lab.step("run")
    assert lines("pushes") == 4 + 1
    assert_whole_and_witnessed(lab)


def test_a_hosts_push_limit_is_waited_out(lab, prepare):
    prepare()
    two_in_two_seconds = """
        now=$(date +%s); touch ../taken
        if [ $(awk -v now=$now '$1 > now - 2' ../taken | wc -l) -ge 2 ]; then
            echo >> ../refused; exit 1
        fi
        echo $now >> ../taken
    """
    hook(lab, two_in_two_seconds)
    lab.step("run")
    assert lines("refused")
    assert_whole_and_witnessed(lab)
    assert sum(witness_waits.PAUSES) > 60  # Real limits count the pushes of a minute.


def test_pushes_to_github_keep_within_its_limit():
    one, other = (f"https://github.com/owner/{name}-{time.time_ns()}.git" for name in "ab")
    waits = [round(witness_waits.reserve_push(one)) for _ in range(13)]
    assert waits == [0] * 6 + [60] * 6 + [120]
    assert witness_waits.reserve_push(other) == 0
    assert not any(witness_waits.reserve_push("/srv/github.com/witness.git") for _ in range(9))


def test_another_copys_push_ends_the_tries_at_once(lab, prepare):
    prepare()
    shutil.copytree("exp", "copy")
    hold = hook(lab, "touch ../at; while [ -e ../at ]; do sleep 0.02; done")
    with lab.spawn("run", "-e", "copy") as loser:
        wait_for(lambda: os.path.exists("at"))
        hold.unlink()
        lab.step("run")
        hook(lab, COUNT)
        os.remove("at")
        assert "another copy" in loser.communicate()[1]
    assert (loser.returncode, lines("pushes")) == (2, 0)
    assert "another copy" in lab.refused("decide", "-e", "copy", "--close")
    assert_whole_and_witnessed(lab)


@pytest.mark.parametrize("answer", ["exit 1", "sleep 50"])
def test_a_signal_ends_the_wait_and_the_run_resumes(lab, prepare, answer):
    prepare()
    refusing = hook(lab, COUNT + answer)
    with lab.spawn("run", "-e", "exp") as process:
        wait_for(lambda: lines("pushes"))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    assert process.returncode and not lines("launches")
    refusing.unlink()
    ran = lab.step("run", "--json").json
    assert (ran["closed"], ran["lost"], lines("launches")) == ("complete", 0, 4)


@pytest.mark.parametrize("loss", ["deleted", "emptied", "read-only"])
def test_a_run_whose_witness_is_gone_is_decided_at_lower_trust(lab, prepare, short_pauses, loss):
    prepare()
    hook(lab, COUNT + "[ $push -le 2 ]")
    warning = lab.step("run", status=3).err
    assert "`governor decide -e exp --close`" in warning and "to resume" not in warning
    lab.git(".", "clone", "-q", "witness.git", "clone")
    if loss != "read-only":
        shutil.rmtree("witness.git")
        if loss == "emptied":
            lab.git(".", "init", "-q", "--bare", "witness.git")
        assert "--close`" in lab.step("decide", status=None).err
    assert not lab.records("unwitnessed")

    assert "without it" in lab.step("decide", "--close").out
    assert lab.step("decide", "--json").json["arms"]["skill"]["decision"] == "unresolved"
    assert (lines("launches"), len(lab.records("unwitnessed"))) == (2, 1)
    assert "witness was lost" in Path("exp/runs/main/decision/report.html").read_text()
    for repo in (None, "clone"):
        found = governor.verify("exp", anchor_repo=repo)
        assert found.ok and found.trust.startswith("You must believe the author alone")
        assert "without its witness" in found.trust


def test_closing_keeps_the_trust_of_a_witness_that_answers(lab, prepare, short_pauses):
    prepare()
    refusing = hook(lab, COUNT + "[ $push -le 2 ]")
    lab.step("run", status=3)
    refusing.unlink()
    lab.step("decide", "--close")
    assert "saw no second copy" in governor.verify("exp", anchor_repo="witness.git").trust


def test_a_decision_that_cannot_be_reported_can_be_left_unreported(lab, prepare, short_pauses):
    prepare()
    lab.step("run")
    hook(lab, "exit 1")
    assert "--close`" in lab.step("decide", status=3).err
    lab.step("decide", status=3)
    lab.step("decide", "--close")
    lab.step("decide")
    assert [run.unreported for run in governor.witness("witness.git").runs] == [True]
