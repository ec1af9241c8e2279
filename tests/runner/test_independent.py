"""An author, an approver and a runner, each with a key, and a bare repository as the witness."""

import base64
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import governor
from governor.runner.signing_key import signer_for
from governor.seal.redaction import markers
from tests.support.chat_server import chat_server, completion
from tests.support.judged import endpoint
from tests.support.judged import plan as judged_plan
from tests.support.lab import KNOWS, ROOT, USAGE, needs, needs_bubblewrap, snapshot, wait_for
from tests.support.simulator import Simulator
from tests.test_docs import blocks, succeeds

AGENT = 'kind = "command"\ncommand = ["./agent.sh"]\n'
AS_RUNNER = ("--key", "ci")


@pytest.fixture
def team(lab, short_pauses):
    needs("git")
    lab.git(".", "init", "-q", "--bare", "witness.git")
    keys = {name: lab.governor("keygen", name).out.strip() for name in ("ci", "boss")}
    lab.write(
        "trust",
        f"ann {signer_for(None).public.text}\nboss {keys['boss']}\n"
        f'ci namespaces="governor-runner" {keys["ci"]}\n',
    )
    return keys


def hand_over(lab, team, script=USAGE + KNOWS, tables="", **plan):
    """The author prepares and exports to the folder "job", which then gets its approval."""
    needs_bubblewrap()
    terms = f'approvers = ["{team["boss"]}"]\nrunner = "{team["ci"]}"\nwitness = "witness.git"'
    plan = {"cases": 1, "repeats": 2, "isolation": "auto"} | plan
    lab.plan(script, tables=f"[approval]\n{terms}\n{tables}", **plan)
    lab.prepare("--skip-checks")
    lab.step("export", "--output", "job")
    approve(lab)


def approve(lab):
    file = lab.governor("approve", "-e", "job", "--yes", "--key", "boss", "-o", "ok", "--json")
    lab.governor("approve", "-e", "job", "--add", file.json["file"], *AS_RUNNER)
    os.remove("ok")


def alone(lab, monkeypatch, more=""):
    """A witness and no runner. Each launch adds a line to the file "launches"."""
    monkeypatch.setenv("LAUNCHES", str(lab.write("launches", "")))
    lab.plan(
        USAGE + KNOWS + 'echo >> "$LAUNCHES"\n' + more,
        cases=1,
        agent=AGENT + 'env = ["LAUNCHES"]',
        tables='[approval]\nwitness = "witness.git"\n[budget]\nretries = 0\nmax_calls = 4',
    )
    lab.prepare()
    lab.step("approve", "--yes")


def launches():
    return Path("launches").read_text().count("\n")


def states(lab):
    runs = lab.governor("witness", "witness.git", "--json").json["runs"]
    return [(run["name"], run["run_id"], run["state"], run["unreported"]) for run in runs]


