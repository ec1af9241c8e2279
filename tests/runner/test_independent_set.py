"""A folder of skills that an author prepares, an approver signs and a runner runs."""

import shutil
import zipfile
from pathlib import Path

import pytest

import governor
from governor.model.errors import EvidenceError
from governor.runner.index_writer import append, locked_index
from governor.runner.signing_key import signer_for
from tests.pipeline.test_skill_set import decisions, echo, skill, words
from tests.support.chat_server import chat_server
from tests.support.lab import needs, snapshot

AS_RUNNER = ("-e", "job", "--key", "ci")


def approve(lab, request):
    zipfile.ZipFile(f"{request}.zip").extractall(request)
    sign = ("approve", request, "--key", "boss", "--yes", "-o", f"{request}-signed", "--json")
    skills = lab.governor(*sign).json["skills"]
    lab.governor("approve", "--add", f"{request}-signed", *AS_RUNNER)
    return list(skills)


def test_a_set_is_run_once_by_its_runner_and_extended_with_its_approver(lab, monkeypatch):
    needs("git")
    monkeypatch.setenv("LOGIN", "the-runners-login-1234")
    lab.git(".", "init", "-q", "--bare", "witness.git")
    ci, boss = (lab.governor("keygen", name).out.strip() for name in ("ci", "boss"))
    author = signer_for(None)
    lab.write("trust", f'ann {author.public.text}\nbo {boss}\nci namespaces="governor-runner" {ci}')
    for name in ("one", "two"):
        skill(lab, f"skills/{name}", cases=1)
    with chat_server(echo) as server:
        audit = words(server, "--max-calls", 20, "--repeats", 1, "--api-key-env", "LOGIN")
        refusal = lab.refused(*audit, "--runner", "ci")
        assert "a public key" in refusal and "BEGIN" not in refusal
        terms = ("--runner", "ci.pub", "--approver", boss, "--witness", "witness.git")
        handover = lab.refused(*audit, *terms, "--allow-live")
        lab.governor(*handover.split("`")[1].split()[1:])
        assert "only its runner" in lab.refused("run", "-e", "out", "--allow-live")
        zipfile.ZipFile("request.zip").extractall("job")
        allow = lab.refused("run", *AS_RUNNER).partition(" add ")[2].split()
        assert allow == ["--allow-env", "LOGIN", "--allow-url", server.url]
        assert approve(lab, "request") == ["one", "two"]
        shutil.copytree("job", "rerun")
        assert not server.requests

        alone = ("run", "-e", "job/two", "--key", "ci", *allow)
        shutil.copytree("job/two", "outside")
        outside = ("run", "-e", "outside", "--key", "ci", *allow, "--allow-live")
        assert "only as part of its set" in lab.refused(*outside)
        lab.governor(*alone)  # In its set, the limits that were approved hold.
        before = snapshot("rerun")
        assert "another copy" in lab.refused("run", "-e", "rerun", "--key", "ci", *allow)
        assert (snapshot("rerun"), len(server.requests)) == (before, 2)
        ran = lab.governor("run", *AS_RUNNER, *allow, "--json")
        assert (decisions(ran), len(server.requests)) == (
            {"one": "unresolved", "two": "unresolved"},
            4,
        )

        more = ("extend", "--rounds", 1, "--allow-live", *allow)
        assert "only its runner" in lab.refused(*more, "-e", "job")
        assert "--allow-live cannot stand in" in lab.governor(*more, *AS_RUNNER, status=3).err
        assert len(server.requests) == 4
        lab.governor("export", "-e", "job", "--output", "more.zip")
        approve(lab, "more")
        assert f"{' '.join(allow)} --key ci" in lab.governor(*more, *AS_RUNNER).out
        assert len(server.requests) == 8

    lab.governor("export", "-e", "job", "--output", "result.zip")
    strict = {"trust": "trust", "anchor_repo": "witness.git", "require_runner": True}
    found = governor.verify("result.zip", **strict)
    assert found.ok and {run.runner for run in found.runs.values()} == {"independent"}
    belief = "You must believe an independent runner, ci; the witness saw no second copy."
    assert found.trust == belief
    for table in ("index.md", "index.html"):
        assert "You must believe an independent runner" in Path("job", table).read_text()
    with locked_index(Path("job")) as index:
        with pytest.raises(EvidenceError, match="not signed by the set's key"):
            append(index, index.records[-1], signer_for("boss"))
        append(index, index.records[-1], author)
    assert governor.verify("job", **strict).trust == (
        f"{belief} The set's table is the author's word."
    )
