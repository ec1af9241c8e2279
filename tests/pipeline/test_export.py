import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest

import governor
from governor.verifier.experiment import read
from tests.support import reviewing
from tests.support.chat_server import chat_server
from tests.support.lab import KNOWS, ROOT, SKILL, USAGE, needs, snapshot

MARKS = {"workspaces": b"mark-of-work", "transcripts": b"mark-of-talk", "hidden": b"mark-of-test"}
# The marks are put together at run time, because the script itself is never withheld.
SCRIPT = USAGE + KNOWS + "m=mark-of; echo $m-work > made.txt; echo $m-talk; echo $m-talk >&2\n"
CASE = """
workspace = "app"
checks = [{ contains = "7431" }, { run = "cat check.txt made.txt app.txt", hidden = "hidden" }]
"""


@pytest.fixture
def audited(lab):
    lab.write("app/app.txt", MARKS["workspaces"] + b" at the start\r\n")
    lab.write("hidden/check.txt", MARKS["hidden"])
    lab.plan(SCRIPT, case=CASE, cases=1, repeats=1)
    lab.audit()
    return lab


def everything(folder):
    return b"".join(snapshot(folder).values())


def verified(lab, folder, *words, status=0):
    return lab.governor("verify", "-e", folder, "--json", *words, status=status).json


def test_an_export_is_whole_and_holds_nothing_private(audited):
    lab = audited
    lab.write("exp/notes.txt", "my own notes")
    lab.write("exp/runs/main/scratch.txt", "my own notes")
    before = snapshot(lab.exp)
    done = lab.step("export", "--output", "out", "--json").json
    assert snapshot(lab.exp) == before
    found = verified(lab, "out")
    assert (found["head"], found["withheld"]) == (done["head"], [])
    files = {str(path) for path in snapshot("out")}
    assert {"keys/operator.pem", "runs/main/decision/report.html", "README.md"} < files
    assert done["files"] == len(files) and len(os.listdir("out/store")) == 1
    data, secret = everything("out"), (lab.exp / "private/main.secret").read_bytes()
    assert all(mark in data for mark in MARKS.values())
    for private in (b"PRIVATE KEY", b"my own notes", secret, bytes.fromhex(secret.decode())):
        assert private not in data
    for path in (lab.folder.parent, tempfile.gettempdir(), ROOT, sys.prefix):
        assert os.fsencode(path) not in data
    listed = subprocess.check_output([needs("sha256sum"), "-c", "SHA256SUMS"], cwd="out", text=True)
    assert {line.removesuffix(": OK") for line in listed.splitlines()} == files - {"SHA256SUMS"}


def test_a_skill_named_by_its_absolute_path_leaves_none_behind(lab):
    skill = lab.write("house-rules/SKILL.md", SKILL).parent
    lab.write("house-rules/evals/notes.txt", "notes")
    case = {"prompt": "Port?", "files": ["evals/notes.txt"], "assertions": ["It says 7431."]}
    lab.write("house-rules/evals/evals.json", json.dumps({"evals": [case | {"id": 1}]}))
    with chat_server(lambda _: None) as server:
        words = ("--agent", "chat", "--model", "m", "--base-url", server.url, "--output", lab.exp)
        lab.governor("audit", skill, *words, status=2)
    governor.export(lab.exp, lab.folder / "out")
    assert governor.verify("out").runs["main"].state == "prepared"
    assert os.fsencode(lab.folder.parent) not in everything("out")


def test_a_full_export_needs_no_key_and_is_reproducible(audited):
    shutil.rmtree(audited.folder.parent / "home/.config")
    governor.export("exp", "one")
    governor.export("one", "two")
    assert snapshot("one") == snapshot("two")
    assert not os.listdir(audited.folder.parent / "home")


def test_each_withheld_kind_is_gone_and_the_rest_verifies(audited):
    lab = audited
    for kinds in (*([kind] for kind in MARKS), list(MARKS), []):
        name = "-".join(["out", *kinds])
        lab.step("export", "-o", name, *(f"--withhold={kind}" for kind in kinds))
        data, found = everything(name), verified(lab, name)
        assert {kind for kind, mark in MARKS.items() if mark not in data} == set(kinds)
        assert found["withheld"] == sorted(kinds)
        assert found["lines"]["recomputation"]["status"] == "ok"
        assert os.path.exists(f"{name}/runs/main/decision/decision.md")
        assert os.path.exists(f"{name}/runs/main/decision/report.html") == (not kinds)
        assert verified(lab, "exp", "--expect-head", found["head"])["withheld"] == []


