"""Each limit in docs/performance.md is refused in one line, before much is read or stored."""

import os
import time

import pytest

from governor.model import limits
from governor.seal import capture, pack_writer
from tests.support.lab import ROOT, USAGE

WORKSPACE = 'workspace = "app"\nchecks = [{ contains = "7431" }]'


@pytest.fixture
def refusal(lab, monkeypatch):
    """Prepares the plan, and gives the one line. Nothing large was read, and nothing is left."""

    def never(*_):
        raise AssertionError("a large file was stored before the refusal")

    def prepare():
        monkeypatch.setattr(pack_writer.PackWriter, "add_stream", never)
        began = time.process_time()
        line = lab.refused("prepare", "plan.toml", "--output", "exp")
        assert time.process_time() - began < 5 and not lab.exp.exists()
        return line

    return prepare


def sparse(lab, name, size):
    os.truncate(lab.write(name, b""), size)


def test_a_file_over_the_object_size(lab, refusal):
    sparse(lab, "app/huge.bin", limits.OBJECT_BYTES + 1)
    lab.plan(case=WORKSPACE)
    assert f"huge.bin is over the limit of {limits.OBJECT_BYTES:,} bytes" in refusal()


def test_a_tree_over_the_total_size(lab, refusal):
    for number in range(limits.TREE_BYTES // limits.OBJECT_BYTES + 1):
        sparse(lab, f"app/{number}/part.bin", limits.OBJECT_BYTES)
    lab.plan(case=WORKSPACE)
    assert f"{limits.TREE_BYTES:,} bytes" in refusal()


def test_too_many_files_are_counted_and_not_read(lab, refusal, monkeypatch):
    """At a thousandth of the real limit, because a million files take minutes to make."""
    monkeypatch.setattr(limits, "TREE_ENTRIES", limits.TREE_ENTRIES // 1000)
    monkeypatch.setattr(capture, "_MANY", capture._MANY // 1000)
    read, reader = [], capture._read
    monkeypatch.setattr(capture, "_read", lambda *given: read.append(given) or reader(*given))
    installed = 4  # .agents/skills/house-rules/SKILL.md
    for number in range(limits.TREE_ENTRIES - installed):
        lab.write(f"app/{number}", b"")
    lab.plan(case=WORKSPACE)
    lab.governor("prepare", "plan.toml", "--output", "fits")
    lab.governor("verify", "-e", "fits")
    lab.write("app/one-more", b"")
    assert 'with the files of arm "skill" is over the limit of 1,000 files' in refusal()
    read.clear()
    for number in range(installed):
        lab.write(f"app/more-{number}", b"")
    assert "over the limit of 1,000 files" in refusal() and len(read) < 30


@pytest.mark.parametrize("source", ['"app"', '{ git = "app", rev = "HEAD" }'])
def test_folders_nested_too_deep(lab, refusal, source):
    lab.write("app/" + "d/" * limits.TREE_DEPTH + "file", "fits")
    lab.commit("app")
    lab.plan(case=WORKSPACE.replace('"app"', source))
    lab.governor("prepare", "plan.toml", "--output", "fits")
    lab.governor("verify", "-e", "fits")
    lab.write("app/" + "d/" * (limits.TREE_DEPTH + 1) + "file", "does not")
    lab.commit("app")
    assert f"over the limit of {limits.TREE_DEPTH} deep" in refusal()


def test_a_tree_that_is_too_deep_only_once_it_is_put_together(lab, refusal):
    deep = "d/" * (limits.TREE_DEPTH + 1) + "file"
    lab.plan(case=f'texts = {{ "{deep}" = "" }}\nchecks = [{{ contains = "7431" }}]')
    assert "limit of 128 deep" in refusal()
    lab.plan(arms=f'[arms.baseline]\n[[arms.skill.stages]]\nname = "only"\nsave_as = "{deep}"')
    assert "limit of 128 deep" in refusal()
    lab.write("skills/house-rules/" + "d/" * (limits.TREE_DEPTH - 2) + "file", "")
    lab.plan()
    assert 'case "c1" with the files of arm "skill" is over the limit' in refusal()


def test_one_folder_with_too_many_names(lab, refusal, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_BYTES", 4096)
    for number in range(100):
        lab.write(f"app/{number}", b"")
    lab.plan(case=WORKSPACE)
    assert "list of 100 names is over the limit" in refusal()


@pytest.mark.parametrize("repeats", [limits.TRIALS // 4 + 1, 10**12])
def test_too_many_trials(lab, refusal, repeats):
    lab.plan(repeats=repeats)
    assert f"{limits.TRIALS:,}" in refusal()


def test_too_many_arms(lab, refusal):
    lab.plan(arms="[arms.baseline]\n" + "".join(f"[arms.a{n}]\n" for n in range(limits.ARMS)))
    assert f"{limits.ARMS} arms" in refusal()


def test_a_plan_that_is_too_large(lab, refusal):
    os.truncate(lab.plan(), limits.PLAN_BYTES + 1)
    assert f"{limits.PLAN_BYTES:,} bytes" in refusal()


def test_too_many_jobs(lab):
    lab.plan()
    lab.prepare()
    assert str(limits.JOBS) in lab.refused("run", "-e", "exp", "--allow-live", "-j", "1025")


@pytest.mark.parametrize(
    "script",
    [f"truncate -s {limits.OBJECT_BYTES + 1} huge", f"mkdir -p {'d/' * 200}"],
    ids=["size", "depth"],
)
def test_a_trial_that_passes_a_limit_keeps_its_answer(lab, script):
    lab.plan(f"{USAGE}{script}\necho 7431\n", cases=1, repeats=1)
    lab.prepare()
    lab.run()
    for trial in lab.records("trial"):
        assert trial["call"]["after"] is None and "over the limit" in trial["call"]["detail"]
        assert lab.text(trial["call"]["answer"]) == "7431\n"
    lab.step("verify")


def test_the_docs_state_the_limits_that_hold():
    page = (ROOT / "docs/performance.md").read_text()
    counts = (limits.TREE_ENTRIES, limits.TREE_DEPTH, limits.TRIALS, limits.ARMS, limits.JOBS)
    sizes = (limits.OBJECT_BYTES, limits.TREE_BYTES, limits.PLAN_BYTES, limits.MANIFEST_BYTES)
    stated = [f"| {n:,} |" for n in counts] + [f"| {n // limits.MIB:,} MiB |" for n in sizes]
    assert [cell for cell in stated if cell not in page] == []
