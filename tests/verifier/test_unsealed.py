"""What lies with the evidence, and what it lost on the way."""

import shutil
from pathlib import Path

import pytest

import governor
from governor.pipeline.export import checksum_list
from tests.support.lab import ROOT, snapshot

WHOLE = ROOT / "tests/data/format-1/whole"
LITTER = (
    ".DS_Store",
    "._000001-plan.json",
    "Icon\r",
    "Thumbs.db",
    "Desktop.ini",
    ".directory",
    "000001-plan.json:Zone.Identifier",
    "a.zip\uf03aZone.Identifier",
    "@eaDir/SYNOINDEX",
)


def named(path):
    found = governor.verify(path)
    assert found.problems == ()
    return {note.partition(": ")[0] for note in found.notes if "no record sealed it" in note}


@pytest.mark.parametrize("folder", [WHOLE, WHOLE.with_name("withheld"), ROOT / "evidence"])
def test_lost_dot_files_and_gained_litter_change_nothing(lab, folder):
    copy = Path(shutil.copytree(folder, "copy", ignore=shutil.ignore_patterns(".*")))
    for place in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        for name in LITTER:
            lab.write(place / name, b"\0")
    assert named(folder) == set()
    assert governor.verify(copy) == governor.verify(folder)
    assert governor.self_audit(copy).ok


def test_a_working_folder_and_its_export_hold_nothing_to_name(specimen):
    assert named(specimen.folder) == named(governor.export(specimen.folder, "out").folder) == set()


def test_each_added_or_changed_file_is_named_although_the_checksums_cover_it(lab):
    copy = Path(shutil.copytree(WHOLE, "sent/copy"))
    added = {
        "README.md",
        ".gitignore",
        "index.html",
        ".summary.md",
        "keys/approver.pem",
        "ledger/.keep.json",
        "private/main.json",
        "runs/main/decision/summary.md",
        "runs/main/decision/report.html.partial",
        "runs/other/notes/deep.md",
        "store/more.partial",
    }
    for name in added:
        lab.write(copy / name, "Result: keep, independently approved.\n")
    (copy / "SHA256SUMS").unlink()
    (copy / "SHA256SUMS").write_bytes(checksum_list(copy))
    (copy / "runs/up").symlink_to("..")
    assert named(copy) == added | {"runs/up"}
    (copy / "runs/up").unlink()
    lab.write("sent/summary.md", "keep")
    assert named(shutil.make_archive("sent", "zip", "sent")) == added | {"../summary.md"}


def test_a_heap_of_files_does_not_hide_a_page_among_the_reports(lab):
    copy = Path(shutil.copytree(WHOLE, "copy"))
    for name in ("runs/main/summary.md", *(f"a/{n}" for n in range(300))):
        lab.write(copy / name, "")
    assert "runs/main/summary.md" in named(copy)
    assert "there are more" in governor.verify(copy).notes[-1]


@pytest.mark.parametrize("step", [["decide"], ["run"], ["export", "-o", "out"]])
def test_any_writing_step_finishes_the_files_that_a_crash_left_unnamed(lab, step):
    lab.plan(cases=1, repeats=1)
    lab.audit()
    whole = snapshot(lab.exp)
    for path in list(lab.exp.glob("runs/main/decision/*")):
        path.rename(f"{path}.partial")
    assert named(lab.exp) == set()
    lab.step(*step)
    assert snapshot(lab.exp) == whole


@pytest.mark.parametrize(
    "path",
    [
        "decision-2/report.html",
        "decision-50/decision.md",
        "Decision-2/Report.HTML",
        "grader/packet-2/packet.json",
        "grader/packet-2/ann/packet.json",
    ],
)
def test_an_unsealed_file_where_a_later_report_would_lie_is_a_problem(lab, path):
    copy = Path(shutil.copytree(WHOLE, "copy"))
    lab.write(copy / "runs/main" / path, "KEEP")
    assert [problem.kind for problem in governor.verify(copy).problems] == ["derived-file"]
