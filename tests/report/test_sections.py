"""What the report says, read from its Markdown, and the command that writes it."""

import json
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import governor
from governor.pipeline.report import decided_view, render
from governor.verifier.experiment import read
from tests.support.chat_server import chat_server, completion
from tests.support.lab import KNOWS, USAGE, snapshot
from tests.support.reviewing import ANSWERS, blinded, decide, packet, verdict

HALF_KNOWN = """
read -r prompt
case "$prompt" in
  *1?) echo '{"input_tokens": 290, "output_tokens": 10}' > "$GOVERNOR_USAGE"; echo 7431;;
  *2?) echo '{"input_tokens": 90, "output_tokens": 10}' > "$GOVERNOR_USAGE"; echo no;;
  *) test -d .agents && exit 7; echo no;;
esac
"""


def markdown(lab, *words):
    return lab.step("report", "--format", "markdown", "--output", "-", *words).out


def section(text, title):
    return text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def test_sections_come_in_order_and_match_the_sealed_report(lab):
    lab.plan(cases=3, repeats=3)
    lab.audit()
    text = markdown(lab)
    sealed = (lab.exp / "runs/main/decision/decision.md").read_text()
    assert text.partition("\n## ")[2] == sealed.partition("\n## ")[2]
    *_, before, head = read(lab.exp).history.heads
    assert f"Head: {head}" in text and f"Sealed after head: {before}" in sealed
    titles = [line[3:] for line in text.splitlines() if line.startswith("## ")]
    assert titles == [
        "Decision",
        "What to change",
        "Cases",
        "Arms",
        "Strength of the evidence",
        "Effects",
        "Study",
        "Cost",
        "Activation",
        "Failures",
        "Blinding and agreement",
        "History of runs",
        "What is and is not proved",
        "Terms",
    ]
    assert "**skill: keep.**" in text and "Isolation was none" in text
    assert "| skill | on these cases | +100 |".replace("+", "\\+") in text
    assert "on new cases like them" in section(text, "Effects")
    assert "| baseline | no success | unknown | no success |" in section(text, "Cost")
    assert "hidden files unread" in section(text, "What is and is not proved")


def test_unknown_costs_are_never_zero_and_crashes_are_counted(lab):
    lab.plan(HALF_KNOWN, cases=3, tables="[decision]\nstop_early = false")
    lab.audit()
    text = markdown(lab)
    per_trial, _, per_success, spent = section(text, "Cost").split("###")[1:]
    assert "| skill | 200 (4 of 6 known) | unknown |" in per_trial
    assert "| skill | 400 (4 of 6 known) | unknown |" in per_success
    assert "| all arms | 12 | at least 1,600 | unknown |" in spent
    (failure,) = [line for line in section(text, "Failures").splitlines() if "| skill" in line]
    assert "the agent failed" in failure and "| 2 | score 0 | c3/skill/1 |" in failure
    assert "| c3 | 0/2 (0%) | 0/2 (0%) |" in section(text, "Cases")


def test_a_run_closed_by_its_budget_shows_what_never_ran(lab):
    lab.plan(tables="[budget]\nmax_calls = 4")
    lab.prepare()
    lab.run(status=3)
    lab.step("decide", "--close")
    failures = section(markdown(lab), "Failures")
    assert "| skill | the run closed before the trial ended | 2 | missing score |" in failures


def test_activation_on_both_kinds_of_case_with_crashes_unknown(lab):
    quiet = '[[cases]]\nid = "quiet"\nprompt = "Hi"\nshould_trigger = false\nscored = false'
    lab.plan(HALF_KNOWN.replace("  *) ", "  Hi) ;;\n  *) "), cases=3, tables=quiet)
    lab.audit()
    assert "Unknown" in section(markdown(lab), "Activation")
    view = decided_view("exp", None)
    # A command agent reports no loads, so these stand for what a coding agent's calls say.
    for trial in view.run.trials.values():
        loaded = trial.slot.case == "c1" or trial.id in ("c2/skill/1", "quiet/skill/1")
        trial.attempts[0].call = replace(trial.attempts[0].call, loaded=loaded)
    activation = section(render(view, "markdown").decode(), "Activation")
    assert "| skill | should trigger | 3/4 (75%) | 2 |" in activation
    assert "| skill | should not trigger | 1/2 (50%) | 0 |" in activation