def test_only_the_signed_record_excuses_what_is_absent(audited):
    lab = audited
    governor.export("exp", "part", withhold=["hidden"])
    governor.export("exp", "whole")
    shutil.rmtree("whole/store")
    shutil.copytree("part/store", "whole/store")
    for record in (lab.folder / "part/ledger").glob("*-export.*"):
        record.unlink()
    for name in ("part", "whole"):
        os.unlink(f"{name}/SHA256SUMS")
        assert "missing-object" in {p["kind"] for p in verified(lab, name, status=1)["problems"]}


def test_an_export_of_an_export_withholds_the_same(audited):
    first = governor.export("exp", "one", withhold=["hidden", "transcripts"])
    second = governor.export("one", "two")
    assert (second.withheld, second.head) == (("hidden", "transcripts"), first.head)
    assert governor.verify("two").ok


def test_a_stranger_adds_a_run_to_an_export_and_exports_that_run_whole(audited, monkeypatch):
    lab = audited
    head = governor.export("exp", "got", withhold=["transcripts"]).head
    lab.governor("keygen", "other")
    monkeypatch.setenv("GOVERNOR_KEY", "other")
    lab.plan(USAGE + "m=second; echo $m-talk\n", cases=1, repeats=1)
    lab.governor("prepare", "plan.toml", "-o", "got", "--run-id", "again", "--reason", "to check")
    assert lab.governor("approve", "-e", "got", "--yes", "--json").json["file"] is None
    lab.governor("run", "-e", "got")
    lab.governor("decide", "-e", "got")
    assert governor.export("got", "out").withheld == ("transcripts",)
    assert b"second-talk" in everything("out") and MARKS["transcripts"] not in everything("out")
    assert os.path.exists("out/runs/again/decision/report.html")
    identity = verified(lab, "out", "--expect-head", head)["lines"]["identity"]["text"]
    assert "(operator of main)" in identity and "(operator of again)" in identity
    assert governor.export("out", "less", withhold=["hidden"]).withheld == ("hidden", "transcripts")
    assert b"second-talk" not in everything("less") and governor.verify("less").ok


def test_hidden_files_that_a_stage_quoted_do_not_slip_out_in_the_transcripts(lab):
    lab.write("hidden/check.txt", MARKS["hidden"])
    stages = '{ name = "write" }, { name = "lint", run = "cat check.txt", hidden = "hidden" }'
    stages += ', { name = "mend", prompt = "{{lint}}" }'
    arms = f"[arms.baseline]\n[arms.checked]\nstages = [{stages}]"
    lab.plan(cases=1, repeats=1, arms=arms)
    lab.audit()
    words = ("export", "-e", "exp", "-o", "out", "--withhold", "hidden")
    assert "add --withhold transcripts" in lab.refused(*words)
    lab.governor(*words, "--withhold", "transcripts")
    assert MARKS["hidden"] in everything("exp") and MARKS["hidden"] not in everything("out")


