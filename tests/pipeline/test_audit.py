import json
import shutil

import jsonschema
import pytest

import governor
from tests.support.lab import KNOWS, ROOT, USAGE, needs_bubblewrap, snapshot


@pytest.mark.parametrize("isolation", ["none", "bubblewrap"])
def test_a_skill_that_helps_is_kept_and_the_evidence_verifies(lab, isolation):
    if isolation == "bubblewrap":
        needs_bubblewrap()
    lab.plan(cases=3, repeats=2, isolation=isolation)
    result = lab.audit()
    arm = result["arms"]["skill"]
    assert (result["run_id"], result["rule"], result["provisional"]) == ("main", "interval/2", True)
    assert list(result["arms"]) == ["skill"]
    assert (arm["decision"], arm["pairs"], arm["effect"], arm["cost_ratio"]) == ("keep", 6, 1, 1)
    assert 0 < arm["interval"][0] < arm["interval"][1] == 1 and arm["scope"] is None
    verified = lab.step("verify", "--json").json
    assert verified["ok"] and verified["head"] == result["head"]
    assert verified["runs"] == {
        "main": {
            "state": "decided",
            "planned": 12,
            "sealed": 12,
            "attempts": 12,
            "runner": "author",
        }
    }
    assert lab.state().isolation == (isolation,)
    sealed = json.loads((lab.exp / "runs/main/decision/decision.json").read_bytes())
    assert sealed["arms"] == result["arms"]


def test_the_terminal_shows_counts_beside_percentages_and_one_sentence(lab):
    lab.plan(cases=3)
    shown = lab.governor("audit", "plan.toml", "--allow-live")
    assert "6/6 (100%)" in shown.out and "0/6 (0%)" in shown.out
    assert "Tokens: 1,080 input, 0 cached, 120 output." in shown.out
    assert "skill: keep. It helps, at 1.00× the baseline's tokens" in shown.out
    assert "12/12 trials, 1,200 tokens, 0:00 left" in shown.err
    assert "VERIFIED" in lab.governor("verify").out  # It finds .governor/lab by itself.


def test_later_steps_read_only_the_store(lab):
    lab.write("task.md", "Which port?")
    lab.write("app/notes.txt", "as frozen")
    lab.write("hidden/check.sh", 'grep -q 7431 "$GOVERNOR_ANSWER" && grep -q frozen notes.txt')
    case = 'workspace = "app"\nchecks = [{ run = "sh check.sh", hidden = "hidden" }]'
    plan = lab.plan(cases=3, case=case)
    plan.write_text(
        plan.read_text().replace('prompt = "Which port, 1?"', 'prompt_file = "task.md"')
    )
    lab.prepare()
    for name in ("app", "hidden", "skills"):
        shutil.rmtree(name)
    for name in ("task.md", "agent.sh", "plan.toml"):
        (lab.folder / name).unlink()
    lab.run()
    assert lab.step("decide", "--json").json["arms"]["skill"]["decision"] == "keep"


def test_nothing_is_launched_without_an_approval(lab):
    lab.plan(f"touch {lab.folder}/launched\n")
    lab.prepare()
    before = snapshot(lab.exp)
    assert "--allow-live" in lab.refused("run", "-e", "exp")
    assert "--allow-live" in lab.refused("audit", "plan.toml", "--output", "exp")
    assert snapshot(lab.exp) == before and not (lab.folder / "launched").exists()
    lab.run()
    assert [record["via"] for record in lab.records("approval")] == ["allow-live"]
    assert "self-approved" in lab.step("verify").out


def test_a_run_stops_at_the_first_look_that_resolves_every_arm(lab):
    lab.plan(cases=5, repeats=10)
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["pairs"], arm["interval"]) == (
        "keep",
        10,
        pytest.approx([0.020155, 1], abs=1e-6),
    )
    assert (lab.state().close.look, lab.state().sealed) == (2, 20)


def test_each_arm_keeps_the_decision_of_its_own_first_resolved_look(lab):
    lab.write("skills/placebo/SKILL.md", "---\nname: placebo\ndescription: x\n---\nBe kind.\n")
    arms = '[arms.baseline]\n[arms.skill]\nskills = ["skills/house-rules"]\n'
    lab.plan(cases=4, repeats=5, arms=arms + '[arms.placebo]\nskills = ["skills/placebo"]')
    result = lab.audit("--jobs", "4")["arms"]
    assert (result["skill"]["decision"], result["skill"]["rounds"]) == ("keep", 2)
    assert (result["placebo"]["reason"], result["placebo"]["rounds"]) == ("all-zero", 5)


def test_a_round_that_the_budget_cut_short_is_no_look(lab):
    lab.plan(cases=6, repeats=5, tables="[budget]\nmax_calls = 23")
    arm = lab.audit(status=3)["arms"]["skill"]
    assert (arm["decision"], arm["pairs"], arm["missing"]) == ("unresolved", 30, 19)


def test_stop_early_false_runs_every_round(lab):
    lab.plan(cases=5, repeats=3, tables="[decision]\nstop_early = false")
    assert lab.audit("-j", "4")["arms"]["skill"]["pairs"] == 15


def test_an_audit_that_is_paid_again_is_a_new_run_with_its_reason(lab):
    lab.plan()
    lab.audit()
    assert lab.audit("--again")["run_id"] == "run-2"
    lab.write("skills/house-rules/SKILL.md", "---\nname: house-rules\ndescription: x\n---\n7431\n")
    assert lab.audit()["run_id"] == "run-3"
    assert [record["reason"] for record in lab.records("plan")] == [
        "",
        "the same audit again",
        "skill skills/house-rules: its contents changed",
    ]


