"""Evidence travels as one file, and is read where it lies."""

import os
import random
import re
import shutil
import struct
import subprocess
import time
import warnings
import zipfile
from pathlib import Path

import pytest

import governor
from governor.runner import export_target
from governor.verifier.experiment import read
from tests.support import reviewing
from tests.support.lab import KNOWS, ROOT, USAGE, needs, snapshot
from tests.support.simulator import kinds

WHOLE = ROOT / "tests/data/format-1/whole"
PLAN = "ledger/000001-plan.json"


def zipped(folder=WHOLE, name="e.zip", spell=str, more=()):
    with warnings.catch_warnings(), zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        warnings.simplefilter("ignore")  # About a repeated name.
        for path, data in snapshot(folder).items():
            archive.writestr(spell(str(path)), data)
        for member, data in more:
            archive.writestr(member, data)
    return Path(name)


def test_every_reading_command_takes_an_exported_zip_and_unpacks_nothing(lab):
    lab.plan(USAGE + KNOWS + "echo made > made.txt\n", cases=1, repeats=1)
    lab.audit()
    done = lab.step("export", "-o", "new/e.zip", "--json").json
    governor.export("exp", "out")
    governor.export("exp", "again.ZIP")
    assert done["bytes"] == os.path.getsize("new/e.zip") and os.listdir("new") == ["e.zip"]
    assert Path("again.ZIP").read_bytes() == Path("new/e.zip").read_bytes()
    subprocess.run([needs("unzip"), "-q", "new/e.zip", "-d", "unpacked"], check=True)
    assert snapshot("unpacked") == snapshot("out") and done["files"] == len(snapshot("out"))
    trial, before = next(iter(read("exp").run().trials)), snapshot(lab.folder)
    for command, *words in (["verify"], ["status"], ["report", "-o", "-"], ["show", trial]):
        said = lab.governor(command, *words, "-e", "out").out
        assert lab.governor(command, "new/e.zip", *words).out == said
        assert lab.governor(command, *words, "-e", "new/e.zip").out == said
        assert "give one" in lab.refused(command, "out", *words, "-e", "out")
    assert lab.governor("self-audit", "--evidence", "new/e.zip", "--json").json["ok"]
    assert snapshot(lab.folder) == before
    lab.governor("checkout", "new/e.zip", trial, "work")
    assert Path("work/made.txt").read_text() == "made\n"
    assert "TRIAL" in lab.refused("show") and "extra" in lab.refused("verify", "out", "out")


def test_an_approver_signs_from_a_zip_and_a_writing_step_says_how_to_go_on(lab):
    lab.plan(cases=1, repeats=1)
    lab.prepare()
    governor.export("exp", "my ask.zip")
    lab.governor("keygen", "ap")
    sent = lab.governor("approve", "my ask.zip", "--yes", "--key", "ap", "--json").json["file"]
    lab.step("approve", "--add", sent)
    assert lab.records("approval")
    os.mkdir("my ask")
    for words in (["run", "-e"], ["decide", "-e"], ["prepare", "plan.toml", "-o"]):
        said = lab.refused(*words, "my ask.zip")
        assert "is a zip" in said
    subprocess.run(re.search("`(.*)`", said)[1], shell=True, check=True)
    assert governor.run("my ask-1", allow_live=True).closed


def test_a_trial_under_review_is_shown_from_its_export_only_with_unblind(lab):
    reviewing.blinded(lab, cases=1, repeats=1)
    trial = next(iter(read("exp").run().trials))
    assert "is a zip" in lab.refused("show", zipped("exp"), trial, "--unblind")
    governor.export("exp", "out.zip", unblind=True)
    assert "--unblind" in lab.refused("show", "out.zip", trial)
    assert "finished" in lab.governor("show", "out.zip", trial, "--unblind").out


def test_zips_as_people_make_them_verify(lab):
    needs("zip")
    shutil.copytree(WHOLE, "our évidence")
    script = """
        zip -qr enclosed.zip our*; zip -qr - our* | cat > streamed.zip; zip -qr -fz wide.zip our*
        (cd our* && zip -qrD ../undotted.zip *); zip -q artifact.zip enclosed.zip
        cp enclosed.zip download
    """
    subprocess.run(["sh", "-ec", script], check=True)
    litter = ["__MACOSX/._e", "__MACOSX/e/ledger/._000001-plan.json", "e/store/.DS_Store"]
    zipped(name="finder.zip", spell="e/{}".format, more=[(name, b"\0") for name in litter])
    zipped(name="powershell.zip", spell=lambda name: f"e/{name}".replace("/", "\\"))
    zipped(name="bsdtar.zip", spell="./{}".format)
    expected = governor.verify(WHOLE)
    assert expected.ok
    for path in ("download", *Path().glob("*.zip")):
        assert governor.verify(path) == expected, path


def test_a_large_deflated_pack_is_read_in_any_order(lab):
    chance = random.Random(1)
    files = {f"f{n}": chance.randbytes(n * 9_000).hex().encode() + bytes(70_000) for n in range(20)}
    for name, data in files.items():
        lab.write(f"app/{name}", data)
    lab.plan(case='workspace = "app"\nchecks = [{ contains = "7431" }]', cases=1, repeats=1)
    lab.audit()
    assert kinds(zipped("exp")) == set()
    lab.governor("checkout", "e.zip", next(iter(read("exp").run().trials)), "work")
    assert {name: Path("work", name).read_bytes() for name in files} == files