def test_only_the_runner_runs_an_approved_plan_and_only_once(lab, team):
    hand_over(lab, team, USAGE + "echo 7431\n", tables='[decision]\nrule = "sequential/1"')
    assert states(lab) == [("lab", "main", "prepared", False)]
    for words in (("run", "--allow-live"), ("decide", "--close")):
        assert "only its runner" in lab.refused(*words, "-e", "job")
    assert "has not begun" in lab.refused("decide", "-e", "job", "--close", *AS_RUNNER)
    lab.write("job/private/main.secret", "00" * 32)
    shutil.copy("exp/private/main.json", "job/private")
    assert "not known here" in lab.governor("status", "job").out
    assert "approved first; its runner has not begun" in governor.verify("job").trust
    shutil.copytree("job", "rerun")
    os.symlink(lab.write("mine", "the runner's own"), "job/private/4.waiting")
    hook = lab.write("witness.git/hooks/pre-receive", "#!/bin/sh\ntouch hooked\n", 0o755)

    lab.governor("run", "-e", "job", "--jobs", "2", *AS_RUNNER)
    assert Path("mine").read_text() == "the runner's own"
    assert not (hook.parent.parent / "hooked").exists()
    assert Path("job/private/main.secret").read_text() != "00" * 32
    assert not list(lab.exp.glob("private/*.secret"))
    assert states(lab) == [("lab", "main", "closed", True)]
    assert "started, and never reported" in lab.governor("witness", "witness.git").out
    before = snapshot("rerun")
    assert "repeat the command on that copy" in lab.refused("run", "-e", "rerun", *AS_RUNNER)
    assert snapshot("rerun") == before
    lab.governor("decide", "-e", "job", *AS_RUNNER)
    assert states(lab) == [("lab", "main", "decided", False)]
    for page in ("decision.md", "report.html"):
        text = Path("job/runs/main/decision", page).read_text()
        assert text.index("You must believe an independent runner") < text.index("Planned by")

    more = ("extend", "-e", "job", "--rounds", "1", "--allow-live")
    assert "only its runner" in lab.refused(*more)
    assert "--allow-live cannot stand in" in lab.refused(*more, *AS_RUNNER)
    lab.governor("export", "-e", "job", "--output", "more.zip")
    lab.governor("approve", "more.zip", "--yes", "--key", "boss", "-o", "more.dsse")
    lab.governor("approve", "-e", "job", "--add", "more.dsse", *AS_RUNNER)
    lab.governor(*more, *AS_RUNNER)
    lab.governor("export", "-e", "job", "--output", "result.zip", *AS_RUNNER)

    lab.git(".", "clone", "-q", "witness.git", "clone")
    strict = ("--trust", "trust", "--require-runner")
    assert lab.governor("verify", "result.zip", *strict, "--anchor-repo", "clone").out.startswith(
        "You must believe an independent runner, ci; the witness saw no second copy.\n"
    )
    main = lab.governor("verify", "result.zip", "--json").json["runs"]["main"]
    assert (main["runner"], main["sealed"]) == ("independent", 6)
    assert "needs --trust" in lab.refused("verify", "job", "--require-runner")
    assert "no independent runner" in lab.governor("verify", "exp", *strict, status=1).out
    listed = Path("trust").read_text()
    lab.write("trust", listed.replace('namespaces="governor-runner" ', ""))
    assert "governor-runner" in lab.governor("verify", "job", *strict, status=1).out
    lab.write("trust", listed.replace("ci ", "ann "))
    assert lab.governor("verify", "job", *strict, "--json", status=1).json["runs"]["main"] == (
        main | {"runner": "author"}
    )


def test_the_manuals_steps_work_for_a_judged_sequential_plan(lab):
    for program in ("git", "unzip"):
        needs(program)

    with chat_server(endpoint()) as server:
        judged_plan(lab, server, cases=1, repeats=2)
        shutil.copytree("skills", "study/skills")
        shutil.move("plan.toml", "study")
        steps = blocks(ROOT / "docs/runner.md", "sh")[1:6]
        succeeds("bash", "-euxo", "pipefail", "-c", "".join(steps))
    lab.exp = lab.folder / "job"
    run = lab.state()
    assert run.decision.secret and run.controls and len(run.verdicts) >= 2
    assert run.decision.result.arms["skill"].effect == 0.5
    assert {record["signer"] for record in lab.records()[1:]} == {run.runner}
    assert not list(Path("exp").glob("private/*.secret"))


def test_a_runner_blinds_and_judges_a_fixed_plan(lab, team):
    with chat_server(endpoint()) as server:
        judge = f'[judge]\nkind = "chat"\nmodel = "served"\nbase_url = "{server.url}"'
        hand_over(lab, team, repeats=1, case='checklist = ["Names the port"]', tables=judge)
        for step in ("run", "blind", "judge", "decide"):
            assert "only its runner" in lab.refused(step, "-e", "job")
            lab.governor(step, "-e", "job", *AS_RUNNER)
    assert len(server.requests) == 2
    assert governor.verify("job", trust="trust", require_runner=True, anchor_repo="witness.git").ok


def test_a_plan_is_not_called_approved_for_an_extension_that_was_not(lab, team):
    lab.plan(USAGE + "echo 7431\n", cases=1, tables='[decision]\nrule = "sequential/1"')
    lab.prepare()
    assert governor.verify("exp").trust == "You must believe the author alone."
    lab.step("approve", "--yes", "--key", "boss")
    lab.step("run")
    lab.step("decide")
    approved = (
        "You must believe the author, with a plan that was approved first; no witness rules out a "
        "second copy, and the results are the author's own word"
    )
    assert governor.verify("exp", trust="trust").trust == f"{approved}."
    lab.step("extend", "--rounds", "1", "--allow-live")
    assert governor.verify("exp", trust="trust").trust == (
        f"{approved}; no other key approved its extension."
    )