def test_it_survives_git_zip_tar_and_any_umask(audited):
    lab = audited
    head = governor.export("exp", "repo/evidence").head
    lab.write("repo/.gitignore", "*.zip\n*.pem\nruns/\n")
    lab.write("repo/.gitattributes", "* text eol=crlf\n")
    lab.commit("repo")
    lab.git(".", "-c", "core.autocrlf=true", "clone", "-q", "repo", "cloned")
    assert b"\r\n" in (lab.folder / "cloned/.gitignore").read_bytes()
    needs("zip"), needs("unzip"), needs("tar")
    script = """
        (cd repo && zip -qr ../e.zip evidence && tar czf ../e.tgz evidence)
        mkdir zipped tarred tight loose; unzip -q e.zip -d zipped; tar xzf e.tgz -C tarred
        (umask 077; cp -r repo/evidence tight); (umask 000; cp -r repo/evidence loose)
    """
    subprocess.run(["sh", "-ec", script], check=True)
    for copy in ("cloned", "zipped", "tarred", "tight", "loose"):
        assert verified(lab, f"{copy}/evidence")["head"] == head
        subprocess.run(
            ["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=f"{copy}/evidence", check=True
        )


def test_a_pending_review_needs_unblind_and_keeps_its_secret(lab):
    reviewing.blinded(lab, cases=2, repeats=1)
    assert "--unblind" in lab.refused("export", "-e", "exp", "-o", "out")
    assert not os.path.exists("out") and not lab.records("unblind")
    lab.step("export", "-o", "out", "--unblind")
    assert [record["what"] for record in lab.records("unblind")] == ["an export"]
    assert (lab.exp / "private/main.secret").read_bytes() not in everything("out")
    assert verified(lab, "out")["runs"]["main"]["state"] == "in-review"
    lab.governor("keygen", "other")
    assert governor.export("out", "copy", unblind=True, key="other").head == read("exp").head
    reviewing.decide(lab, reviewing.verdict(lab))
    lab.step("export", "-o", "quiet", "--withhold", "transcripts")
    assert b"No idea." in everything("out") and not os.path.exists("quiet/runs/main/grader")
    assert verified(lab, "quiet")["lines"]["recomputation"]["status"] == "ok"


def test_a_refused_export_records_and_leaves_nothing(audited):
    lab = audited
    lab.write("taken/file", "mine")
    lab.governor("keygen", "other")
    os.mkdir("empty")
    before = snapshot(lab.folder)
    for words, cause in [
        (("-o", "taken"), "not an empty folder"),
        (("-o", "taken/file/below"), "not a directory"),
        (("-o", "exp/store/out"), "own files"),
        (("-o", "out", "--withhold", "answers"), "workspaces"),
        (("-o", "out", "--key", "other"), "give its key"),
        (("-o", "empty", "--key", "other"), "give its key"),
    ]:
        assert cause in lab.refused("export", "-e", "exp", "--withhold", "hidden", *words)
    assert snapshot(lab.folder) == before
    assert not os.path.exists("out") and os.listdir("empty") == []
    with pytest.raises(governor.InputError, match='did you mean "hidden"'):
        governor.export("exp", "out", withhold=["hiden"])


def test_damaged_evidence_is_not_exported(audited):
    next((audited.exp / "store").iterdir()).unlink()
    assert "is missing" in audited.step("export", "-o", "out", status=1).err
    assert not os.path.exists("out")


def test_a_second_key_approves_and_a_stranger_checks_with_and_without_governor(lab, monkeypatch):
    needs("cosign"), needs("jq")
    operator, approver = (lab.governor("keygen", name).out.strip() for name in ("op", "ap"))
    monkeypatch.setenv("GOVERNOR_KEY", "op")
    lab.plan(cases=1, repeats=1, tables=f'[approval]\napprovers = ["{approver} ap"]')
    lab.prepare()
    lab.step("export", "-o", "ask")
    sent = lab.governor("approve", "-e", "ask", "--yes", "--key", "ap", "--json").json["file"]
    assert os.path.getsize(sent) < 1024
    lab.step("approve", "--add", sent)
    lab.step("run")
    lab.step("decide")
    head = lab.step("export", "-o", "out", "--json").json["head"]

    lab.write("allowed", f"op {operator}\nap {approver}\n")
    os.mkdir("empty")
    stranger = {"HOME": os.path.abspath("empty"), "PATH": os.environ["PATH"]}
    said, _ = lab.spawn("verify", "-e", "out", "--trust", "allowed", env=stranger).communicate()
    assert "\nVERIFIED\n" in said and "independent" in said and not os.listdir("empty")
    script = re.findall(r"```shell\n(.*?)```", (lab.folder / "out/README.md").read_text(), re.S)[1]

    def by_hand():
        return subprocess.check_output(["sh", "-c", script], cwd="out", env=stranger, text=True)

    assert by_hand() == f"head: {head}\n"
    for late in sorted((lab.folder / "out/ledger").iterdir())[4:]:
        late.unlink()
    plan = lab.folder / "out/ledger/000001-plan.json"
    plan.write_bytes(plan.read_bytes().replace(b'"1.25"', b'"9.25"'))
    said = by_hand()
    assert "BAD SIGNATURE on ledger/000001-plan.json" in said and "BROKEN LINK at" in said


def test_decide_names_no_report_that_an_export_withholds(audited):
    lab = audited
    governor.export("exp", "out", withhold=["hidden"])
    assert lab.governor("decide", "-e", "out", "--json").json["report"] is None
    said = lab.governor("decide", "-e", "out").out
    assert "report.html" not in said and "governor report -e out" in said
    assert governor.write_report("out").report.exists()