def link():
    member = zipfile.ZipInfo("notes")
    member.external_attr = 0o120777 << 16
    return member


@pytest.mark.parametrize(
    ("member", "size", "kind", "words"),
    [
        (PLAN, 1, "bad-zip", "twice"),
        (f"./{PLAN}", 1, "bad-zip", "twice"),
        ("ledger", 1, "bad-zip", "twice"),
        (f"{PLAN}/below", 1, "bad-zip", "twice"),
        ("../outside", 1, "bad-zip", "leads out"),
        ("runs\\..\\..\\outside", 1, "bad-zip", "leads out"),
        ("/outside", 1, "bad-zip", "leads out"),
        (link(), 1, "bad-zip", "is a link"),
        ("a/" * 200, 0, "limit", "too deep"),
        ("store/zeros.zip", 150 << 20, "limit", "expands to"),
    ],
)
def test_an_unsafe_member_is_refused_at_once(lab, member, size, kind, words):
    path, began = zipped(more=[(member, bytes(size))]), time.process_time()
    (problem,) = governor.verify(path).problems
    assert problem.kind == kind and words in problem.message
    assert time.process_time() - began < 1
    assert words in lab.governor("status", path, status=1).err


def test_a_zip_that_is_encrypted_cut_or_untrue_gets_a_problem(lab):
    subprocess.run([needs("zip"), "-qrP", "pw", lab.folder / "pw.zip", "."], cwd=WHOLE, check=True)
    assert "encrypted" in governor.verify("pw.zip").problems[0].message
    data = zipped().read_bytes()
    entry = data.rindex(PLAN.encode()) - 46

    def with_field(at, value):
        return data[: entry + at] + struct.pack("<L", value) + data[entry + at + 4 :]

    for changed, kind in [
        (b"", "bad-zip"),
        (data[: len(data) // 2], "bad-zip"),
        (bytes(100) + data, "bad-zip"),
        (data.replace(PLAN.encode(), b"ledger/000001-plam.json", 1), "bad-zip"),
        (with_field(20, 100_000), "bad-zip"),  # Its bytes reach into the next members.
        (with_field(24, 10), "chain"),  # It inflates to more than it states.
        (with_field(24, 1 << 20), "chain"),
    ]:
        assert kind in kinds(lab.write("bad.zip", changed))


def test_a_changed_byte_of_a_zip_never_raises_or_changes_the_result(lab):
    evidence, chance = ROOT / "tests/data/format-1/withheld", random.Random(3)
    data, head = zipped(evidence).read_bytes(), governor.verify(evidence).head
    listing = data.index(b"PK\1\2")
    for at in (*chance.sample(range(listing), 20), *chance.sample(range(listing, len(data)), 30)):
        found = governor.verify(
            lab.write("bad.zip", data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :])
        )
        assert found.problems or found.head == head


def test_a_zip_must_hold_one_experiment(lab):
    lab.write("other/notes.txt", "notes")
    assert "no experiment" in lab.refused("verify", zipped("other"))
    assert "several" in lab.refused("verify", zipped(WHOLE.parent))


@pytest.mark.parametrize("output", ["a/b/out", "a/b/out.zip"])
def test_a_failed_export_removes_only_what_it_made(specimen, lab, output):
    with pytest.raises(KeyboardInterrupt), export_target.staged(Path(output)) as draft:
        (draft / "half").touch()
        lab.write("a/b/mine.txt", "mine")
        raise KeyboardInterrupt
    assert sorted(Path("a").rglob("*")) == [Path("a/b"), Path("a/b/mine.txt")]
    theirs = output if output.endswith(".zip") else f"{output}/z"
    with pytest.raises(governor.InputError), export_target.staged(Path(output)) as draft:
        (draft / "a").touch()
        (draft / "z").touch()
        lab.write(theirs, "mine")
    assert "replaces nothing" in lab.refused("export", "-e", specimen.folder, "-o", output)
    assert snapshot("a") == {Path("b/mine.txt"): b"mine", Path(theirs[2:]): b"mine"}


@pytest.mark.parametrize("top", ["ledger", "_index", "keys", "store", "_index/ledger", "a/ledger"])
@pytest.mark.parametrize("source", ["format-1/whole", "format-2/set.zip"])
def test_the_enclosing_folders_name_does_not_matter(lab, source, top):
    folder = ROOT / "tests/data" / source
    if folder.is_file():
        shutil.unpack_archive(folder, folder := Path("set"))
    found = governor.verify(zipped(folder, spell=lambda path: f"{top}/{path}"))
    assert found.ok and found.head == governor.verify(folder).head


def test_other_things_named_ledger_are_not_taken_for_evidence(lab):
    beside = [("accounts/ledger/2030.csv", b""), ("ledger", b""), ("notes/_index", b"")]
    assert governor.verify(zipped(spell=lambda path: f"exp/{path}", more=beside)).ok
    lab.write("project/ledger/accounts.py", "")
    shutil.copytree(WHOLE, "project/.governor/skill")
    assert governor.verify("project").ok
    shutil.copytree(WHOLE, "downloads/ledger")
    assert "downloads/ledger" in lab.refused("verify", "downloads")


def test_zip64_is_read(lab, monkeypatch):
    subprocess.run([needs("zip"), "-qr", "-fz", lab.folder / "a.zip", "."], cwd=WHOLE, check=True)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        zipped(name="b.zip")
    for name in ("a.zip", "b.zip"):
        assert b"PK\6\6" in Path(name).read_bytes()[-200:]
        assert governor.verify(name) == governor.verify(WHOLE)