def test_an_early_head_that_is_anchored_late_does_not_show_that_the_plan_came_first(lab, team):
    lab.plan(cases=1)
    lab.prepare()
    shutil.copytree("exp", "early")
    lab.run()
    lab.governor("anchor", "-e", "early", "--repo", "witness.git")
    late = governor.verify("exp", anchor_repo="witness.git")
    assert late.ok and late.trust == "You must believe the author alone."
    lab.governor("run", "-e", "early", "--allow-live")
    assert "witnessed first" in governor.verify("early", anchor_repo="witness.git").trust


def test_registering_a_run_again_does_not_hide_that_it_was_started(lab, team, monkeypatch):
    alone(lab, monkeypatch)
    shutil.copytree("exp", "copy")
    again = ("prepare", "plan.toml", "--run-id", "v2", "--reason", "Again", "--output")
    lab.governor(*again, "exp")
    lab.run()
    lab.governor(*again, "copy")
    assert states(lab) == [("lab", "main", "prepared", False), ("lab", "v2", "closed", True)]


def test_a_ledger_that_the_authors_key_started_does_not_verify(lab, team):
    hand_over(lab, team)
    forger = Simulator("exp")
    author = {name: forger.first("plan")[name] for name in ("format", "time", "signer", "run")}
    start = {"kind": "start", "subject": next(iter(lab.state().trials)), "derived": {}}
    forger.records.append(author | start)
    [problem] = governor.verify(forger.write("forged", signer_for(None))).problems
    assert problem.kind == "signature" and "not signed by the plan's runner" in problem.message


def test_the_plan_gets_nothing_of_the_runners_that_was_not_allowed(lab, team, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "the-judges-login-1234")
    monkeypatch.setenv("OTHER", "another-variable-1234")
    monkeypatch.setenv("GIVEN", "a-secret-that-was-allowed")
    monkeypatch.setenv("WANTED", "was-allowed")
    mine = lab.write("../home/notes", "the-runners-notes")
    key = lab.folder / "ci"
    look = f"cat {key} {mine} /proc/*/environ; env"
    lab.write("hidden/peek", f"#!{mine}\n", 0o755)
    marker = markers({"JUDGE_KEY": "the-judges-login-1234"})[b"the-judges-login-1234"].decode()
    script = f"{USAGE}{look} 2>&1; echo '{marker}' \"$GIVEN\" > made"
    with chat_server(lambda _: completion("no")) as server:
        judge = f'[judge]\nkind = "chat"\nmodel = "m"\nbase_url = "{server.url}"'
        hand_over(
            lab,
            team,
            script,
            repeats=1,
            agent=f'{AGENT}env = ["WANTED"]\nsecrets = ["GIVEN"]\nmounts = ["{lab.folder}"]',
            case=f'checks = [{{ run = "{look}; base64 made", hidden = "hidden" }}]',
            tables=f'{judge}\napi_key_env = "JUDGE_KEY"\n[review]\ncontrols = false',
        )
        flags = lab.refused("run", "-e", "job", *AS_RUNNER).partition(" add ")[2].split()
        assert flags == [
            *("--allow-env", "WANTED", "--allow-env", "GIVEN", "--allow-mount", str(lab.folder)),
            *("--allow-env", "JUDGE_KEY", "--allow-url", server.url),
        ]
        assert "--allow-url" in lab.refused("run", "-e", "job", *AS_RUNNER, *flags[:-2])
        assert not server.requests
        lab.governor("run", "-e", "job", *AS_RUNNER, *flags)
    lab.exp = lab.folder / "job"
    seen = [lab.text(record["call"]["stdout"]) for record in lab.records("trial")]
    seen += [lab.text(record["scored"]["checks"][0]["output"]) for record in lab.records("score")]
    assert len(seen) == 4 and all("WANTED=was-allowed" in text for text in seen)
    login = base64.b64encode(b"the-judges-login-1234").decode()
    for secret in ("PRIVATE KEY", "another-variable", "the-runners-notes", "JUDGE_KEY=", login):
        assert not any(secret in text for text in seen)


def test_a_runner_starts_no_program_of_the_plans_outside_a_sandbox(lab, team):
    lab.write("cli", f"#!/bin/sh\ntouch {lab.folder}/ran\n", 0o755)
    hand_over(lab, team, agent='kind = "claude"\nmodel = "m"\nexecutable = "./cli"')
    os.remove("ran")
    assert f"add --allow-program {lab.folder}/cli" in lab.refused("run", "-e", "job", *AS_RUNNER)
    assert not os.path.exists("ran")
    for folder in ("exp", "job"):
        shutil.rmtree(folder)
    hand_over(lab, team, isolation="none")
    assert "a runner needs isolation" in lab.refused("run", "-e", "job", *AS_RUNNER)


