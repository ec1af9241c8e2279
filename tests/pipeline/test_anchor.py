import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import governor
from governor.runner.signing_key import signer_for
from governor.seal.timestamp import Roots, TimestampRequest
from governor.verifier.experiment import Experiment, read
from tests.support.authority import Authority, serving
from tests.support.lab import snapshot
from tests.support.simulator import Simulator, kinds


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    pytest.importorskip("rfc3161_client")
    return Authority(tmp_path_factory.mktemp("authority"), "own")


@pytest.fixture
def lab(lab):
    lab.plan(cases=2, repeats=1)
    lab.prepare()
    return lab


def stamp(lab, reply, *words, **options):
    with serving(reply) as url:
        return lab.step("anchor", "--tsa", url, "--json", *words, **options)


def witnesses(folder="exp", **options):
    return governor.verify(folder, **options).lines["witnesses"]


def test_a_timestamp_shows_only_that_the_head_existed_by_then(lab, authority):
    head = read("exp").head
    done = stamp(lab, authority.reply, "--tsa-root", authority.root).json
    assert (done["anchored"], done["records"], done["head"]) == (head, 1, read("exp").head)
    lab.run()
    governor.export("exp", "out", withhold=["transcripts", "workspaces", "hidden"])
    line = lab.governor("verify", "-e", "out", "--tsa-root", authority.root, "--json").json
    when = done["time"].replace("T", " ").removesuffix("Z")
    assert line["lines"]["witnesses"] == {
        "status": "ok",
        "text": f"record 1 in existence by {when} UTC, says CN=own-tsa; the key's holder could "
        "have cut or rewritten the ledger; use --expect-head",
    }
    assert witnesses().status == "not checked" and "1 timestamp would need" in witnesses().text

    token = lab.records("anchor")[0]["token"].removeprefix("blake3:")
    extracted = subprocess.check_output(["unzip", "-p", *Path("out/store").iterdir(), token])
    (authority.folder / "token").write_bytes(extracted)
    said = authority.openssl(f"ts -verify -in token -digest {head[7:]} -CAfile root.pem")
    assert b"Verification: OK" in said


def test_a_timestamp_fails_under_another_root_or_for_another_head(lab, authority, tmp_path):
    assert kinds("exp", tsa_root=authority.root) == {"witness"}
    stamp(lab, authority.reply)
    impostor = Authority(tmp_path, "own")
    assert kinds("exp", tsa_root=impostor.root) == {"witness"}
    both = lab.write("both.pem", impostor.root.read_bytes() + authority.root.read_bytes())
    assert kinds("exp", tsa_root=both) == set()

    edited = Simulator("exp")
    edited.first("plan")["frozen"]["plan"]["claim"] = "What I had known all along."
    edited.first("anchor")["head"] = Experiment(edited.write("forged", signer_for(None))).heads[0]
    edited.write("forged", signer_for(None))
    assert kinds("forged") == set()
    (problem,) = governor.verify("forged", tsa_root=authority.root).problems
    assert problem.kind == "witness" and "timestamp of something else" in problem.message


def test_a_timestamp_exposes_a_backdated_launch(lab, authority):
    lab.run()
    edited, signer = Simulator("exp"), signer_for(None)
    edited.first("plan")["frozen"]["plan"]["approval"]["expires"] = "2020-01-02T00:00:00Z"
    for record in edited.records:
        record["time"] = "2020-01-01T00:00:00Z"
    edited.records, later = edited.records[:2], edited.records[2:]
    edited.write("late", signer)
    with serving(authority.reply) as url:
        governor.anchor("late", tsa=url)
    stamped = Simulator("late")
    edited.objects |= stamped.objects
    edited.records += [stamped.records[-1], *later]
    for record in edited.all("trial"):
        record["start"] += 1
    assert kinds(edited.write("late", signer)) == set()
    (problem,) = governor.verify("late", tsa_root=authority.root).problems
    assert "after its approval expired" in problem.message