def test_a_screen_is_never_called_proof(lab):
    lab.plan(cases=1, repeats=1, tables='[decision]\ncost = "none"')
    lab.audit()
    text = markdown(lab)
    assert "PROVISIONAL SCREEN" in text and "no interval" in text
    assert (
        "several cases with repeats" in section(text, "Decision")
        and "skill: candidate keep" in text
    )


def test_history_tells_what_differs_and_that_results_were_known(lab):
    lab.plan(top="pilot = true")
    lab.audit("--run-id", "pilot")
    lab.plan(repeats=3)
    lab.write("skills/house-rules/notes.md", "More.")
    lab.audit("--run-id", "main", "--reason", "the pilot was too small")
    text = markdown(lab)
    history = section(text, "History of runs")
    for words in (
        "the pilot was too small",
        "repeats: 2 → 3",
        "contents changed",
        "those of pilot",
    ):
        assert words in history
    assert "Results of 1 earlier run were known" in text
    earlier = markdown(lab, "--run-id", "pilot")
    assert "This was a pilot" in earlier and "earlier run were known" not in earlier


def test_guesses_agreement_corrections_and_late_verdicts(lab):
    blinded(lab, 'reviewers = ["ana", "ben"]')
    ana, ben = (
        verdict(lab, "ana", reviewer_kind="person"),
        verdict(lab, "ben", reviewer_kind="model"),
    )
    for given, name, hits in ((ana, "ana", 6), (ben, "ben", 3)):
        for at, (item, entry) in enumerate(
            zip(packet(lab, name)["items"], given["items"], strict=True)
        ):
            (entry["baseline_guess"],) = (
                label
                for label, out in item["outputs"].items()
                if ("idea" in out["answer"]) == (at < hits)
            )
    slipped = json.loads(json.dumps(ana))
    for entry in slipped["items"][:3]:
        entry["winner"] = entry["winner"][::-1]
    ben["items"][0]["winner"] = "tie"
    lab.step("verdict", lab.write("slipped.json", json.dumps(slipped)))
    decide(lab, ana, ben, words=("--reason", "I mixed up the sides"))
    decide(lab, verdict(lab, "ben", likes="idea"))
    text = markdown(lab)
    blinding = section(text, "Blinding and agreement")
    assert (
        "| ana | a person | 6 | 6/6 (100%) | yes, so the review was not fully blind (p = 0.016) |"
        in blinding
    )
    assert "| ben | a model | 6 | 3/6 (50%) | not shown (p = 0.656) |" in blinding
    assert "| ana and ben | preference | 5/6 (83%) | 0.00 |" in blinding
    assert "| skill | with | \\+91.7 |" in blinding and "| skill | without | \\+41.7 |" in blinding
    assert "ana corrected 3 items: I mixed up the sides" in blinding
    assert "after the reveal, and are post-hoc: 1" in blinding
    assert "| skill | ben | 5 | 1 | 0 |" in section(text, "Review")
    assert "not the decision" in section(text, "Post-hoc analyses")
    assert section(text, "Decision") in (lab.exp / "runs/main/decision/decision.md").read_text()


def test_the_judges_cost_stands_apart_and_its_position_bias_shows(lab):
    reply = completion('{"winner": "A", "baseline_guess": "A"}', prompt_tokens=990)
    with chat_server(lambda body: reply) as server:
        judge = f'[judge]\nkind = "chat"\nmodel = "j"\nbase_url = "{server.url}"\n'
        lab.plan(ANSWERS, case="", tables=judge)
        lab.audit()
    text = markdown(lab)
    assert "| all arms | 8 | 800 |" in text and "| judge | 8 | 8,000 |" in text
    assert "alike in both orders in 0/4 (0%)" in text
    assert "| judge | a model: chat (j) | 4 | no guesses |" in text


def test_a_model_without_tools_is_said_to_get_the_skill_as_its_prompt(lab):
    with chat_server(lambda body: completion("7431")) as server:
        lab.plan(agent=f'kind = "chat"\nmodel = "m"\nbase_url = "{server.url}"', isolation="auto")
        lab.audit()
    text = markdown(lab)
    assert "system prompt" in section(text, "Strength of the evidence")
    assert "Not measured" in section(text, "Activation")