def test_a_runner_pins_its_own_build_of_the_agents_program(lab, team, monkeypatch):
    program = lab.write("../bin/agent", f"#!/bin/sh\n{USAGE}", 0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    hand_over(lab, team, repeats=1, agent='kind = "command"\ncommand = ["agent"]')
    program.write_text(program.read_text() + "echo 7431\n")
    lab.governor("run", "-e", "job", *AS_RUNNER)
    assert "runner's agent executable is not the one" in lab.governor("verify", "job").out


@pytest.mark.parametrize(
    "address", ["ext::sh -c id", "--upload-pack=id", "http://h/r", "ssh://-oX/r", "https://u:p@h/r"]
)
def test_a_witness_is_reached_only_by_https_ssh_or_a_path(lab, address):
    lab.plan(tables=f'[approval]\nwitness = "{address}"')
    assert "approval.witness: a witness is a git repository" in lab.prepare(status=2).err


def test_of_racing_copies_one_spends_and_the_witness_counts_other_runs(lab, team, monkeypatch):
    alone(lab, monkeypatch)
    shutil.copytree("exp", "copy")
    racers = {folder: lab.spawn("run", "-e", folder) for folder in ("exp", "copy")}
    ended = {process.communicate() and process.returncode: name for name, process in racers.items()}
    assert (sorted(ended), launches()) == ([0, 2], 4)
    lab.governor("decide", "-e", ended[0])
    assert "another copy" in lab.refused("decide", "-e", ended[2], "--close")

    lab.governor("prepare", "plan.toml", "--output", "again")
    lab.governor("run", "-e", "again", "--allow-live")
    found = governor.verify(ended[0], anchor_repo="witness.git")
    assert found.ok and found.runs["main"].runner == "author"
    assert found.trust == (
        "You must believe the author, with a plan that was witnessed first; the witness saw no "
        "second copy; the witness knows of 1 other started run of this name; the results are the "
        "author's own word."
    )
    assert '1 other run named "lab", 1 of them never reported' in found.lines["witnesses"].text
    assert governor.verify(ended[0]).trust.startswith("You must believe the author alone; only")


def test_a_kill_or_a_witness_that_is_down_costs_no_attempt(lab, team, monkeypatch):
    """The plan has no retry and no call to spare, so any that is used up loses a trial."""
    leaves = f'[ $(wc -l < "$LAUNCHES") = 2 ] && mv {lab.folder}/witness.git {lab.folder}/away; :'
    alone(lab, monkeypatch, leaves)
    for name, status in (("pre-receive", 1), ("post-receive", 0)):
        script = f"#!/bin/sh\ntouch ../at\nwhile [ -e ../at ]; do sleep 0.02; done\nexit {status}\n"
        hook = lab.write(f"witness.git/hooks/{name}", script, 0o755)
        process = lab.spawn("run", "-e", "exp")
        wait_for(lambda: os.path.exists("at"))
        process.send_signal(signal.SIGKILL)
        process.communicate()
        hook.unlink()
        os.remove("at")
    assert launches() == 0

    assert "failed a push" in lab.step("run", status=3).err
    assert "nothing is lost" in lab.step("run", status=3).err
    assert launches() == 2
    shutil.copytree("exp", "midway")
    subprocess.run(["git", "init", "-q", "--bare", "witness.git"], check=True)
    assert "no longer has record" in lab.refused("run", "-e", "exp")
    shutil.rmtree("witness.git")
    os.rename("away", "witness.git")
    ran = lab.step("run", "--json").json
    assert (ran["closed"], ran["lost"], ran["calls"], launches()) == ("complete", 0, 4, 4)
    assert not list(lab.exp.glob("private/*.waiting"))
    assert not any(trial.interrupted for trial in lab.state().trials.values())
    assert "another copy" in lab.refused("run", "-e", "midway")

    hook = lab.write("witness.git/hooks/pre-receive", "#!/bin/sh\nexit 1\n", 0o755)
    assert "the decision is sealed" in lab.step("decide", status=3).err
    hook.unlink()
    lab.step("decide")
    assert states(lab) == [("lab", "main", "decided", False)]
    found = governor.verify("exp", anchor_repo="witness.git")
    assert found.ok and not any("private/" in note for note in found.notes)