def test_the_order_is_shuffled_within_rounds_and_reproducible(lab):
    lab.plan(cases=6, repeats=3)
    lab.prepare()
    lab.governor("prepare", "plan.toml", "--output", "again")
    first, second = (
        lab.governor("run", "-e", name, "--dry-run", "--json").json["launches"]
        for name in ("exp", "again")
    )
    assert first == second and len({launch["seed"] for launch in first}) == 36
    rounds = [[launch["trial"] for launch in first[at : at + 12]] for at in (0, 12, 24)]
    assert [{name[-1] for name in names} for names in rounds] == [{"1"}, {"2"}, {"3"}]
    assert len({tuple(name[:-2] for name in names) for names in rounds}) == 3
    assert len(lab.records()) == 1


def test_an_open_run_is_decided_only_with_close(lab):
    lab.plan()
    lab.prepare()
    assert "--close" in lab.refused("decide", "-e", "exp")
    arm = lab.step("decide", "--close", "--json").json["arms"]["skill"]
    assert (arm["decision"], arm["effect"], arm["interval"]) == ("unresolved", None, [-1, 1])


def test_deciding_again_records_nothing_and_require_sets_the_status(lab):
    lab.plan(cases=3)
    lab.audit()
    before = snapshot(lab.exp)
    lab.step("decide", "--require", "keep", "--require", "narrow")
    assert (
        "required retire, but skill is keep"
        in lab.step("decide", "--require", "retire", status=1).err
    )
    assert snapshot(lab.exp) == before


def test_a_failed_treatment_scores_zero_and_its_cost_counts(lab):
    lab.plan(USAGE + "echo 7431; test ! -d .agents\n", cases=3)
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["reason"], arm["effect"], arm["cost_ratio"]) == (
        "retire",
        "harms",
        -1,
        1,
    )
    assert lab.step("verify", "--json").json["runs"]["main"]["attempts"] == 12


def test_unknown_usage_stays_unknown(lab):
    lab.plan(KNOWS, cases=3)
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["reason"], arm["cost_ratio"]) == (
        "unresolved",
        "cost-unknown",
        None,
    )


def test_one_pair_is_a_screen(lab):
    lab.plan(cases=1, repeats=1, tables='[decision]\ncost = "none"')
    shown = lab.governor("audit", "plan.toml", "--allow-live").out
    assert "STATUS: PROVISIONAL SCREEN\nCANDIDATE: KEEP\n" in shown


def test_the_same_steps_are_a_python_api(lab):
    lab.plan(cases=3)
    prepared = governor.prepare("plan.toml", "exp")
    with pytest.raises(governor.InputError):
        governor.run(prepared.experiment)
    governor.approve("exp")
    assert governor.run("exp").sealed == prepared.trials == 12
    assert governor.decide("exp").arms["skill"].decision == "keep"
    assert governor.verify("exp", expect_head=prepared.head).ok
    assert all(getattr(governor, name) for name in dir(governor))


def test_every_manifest_fits_the_published_schema(lab):
    lab.plan()
    lab.audit()
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / "schemas/manifest.schema.json").read_bytes())
    )
    for record in lab.records():
        validator.validate(record)
    assert not validator.is_valid(lab.records("trial")[0] | {"call": {"outcome": "won"}})


def test_narrow_to_is_idle_with_one_case_and_refused_where_more_all_have_the_tag(lab):
    case = 'tags = ["port"]\nchecks = [{ contains = "7431" }]'
    lab.plan(cases=2, case=case, tables='[decision]\nnarrow_to = ["port"]')
    assert "narrows nothing" in lab.refused("prepare", "plan.toml", "--output", "exp")
    lab.plan(cases=1, repeats=5, case=case, tables='[decision]\nnarrow_to = ["port"]')
    (warning,) = [line for line in lab.prepare().err.splitlines() if "narrow_to" in line]
    assert "until the plan has a case without it" in warning
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["scope"], arm["pairs"]) == ("keep", None, 5)


def test_an_unapproved_audit_names_a_page_and_a_command_that_work_from_here(lab):
    lab.plan()
    error = lab.refused("audit", "plan.toml")
    assert (lab.folder / error.partition("; read ")[2].partition(",")[0]).is_file()
    lab.governor(*error.split("`")[1].split()[1:], "--yes")
    assert lab.governor("audit", "plan.toml", "--json").json["run_id"] == "main"


def test_progress_does_not_count_unknown_tokens_as_zero(lab):
    lab.plan("echo 7431", cases=1, repeats=1)
    lab.prepare()
    assert "2/2 trials, no tokens reported" in lab.run().err


def test_status_takes_no_later_stage_for_a_retry(lab):
    once = f"test -e {lab.folder}/failed || {{ touch {lab.folder}/failed; exit 75; }}\n"
    stages = 'stages = [{ name = "draft" }, { name = "final" }]'
    arms = f"[arms.baseline]\n{stages}\n[arms.other]\n{stages}"
    lab.plan(once, cases=1, repeats=1, arms=arms, tables="[budget]\nbackoff_seconds = 0")
    lab.audit()
    rows = [line.split() for line in lab.step("status").out.splitlines() if line.startswith("c1/")]
    assert sorted(row[-1] for row in rows) == ["0", "1"]
