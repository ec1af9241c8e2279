"""Git 3.0's defaults, turned on in a recent git: SHA-256, reftable, and bare repositories by name."""

import os

import pytest

import governor
from tests.runner.test_https_witness import LOGIN, address  # noqa: F401
from tests.support.lab import KNOWS, ROOT, USAGE, needs, needs_bubblewrap

DEFAULTS = """\
[safe]
bareRepository = explicit
[init]
defaultObjectFormat = sha256
defaultRefFormat = reftable
"""


@pytest.fixture
def git_3(lab, monkeypatch):
    program = needs(str(ROOT / ".tools/git/bin/git"))
    monkeypatch.setenv("PATH", f"{os.path.dirname(program)}{os.pathsep}{os.environ['PATH']}")
    lab.write("../home/.gitconfig", DEFAULTS)


def audit_with_witness(lab, witness):
    lab.plan(cases=1, repeats=1, tables=f'[approval]\nwitness = "{witness}"')
    assert "warning: the witness" not in lab.prepare().err
    lab.run()
    lab.step("decide")
    lab.git(".", "clone", "-q", "witness.git", "clone")
    for repo in (witness, "clone"):
        assert [run.state for run in governor.witness(repo).runs] == ["decided"]
    for repo in ("witness.git", "clone"):
        assert "saw no second copy" in governor.verify("exp", anchor_repo=repo).trust


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_a_witness_of_either_hash(lab, git_3, hashing):
    lab.git(".", "init", "-q", "--bare", f"--object-format={hashing}", "witness.git")
    assert os.path.isdir("witness.git/reftable")
    audit_with_witness(lab, "witness.git")


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_sha256_witness_over_https(lab, address, monkeypatch, request, is_recent):  # noqa: F811
    if is_recent:
        request.getfixturevalue("git_3")
    os.rename("witness.git", "unused.git")
    lab.git(".", "init", "-q", "--bare", "--object-format=sha256", "witness.git")
    lab.git(".", "config", "--global", "http.extraHeader", f"Authorization: {LOGIN}")
    audit_with_witness(lab, address)


@pytest.mark.parametrize("kind", [["--bare"], []])
def test_anchors(lab, git_3, kind):
    lab.git(".", "init", "-q", *kind, "anchors")
    lab.plan(cases=1)
    lab.prepare()
    commits = {governor.anchor("exp", repo="anchors").commit for _ in range(2)}
    assert [len(commit) for commit in commits] == [64, 64]
    found = governor.verify("exp", anchor_repo="anchors")
    assert found.ok and found.lines["witnesses"].status == "ok"


@pytest.mark.parametrize("isolation", ["none", "auto"])
def test_a_workspace_from_a_commit_and_the_agents_own_commits(lab, git_3, isolation):
    needs_bubblewrap()
    lab.write("project/notes.txt", "first\n")
    commit = lab.commit("project")
    assert len(commit) == 64
    commits = "echo more >> notes.txt; git commit -qam Work\n"
    check = 'checks = [{ run = "git log --format=%s | grep -x Work && grep first notes.txt" }]'
    workspace = f'workspace = {{ git = "project", rev = "{commit}" }}'
    case = f"{workspace}\n{check}"
    lab.plan(USAGE + KNOWS + commits, cases=1, repeats=1, isolation=isolation, case=case)
    lab.audit()
    checks = [record["scored"]["checks"][0] for record in lab.records("score")]
    assert [check["passed"] for check in checks] == [True, True]
    assert governor.verify("exp").ok
