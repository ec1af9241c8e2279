"""The released governor and this one, each on the other's evidence."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import reviewing
from tests.support.chat_server import chat_server, completion
from tests.support.lab import GOVERNOR, KNOWS, ROOT, USAGE, needs, snapshot, wait_for

RELEASE = "f59906109bcf83dcae0f4faa2f0243ea5d0f6363"
AUDIT = ("audit", "plan.toml", "--output", "exp", "--allow-live")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The release's own code. Its dependencies are borrowed from this environment."""
    git, folder = [needs("git"), "-C", ROOT], tmp_path_factory.mktemp("released")
    if subprocess.run([*git, "cat-file", "-e", RELEASE], capture_output=True).returncode:
        pytest.skip(f"this checkout's history lacks the released commit {RELEASE}")
    source = folder / "source.tar"
    subprocess.run([*git, "archive", "--prefix=source/", "--output", source, RELEASE], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"]
    subprocess.run([*pip, "--no-build-isolation", "--target", folder / "lib", source], check=True)
    return folder / "lib"


class Released:
    def __init__(self, lab, library):
        self.lab, self.env = lab, os.environ | {"PYTHONPATH": str(library)}
        where = [sys.executable, "-c", "import governor; print(governor.__file__)"]
        assert subprocess.check_output(where, env=self.env, text=True).startswith(str(library))

    def __call__(self, *words, status=0):
        done = subprocess.run([*GOVERNOR, *words], env=self.env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def killed_when(self, condition, *words):
        with self.lab.spawn(*words, env=self.env) as process:
            try:
                wait_for(condition)
            finally:
                process.kill()


@pytest.fixture
def released(lab, installed):
    return Released(lab, installed)


def finish(lab, released, *steps):
    """Takes the steps with today's code. The run must end as kept, and in format 1 throughout."""
    begun = {
        path: data
        for path, data in snapshot("exp/ledger").items()
        if path.with_suffix(".dsse").name in os.listdir("exp/ledger")
    }
    lab.step("verify")
    lab.step("status")
    for step in steps:
        lab.step(*step)
    assert lab.step("decide", "--json").json["arms"]["skill"]["decision"] == "keep"
    assert "skill: keep" in lab.step("report", "--format", "markdown", "--output", "-").out
    assert begun.items() <= snapshot("exp/ledger").items()
    assert {record["format"] for record in lab.records()} == {1}
    lab.step("export", "--output", "out")
    for folder in ("exp", "out"):
        head = lab.governor("verify", "-e", folder, "--json").json["head"]
        released("verify", "-e", folder, "--expect-head", head)


def test_a_decided_experiment(lab, released):
    lab.plan(cases=3)
    theirs = json.loads(released(*AUDIT, "--json"))["arms"]["skill"]
    assert theirs.items() <= lab.step("decide", "--json").json["arms"]["skill"].items()
    for name in ("r.html", "r.md", "r.xml"):
        released("report", "-e", "exp", "--output", name)
        lab.step("report", "--output", name)
    finish(lab, released)


def test_a_run_that_was_killed_half_way(lab, released):
    calls = lab.write("calls", "")
    fifth_hangs = f'echo >> "{calls}"; [ $(wc -l < "{calls}") = 5 ] && sleep 60\n'
    lab.plan(USAGE + fifth_hangs + KNOWS, cases=3)
    released.killed_when(lambda: calls.stat().st_size == 5, *AUDIT)
    assert lab.state().sealed == 4
    finish(lab, released, ("run", "--allow-live"))
    assert calls.stat().st_size == 12 + 1


def test_a_pending_review(lab, released):
    lab.plan(reviewing.ANSWERS, cases=3, case="", tables="[review]")
    released("prepare", "plan.toml", "--output", "exp")
    released("run", "-e", "exp", "--allow-live")
    released("blind", "-e", "exp")
    verdict = lab.write("verdict.json", json.dumps(reviewing.verdict(lab)))
    lab.step("verdict", verdict)
    back = reviewing.verdict(lab) | {"withdrawn": [reviewing.packet(lab)["items"][0]["id"]]}
    words = ("verdict", "-e", "exp", lab.write("back.json", json.dumps(back)), "--reason", "unsure")
    assert "format 1" in lab.refused(*words)
    finish(lab, released, ("blind",), ("decide", "--verdict", verdict))


def test_a_review_that_the_judge_had_half_done(lab, released):
    def judge(body):
        if len(server.requests) == 5:
            wait_for(lab.folder.joinpath("killed").exists)
            return None
        question = body["messages"][-1]["content"]
        first_knows = question.rindex("Port 7431.") < question.rindex("No idea.")
        return completion(json.dumps({"winner": "A" if first_knows else "B"}))

    with chat_server(judge) as server:
        table = f'[judge]\nkind = "chat"\nmodel = "j"\nbase_url = "{server.url}"'
        lab.plan(reviewing.ANSWERS, cases=3, case="", tables=table)
        released.killed_when(lambda: len(server.requests) == 5, *AUDIT)
        lab.write("killed", "")
        finish(lab, released, ("judge", "--allow-live"))
    assert len(server.requests) == 12 + 1


@pytest.mark.parametrize("earlier_run", [False, True])
def test_the_released_verifier_says_only_that_format_2_is_newer(lab, released, earlier_run):
    lab.plan()
    if earlier_run:
        released(*AUDIT)
    lab.audit()
    assert {record["format"] for record in lab.records()} == ({1, 2} if earlier_run else {2})
    lab.step("export", "--output", "out")
    for folder in ("exp", "out"):
        lab.governor("verify", "-e", folder)
        problems = json.loads(released("verify", "-e", folder, "--json", status=1))["problems"]
        assert {problem["kind"] for problem in problems} == {"newer-format"}