def test_a_bad_reply_is_not_recorded(lab, authority, tmp_path):
    before, manifest = snapshot("exp"), (lab.exp / "ledger/000001-plan.json").read_bytes()
    for reply, cause in [
        (lambda _: 503, "status 503"),
        (lambda _: None, "did not answer"),
        (lambda _: b"<html>Sign in</html>", "not a granted RFC 3161"),
        (lambda _: bytes(1 << 20), "is over"),
        (lambda query: authority.reply(query, "refusing"), "not a granted|refusal"),
        (lambda _: authority.reply(TimestampRequest(b"another").body), "something else"),
        (lambda _: authority.reply(TimestampRequest(manifest).body), "another request"),
        (Authority(tmp_path, "other").reply, "no authority under your root"),
    ]:
        said = stamp(lab, reply, "--tsa-root", authority.root, status=3).err
        assert any(part in said for part in cause.split("|")), said
    assert snapshot("exp") == before


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
def test_no_changed_byte_of_a_token_crashes_or_moves_its_time(lab, authority):
    head, roots = read("exp").head, Roots(authority.root.read_bytes())
    token = authority.reply(
        TimestampRequest((lab.exp / "ledger/000001-plan.json").read_bytes()).body
    )
    genuine, chance, refused = roots.verify(token, head), random.Random(1), 0
    for at in range(len(token)):
        changed = bytearray(token)
        changed[at] ^= 1 << chance.randrange(8)
        try:
            assert roots.verify(bytes(changed), head) == genuine
        except ValueError:
            refused += 1
    assert refused > 0.9 * len(token)


def test_no_witness_is_assumed(lab, monkeypatch):
    lab.governor("keygen", "other")
    os.mkdir("repo")
    lab.commit("repo")
    before = snapshot(lab.folder)
    for words, cause in [
        ((), "name one witness"),
        (("--tsa", "x", "--repo", "repo"), "name one witness"),
        (("--tsa", ""), "http://"),
        (("--tsa", "x", "--branch", "b"), "--branch with --repo"),
        (("--tsa", "x", "--tsa-root", "plan.toml"), "no certificate"),
        (("--repo", "absent"), "absent: does not exist"),
        (("--repo", "skills"), "not in a git repository"),
        (("--repo", "repo", "--branch", "main"), "checked out"),
        (("--repo", "repo", "--branch", "a..b"), "not a name"),
        (("--repo", "repo", "--branch=--all"), "not a name"),
        (("--repo", "repo", "--key", "other"), "give its key"),
    ]:
        assert cause in lab.refused("anchor", "-e", "exp", *words)
    assert "does not exist" in lab.refused("verify", "-e", "exp", "--anchor-repo", "absent")
    assert "64 hex digits" in lab.refused("verify", "-e", "exp", "--expect-head", "abc")
    monkeypatch.setitem(sys.modules, "rfc3161_client", None)
    assert ".[timestamp]" in lab.refused("anchor", "-e", "exp", "--tsa", "x")
    assert snapshot(lab.folder) == before


def test_a_git_anchor_leaves_the_checkout_alone_and_travels_by_push(lab):
    lab.write("repo/file", "committed")
    tip = lab.commit("repo")
    lab.write("repo/staged", "staged")
    lab.git("repo", "add", "staged")
    first = lab.step("anchor", "--repo", "repo", "--json").json
    assert lab.git("repo", "status", "--short") == "A  staged"
    assert lab.git("repo", "rev-parse", "HEAD", "governor-anchors") == f"{tip}\n{first['commit']}"
    lab.git(".", "clone", "-q", "repo", "second")
    lab.run()
    assert "no witness of the 14 later records" in witnesses(anchor_repo="second").text
    second = governor.anchor("exp", repo="second")
    lab.git("second", "push", "-q", "origin", "governor-anchors")
    lab.git(".", "clone", "-q", "--bare", "repo", "mine.git")
    line = witnesses(anchor_repo="mine.git")
    assert line.status == "ok" and "committer's own word" in line.text and "later" not in line.text
    assert line.text.startswith(f"records 1 to 16 unchanged since commit {second.commit[:12]}")
    assert "2 git anchors would need --anchor-repo" in witnesses().text


def test_the_repository_exposes_a_cut_or_rewritten_ledger_that_hides_its_anchors(lab):
    lab.git(".", "init", "-q", "--bare", "repo")
    assert kinds("exp", anchor_repo="repo") == {"witness"}
    lab.run()
    governor.anchor("exp", repo="repo", branch="audits/one")
    assert kinds("exp", anchor_repo="repo") == set()

    cut = Simulator("exp")
    del cut.records[-2:]
    assert kinds(cut.write("cut", signer_for(None))) == set()
    assert kinds("cut", anchor_repo="repo") == {"witness"}
    governor.anchor("cut", repo="repo", branch="audits/two")
    assert kinds("cut", anchor_repo="repo") == {"witness"}

    cut.first("plan")["frozen"]["plan"]["claim"] = "What I had known all along."
    assert kinds(cut.write("anew", signer_for(None)), anchor_repo="repo") == {"witness"}
    governor.anchor("anew", repo="repo")
    assert "heads of 1 other ledger" in witnesses("anew", anchor_repo="repo").text
