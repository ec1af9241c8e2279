"""What bubblewrap keeps from a trial, beside the experiment's own files."""

import os
import tempfile
from pathlib import Path

from tests.support.lab import needs_bubblewrap, wait_for


def test_trials_that_run_together_see_nothing_of_each_other(lab):
    needs_bubblewrap()
    script = """\
        touch mark-$GOVERNOR_SEED /tmp/mark-$GOVERNOR_SEED ~/mark-$GOVERNOR_SEED
        until [ -e go ]; do sleep 0.02; done
        find /box /tmp /home /var /run /proc/*/cwd/ -maxdepth 4 -name 'mark-*' -printf '%f\\n' | sort -u
        grep -l "GOVERNOR_SEED" /proc/*/environ | xargs cat | tr '\\0' '\\n' | grep ^GOVERNOR_SEED | sort -u
    """
    lab.plan(script, cases=1, repeats=1, isolation="bubblewrap")
    lab.prepare()
    scratch = Path(tempfile.gettempdir())
    with lab.spawn("run", "-e", "exp", "--allow-live", "--jobs", 2) as process:
        wait_for(lambda: len(list(scratch.glob("*/home/mark-*"))) == 2)
        for work in list(scratch.glob("*/work")):
            (work / "go").touch()
        assert process.wait() == 0
    answers = {lab.text(trial.answer) for trial in lab.state().trials.values()}
    assert len(answers) == 2
    for answer in answers:
        mark, seed = answer.split()
        assert mark.removeprefix("mark-") == seed.removeprefix("GOVERNOR_SEED=")


def test_a_check_gets_no_login_and_none_of_the_agents_home(lab, monkeypatch):
    needs_bubblewrap()
    for name in ("CODEX_API_KEY", "SERVICE_TOKEN"):
        monkeypatch.setenv(name, "dummy-0123456789")
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["SERVICE_TOKEN"]'
    case = 'checks = [{ run = "cat /proc/*/environ; ls -A ~" }]'
    script = "echo $SERVICE_TOKEN | tee ~/saved-login"
    lab.plan(script, cases=1, repeats=1, isolation="bubblewrap", agent=agent, case=case)
    lab.audit()
    trial = lab.state().trials["c1/baseline/1"]
    seen = lab.text(trial.scored.checks[0].output)
    assert "SERVICE_TOKEN" in lab.text(trial.answer) and "GOVERNOR_ANSWER" in seen
    assert not any(word in seen for word in ("SERVICE_TOKEN", "CODEX_API_KEY", "saved-login"))


def test_a_trial_cannot_change_the_toolchains_that_it_is_shown(lab, monkeypatch):
    needs_bubblewrap()
    tool = lab.write("bin/tool", "#!/bin/sh\necho works", 0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    lab.plan(f"echo false >> {tool}; tool", cases=1, repeats=1, isolation="bubblewrap")
    lab.audit()
    assert {lab.text(trial.answer) for trial in lab.state().trials.values()} == {"works\n"}
    assert "false" not in tool.read_text()