@pytest.mark.parametrize(
    ("script", "repeats", "counts"),
    [
        (KNOWS, 3, ("0", "0")),
        ("test -d .agents || echo 7431", 3, ("1", "0")),
        ("echo no", 2, ("0", "1")),
    ],
)
def test_junit_passes_only_a_keep(lab, script, repeats, counts):
    arms = '[arms.baseline]\n[arms."<a> & b"]\nskills = ["skills/house-rules"]'
    lab.plan(USAGE + script, cases=3, repeats=repeats, arms=arms)
    decision = lab.audit()["arms"]["<a> & b"]["decision"]
    assert lab.step("report", "--output", "ci/skill.xml", "--json").json["format"] == "junit"
    suite = ElementTree.parse(lab.folder / "ci/skill.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("1", *counts)
    assert suite.find("testcase").get("name") == "<a> & b earns its cost"
    assert suite.findtext("testcase/system-out").startswith(f"{decision}: ")


def test_the_published_study_reads_the_same_in_every_format(lab):
    lab.governor("init", "--example", "three-arms", "--output", "study")
    lab.governor("import", "study/okf-features.csv", "--plan", "study/plan.toml", "--output", "exp")
    lab.step("decide")
    text, html = markdown(lab), lab.step("report", "--output", "-").out
    for figure in ("1/5 (4–62%)", "0 to +72", "1/10584", "23/25 (92%)", "366,812"):
        assert figure in text and figure in html
    suite = ElementTree.fromstring(lab.step("report", "--format", "junit", "--output", "-").out)
    outcomes = {test.get("name"): test[0].tag for test in suite.iter("testcase")}
    assert outcomes["hypothesis B-helps"] == "system-out"
    assert outcomes["hypothesis B-like-A"] == "skipped"
    assert outcomes["hypothesis B-like-A-context-only"] == outcomes["B earns its cost"] == "failure"


def test_report_never_touches_the_evidence_and_refuses_damaged_evidence(lab):
    lab.plan()
    lab.prepare()
    lab.run()
    assert "no decision" in lab.refused("report", "-e", "exp")
    lab.step("decide")
    before = snapshot(lab.exp)
    sealed = lab.exp / "runs/main/decision/report.html"
    (lab.folder / "link.html").symlink_to(sealed)
    for place in (sealed, "link.html", "exp/ledger"):
        assert "sealed" in lab.refused("report", "-e", "exp", "--output", place)
    assert "stdout" in lab.refused("report", "-e", "exp", "--output", "-", "--json")
    written = governor.write_report("exp").report
    assert written.name == "governor-report.html" and "Evidence by round" in written.read_text()
    assert snapshot(lab.exp) == before
    next((lab.exp / "store").iterdir()).unlink()
    assert "missing" in lab.step("report", status=1).err


@pytest.mark.parametrize("imported", [False, True])
def test_part_scores_are_shown_as_a_mean_and_not_as_passes(lab, imported):
    if imported:
        rows = (f"c1,{arm},{n},0.5\n" for arm in ("baseline", "skill") for n in (1, 2))
        lab.write("rows.csv", "case,arm,repeat,score\n" + "".join(rows))
        lab.governor("import", "rows.csv", "--output", "exp")
    else:
        case = 'checks = [{ contains = "yes" }, { contains = "7431" }]'
        lab.plan(USAGE + "echo yes", cases=1, case=case, tables='[decision]\nscore = "mean"')
        lab.audit()
    junit = ("report", "--format", "junit", "--output", "-")
    for text in (lab.step("decide", "--margin", "0.2").out, markdown(lab), lab.step(*junit).out):
        assert "50% (mean of 2)" in text and "1/2" not in text


def test_a_model_is_not_said_to_get_a_skill_where_no_arm_has_one(lab):
    with chat_server(lambda body: completion("7431")) as server:
        agent = f'kind = "chat"\nmodel = "m"\nbase_url = "{server.url}"'
        lab.plan(agent=agent, isolation="auto", arms="[arms.baseline]\n[arms.other]")
        lab.audit()
    for text in (markdown(lab), (lab.exp / "runs/main/preregistration.md").read_text()):
        assert "skill's text" not in text and "has no tools" in text
