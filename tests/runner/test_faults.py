import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter

import psutil
import pytest

from tests.support.lab import GOVERNOR, KNOWS, USAGE, needs, wait_for

QUICK = "[budget]\nbackoff_seconds = 0.01"

# For each line "N WORDS", forks the command line and prints how it ended. The child kills itself at
# the Nth step towards durability that would leave other files behind than the step before.
DYING = """
import os, signal, sys
import cryptography.hazmat.primitives.serialization, jinja2, psutil
import governor.pipeline.audit
from governor.cli import main

def dying(real):
    def step(*arguments, **options):
        global left, before
        now = [(place, sorted(names)) for place, _, names in os.walk(words[3])]
        left, before = left - (now != before), now
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(*arguments, **options)
    return step

os.fsync, os.replace = dying(os.fsync), dying(os.replace)
for line in sys.stdin:
    point, *words = line.split()
    left, before = int(point), None
    if not os.fork():
        os.dup2(2, 1)
        main(words)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def outcomes(lab):
    return Counter(attempt.call and attempt.call.outcome for attempt in lab.state().attempts)


def test_a_passing_fault_is_retried_and_every_attempt_is_kept(lab):
    flaky = f"mkdir {lab.folder}/$GOVERNOR_SEED 2>/dev/null && exit 75\n"
    lab.plan(flaky + USAGE + KNOWS, cases=3, tables=QUICK)
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["cost_ratio"]) == ("keep", 1)
    assert outcomes(lab) == {"infrastructure": 12, "finished": 12}


def test_retries_back_off_and_a_lost_trial_is_missing_not_zero(lab):
    script = "grep -q 1 && test -d .agents && exit 75\n" + USAGE + KNOWS
    lab.plan(script, repeats=1, tables="[budget]\nbackoff_seconds = 0.2")
    arm = lab.audit()["arms"]["skill"]
    times = [attempt.start.elapsed for attempt in lab.state().trials["c1/skill/1"].attempts]
    assert len(times) == 3 and times[1] - times[0] >= 0.2 and times[2] - times[1] >= 0.6
    assert (arm["missing"], arm["treatment"]) == (1, {"total": 1, "known": 1})


def test_an_outage_pauses_the_run_before_it_uses_up_every_trial(lab):
    lab.plan(f"test -e {lab.folder}/up || exit 75\n" + USAGE + KNOWS, cases=5, tables=QUICK)
    lab.prepare()
    assert "3 in a row" in lab.run(status=3).err
    lab.write("up", "")
    assert lab.run("--json").json["lost"] == 3


def test_a_run_that_loses_every_trial_says_so_however_small_it_is(lab):
    lab.plan("exit 75", cases=1, repeats=1, tables=QUICK)
    lab.prepare()
    for _ in range(2):
        assert "every trial was lost to faults: asked to be tried" in lab.run(status=3).err
    assert outcomes(lab) == {"infrastructure": 6}


def test_a_repeated_conversation_id_is_an_error(lab):
    lab.plan("""echo '{"conversation_id": "same"}' > $GOVERNOR_USAGE""")
    lab.prepare()
    assert "conversation id same was used before" in lab.run(status=3).err
    assert outcomes(lab) == {"finished": 1, "infrastructure": 1}


def stalling(lab, mark):
    """The third call, the first time round, sleeps for long."""
    log = lab.folder / "calls"
    script = f"echo $GOVERNOR_SEED >> {log}\n[ $(wc -l < {log}) = 3 ] && touch ~/login && exec sleep {mark}\n"
    lab.plan(script + USAGE + KNOWS, cases=3)
    lab.prepare()
    process = lab.spawn("run", "-e", "exp", "--allow-live")
    found = wait_for(
        lambda: [p for p in psutil.Process(process.pid).children(True) if _is_sleep(p, mark)]
    )
    return process, found[0], log


def _is_sleep(process, mark):
    try:
        return process.cmdline() == ["sleep", mark]
    except psutil.Error:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_pauses_the_run_and_leaves_nothing_behind(lab, number):
    process, agent, log = stalling(lab, "300.1")
    assert "another governor" in lab.refused("run", "-e", "exp", "--allow-live")
    assert lab.step("verify", "--json").json["runs"]["main"]["state"] == "open"
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    assert (
        process.returncode == (-9 if number == signal.SIGKILL else 3) and "Traceback" not in errors
    )
    assert ("to resume" in errors) == (number != signal.SIGKILL)
    wait_for(lambda: not _is_sleep(agent, "300.1") and not os.listdir(tempfile.gettempdir()))
    assert lab.step("verify", "--json").json["runs"]["main"] == {
        "state": "open",
        "planned": 12,
        "sealed": 2,
        "attempts": 3,
        "runner": "author",
    }
    lab.step("run")
    assert outcomes(lab) == {"finished": 12, "interrupted": 1}
    assert sorted(Counter(log.read_text().split()).values()) == [1] * 11 + [2]


def test_the_next_start_clears_what_a_killed_janitor_could_not(lab):
    process, agent, _ = stalling(lab, "300.2")
    for child in psutil.Process(process.pid).children():
        if "governor.agents.sandbox.cleanup" in child.cmdline():
            child.kill()
    process.kill()
    process.communicate()
    roots = [
        os.path.join(tempfile.gettempdir(), name) for name in os.listdir(tempfile.gettempdir())
    ]
    assert roots and all(os.stat(root).st_mode & 0o77 == 0 for root in roots)
    lab.step("run")
    assert not os.listdir(tempfile.gettempdir()) and not _is_sleep(agent, "300.2")


def test_the_decision_is_also_given_with_interrupted_trials_missing(lab):
    process, _, _ = stalling(lab, "300.3")
    process.terminate()
    process.communicate()
    lab.step("run")
    arm = lab.step("decide", "--json").json["arms"]["skill"]
    assert (arm["decision"], arm["without_interrupted"]) == ("keep", "unresolved")
    assert "With interrupted trials counted as missing: unresolved." in arm["cautions"]


def test_a_kill_during_the_checks_costs_no_call(lab):
    check = f"test -e {lab.folder}/again || {{ touch {lab.folder}/again; sleep 300; }}"
    lab.plan(case=f'checks = [{{ run = "{check}" }}]', cases=1, repeats=1)
    lab.prepare("--skip-checks")
    process = lab.spawn("run", "-e", "exp", "--allow-live")
    wait_for((lab.folder / "again").exists)
    process.kill()
    process.communicate()
    assert "unscored" in lab.step("status").out
    lab.step("run")
    assert outcomes(lab) == {"finished": 2} and len(lab.records("score")) == 2


@pytest.fixture
def die_at(lab):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DYING], text=True, **pipes) as forker:

        def status(point, words):
            print(point, *words, file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        yield status


@pytest.mark.parametrize("offset", range(2))
def test_a_kill_at_any_step_of_an_audit_leaves_evidence_that_verifies_and_resumes(
    lab, die_at, offset
):
    log = lab.folder / "calls"
    case = 'checks = [{ run = "echo $$; grep -q 7431 $GOVERNOR_ANSWER" }]'
    script = f"echo $GOVERNOR_SEED >> {log}\n" + USAGE + KNOWS
    lab.plan(script, cases=1, repeats=1, case=case, tables='[decision]\ncost = "none"')
    for point in range(offset, 1000, 2):
        lab.exp = lab.folder / f"exp{point}"
        log.write_text("")
        words = ["audit", "plan.toml", "--output", lab.exp.name, "--allow-live"]
        if (status := die_at(point, words)) == 0:
            break
        assert status == -9
        sealed = any(lab.exp.glob("ledger/*.dsse"))
        if sealed:
            lab.governor("verify", "-e", lab.exp)
        finished = outcomes(lab)["finished"] if sealed else 0
        done = log.read_text().split()[:finished]
        lab.governor(*(["decide", "-e", lab.exp] if sealed and lab.state().decision else words))
        lab.governor("verify", "-e", lab.exp)
        run, calls = lab.state(), log.read_text().split()
        assert (run.id, run.decision.result.arms["skill"].decision) == ("main", "keep")
        assert all(calls.count(seed) == 1 for seed in done) and len(calls) <= len(run.attempts) <= 3
    assert point > 50


def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(lab):
    if subprocess.run([needs("unshare"), "-rm", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    lab.plan("head -c 30000 /dev/urandom > file\n" + USAGE + KNOWS, cases=3)
    governor = " ".join(GOVERNOR)
    script = f"""
        mkdir disk; mount -t tmpfs -o size=200k none disk; {governor} prepare plan.toml -o disk/exp
        for size in 204 250 290 330 9000; do
          {governor} run -e disk/exp --allow-live; echo status $?
          {governor} verify -e disk/exp > /dev/null; echo verified $?
          mount -o remount,size=${{size}}k disk
        done
        {governor} run -e disk/exp; cp -r disk/exp exp
    """
    ran = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)
    assert (ran.stdout.count("status 3"), ran.stdout.count("verified 0")) == (5, 5), ran
    assert "No space left" in ran.stderr and "Traceback" not in ran.stderr
    assert lab.state().close.reason == "complete"
    lab.step("verify")
