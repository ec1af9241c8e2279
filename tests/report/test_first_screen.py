"""What the terminal says first, and that every other format agrees with it."""

import gc
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from governor.decision import rows
from governor.pipeline.report import decided_view
from governor.report.build import brief_document
from governor.report.skill_set import rows as set_rows
from governor.report.soundness import CAUSES
from governor.report.summary import summary
from governor.report.terminal import as_text
from governor.state.run import Run
from governor.verifier.index import read_index
from tests.support.chat_server import chat_server, completion
from tests.support.lab import KNOWS, ROOT, USAGE

SEQUENTIAL = '[decision]\nrule = "sequential/1"\n'
FACTS = ("ash", "birch", "cedar", "dogwood", "elm")


def write_skill(lab, folder, facts=FACTS, cases=FACTS):
    name = Path(folder).name
    lab.write(f"{folder}/SKILL.md", f"---\nname: {name}\ndescription: Trees.\n---\n{facts}\n")
    evals = [
        {"id": tree, "prompt": f"Ask {n}?", "assertions": [{"type": "contains", "value": tree}]}
        for n, tree in enumerate(cases)
    ]
    lab.write(f"{folder}/evals/evals.json", json.dumps({"evals": evals}))


def repeat_the_facts(body):
    sent = str(body["messages"])
    reply = completion(" ".join(["so", *(fact for fact in FACTS if fact in sent)]))
    if "costly" in sent:
        reply[1]["usage"]["prompt_tokens"] = 1100
    if "wordy" in sent:
        reply[1]["choices"][0]["finish_reason"] = "length"
    return reply


@pytest.fixture
def chat():
    """The flags for a model that repeats the facts of its skill."""
    with chat_server(repeat_the_facts) as server:
        agent = ("--agent", "chat", "--model", "served", "--base-url", server.url)
        prices = ("--price", "input=10", "--price", "output=10")
        yield (*agent, *prices, "--allow-live", "--output", "exp")


def every_format(lab):
    formats = ("html", "markdown", "junit")
    return [lab.step("report", "--format", name, "--output", "-").out for name in formats]


def tokens_script(baseline, skill):
    return f"""
        tokens={baseline}; test -d .agents && tokens={skill}
        echo '{{"input_tokens": '$tokens', "output_tokens": 0}}' > "$GOVERNOR_USAGE"
        {KNOWS}"""


@pytest.mark.parametrize("goal", ["better", "not-worse"])
def test_an_edit_that_broke_two_cases_is_the_first_thing_said(lab, chat, goal):
    write_skill(lab, "trees")
    lab.commit(".")
    write_skill(lab, "trees", facts=FACTS[2:])
    flags = ("--against", "HEAD", "--goal", goal, "--max-calls", 200)
    said = lab.governor("audit", "trees", *chat, *flags).out
    lead, _, decisions = said.partition("\nskill: ")
    assert "worse in 2 of 5 cases" in lead and not re.search("Keep it|Drop it", decisions)
    assert re.findall(r"Case (\w+) got worse", lead) == ["ash", "birch"]

    edit = lab.step("decide", "--json").json["edit"]
    assert (edit["new"], edit["worse"], edit["better"]) == ("skill", ["ash", "birch"], [])
    html, markdown, junit = every_format(lab)
    assert html.index("worse in 2 of 5") < html.index('class="card ruling')
    assert html.count('<span class="tag failed">got worse') == 2
    assert re.findall(r"### (\w+): got worse", markdown) == ["ash", "birch"]
    assert "ash, birch" in ElementTree.fromstring(junit).findtext("*/testcase/system-out")


def test_an_edit_that_repairs_the_old_version_has_no_case_that_got_worse(lab):
    lab.write("skills/house-rules/SKILL.md", "---\nname: house-rules\ndescription: x\n---\nBad\n")
    lab.commit("skills")
    lab.write("skills/house-rules/SKILL.md", "---\nname: house-rules\ndescription: x\n---\n")
    old = '[arms.old]\nskills = [{ path = "skills/house-rules", rev = "HEAD" }]'
    arms = f'[arms.baseline]\n[arms.new]\nskills = ["skills/house-rules"]\n{old}'
    lab.plan(USAGE + "grep -qrs Bad .agents || echo 7431", arms=arms)
    assert lab.audit()["edit"]["better"] == ["c1", "c2"]
    assert "that got worse" not in every_format(lab)[1]


def test_an_edit_is_told_by_each_assertion_that_broke_and_by_its_crashes(lab):
    lab.write("skills/house-rules/SKILL.md", "---\nname: house-rules\ndescription: x\n---\n")
    lab.commit("skills")
    lab.write("skills/house-rules/SKILL.md", "---\nname: house-rules\ndescription: x\n---\nNew\n")
    old = '[arms.old]\nskills = [{ path = "skills/house-rules", rev = "HEAD" }]'
    arms = f'[arms.baseline]\n[arms.new]\nskills = ["skills/house-rules"]\n{old}'
    script = "grep -qrs New .agents || { echo A; exit; }\ngrep -q 1 && exit 1\necho B"
    checks = 'checks = [{ contains = "A" }, { contains = "B" }]'
    lab.plan(USAGE + script, arms=arms, case=checks, tables='[decision]\nscore = "mean"')
    found = lab.audit(status=None)
    assert found["edit"]["worse"] == ["c1"]
    assert found["edit"]["broken"] == {"c1": ["contains A"], "c2": ["contains A"]}
    lead, _, rest = lab.step("decide").out.partition("\nnew: ")
    assert re.findall(r"Case (\w+)", lead) == ["c1", "c2"]
    assert "crashed" in lead and "chance" not in lead
    assert "c1, c2" in rest.partition("Next")[2]


def test_the_card_has_measured_costs_and_crashes_and_labels_what_was_filled(lab):
    crash = 'grep -q "10?" && test -d .agents && exit 1\n'
    lab.plan(
        crash + tokens_script(100, 92),
        cases=10,
        repeats=2,
        tables=SEQUENTIAL + "stop_early = false",
    )
    decided = lab.audit()
    arm = decided["arms"]["skill"]
    assert arm["measured"]["tokens"] == {"ratio": 0.92, "pairs": 18} and arm["cost_ratio"] == 0.928
    card = lab.step("decide").out
    for text in (card, *every_format(lab)):
        assert "0.92× (measured in 18 of 20 pairs)" in text
        assert "0.93× the baseline" in text and "(with gaps filled by the worst case)" in text
        assert "2 of 40 trials (baseline 0, skill 2)" in text
    html = every_format(lab)[0]
    assert "2 of 40 trials" in html.partition("<article")[2].partition("</article>")[0]


@pytest.mark.parametrize(
    ("tokens", "decision", "is_close"),
    [(306, "narrow", True), (294, "keep", True), (101, "keep", False)],
)
def test_a_cost_near_the_cap_is_called_a_close_call(lab, tokens, decision, is_close):
    lab.plan(
        tokens_script(100, tokens), cases=3, repeats=4, tables=SEQUENTIAL + "max_cost_ratio = 3"
    )
    arm = lab.audit()["arms"]["skill"]
    assert (arm["decision"], arm["close_call"]) == (decision, is_close)
    for text in (lab.step("decide").out, *every_format(lab)):
        assert ("close call" in text) == is_close


def test_no_cap_is_mentioned_where_none_had_to_be_met(lab):
    script = tokens_script(100, 150).replace(KNOWS, "echo 7431")
    tables = SEQUENTIAL + 'goal = "not-worse"\nmargin = 0.5'
    lab.plan(script, cases=3, repeats=4, tables=tables)
    assert lab.audit()["arms"]["skill"]["decision"] == "keep"
    assert not re.search(r"\bcap\b", lab.step("decide", "--verbose").out)


def test_advice_that_several_arms_share_is_given_once(lab):
    arms = "".join(f'[arms.{name}]\nskills = ["skills/house-rules"]\n' for name in "ab")
    lab.plan(cases=3, repeats=4, arms=f"[arms.baseline]\n{arms}", tables=SEQUENTIAL)
    lab.audit()
    lines = lab.step("decide").out.splitlines()
    assert [line.partition(":")[0] for line in lines if line.startswith("Next")] == [
        "Next, for a and b"
    ]
    cautions = [line.strip() for line in lines if "Caution" in line]
    assert cautions and len(set(cautions)) == len(cautions)


def test_the_remedy_for_an_unsound_run_is_printed_once(lab):
    lab.plan(arms="[arms.baseline]\n[arms.skill]")
    said = lab.governor("audit", "plan.toml", "--output", "exp", "--allow-live", status=None)
    assert (said.out + said.err).count(CAUSES["identical-arms"].change) == 1


def test_printing_a_decision_builds_its_rows_once(lab, monkeypatch):
    lab.plan()
    lab.audit()
    view = decided_view("exp", None)
    built = []
    build = rows.rows_of

    def counting(*given, **named):
        built.append(given)
        return build(*given, **named)

    monkeypatch.setattr(rows, "rows_of", counting)
    as_text(brief_document(view))
    summary(view)
    assert len(built) == 1


def test_a_set_shows_each_skills_cautions_in_every_format(lab, chat):
    write_skill(lab, "skills/plain")
    write_skill(lab, "skills/wordy")
    said = lab.governor("audit", "skills", *chat).out
    skills = lab.governor("audit", "skills", *chat, "--json").json["skills"]
    for name, is_cut in (("plain", False), ("wordy", True)):
        assert any("token limit" in line for line in skills[name]["cautions"]) == is_cut
    sealed = [(lab.exp / f"index.{ending}").read_text() for ending in ("html", "md", "xml")]
    for text in (said, lab.step("status").out, *sealed):
        assert text.count("cut off at the token limit") == 1
    assert "provisional decision" in said.splitlines()[0] and "for wordy: Answers cut off" in said


def test_a_sets_table_marks_a_close_call(lab, chat):
    write_skill(lab, "skills/cheap")
    write_skill(lab, "skills/costly")
    skills = lab.governor("audit", "skills", *chat, "--json").json["skills"]
    assert (skills["cheap"]["close_call"], skills["costly"]["close_call"]) == (False, True)
    assert skills["costly"]["decision"] == "narrow"
    assert "| 11.10× (close call) |" in (lab.exp / "index.md").read_text()


def test_a_set_names_the_cases_that_an_edit_broke(lab, chat):
    write_skill(lab, "skills/trees")
    write_skill(lab, "skills/other")
    lab.commit(".")
    write_skill(lab, "skills/trees", facts=FACTS[2:])
    flags = ("--against", "HEAD", "--rule", "sequential/1", "--json")
    skills = lab.governor("audit", "skills", *chat, *flags).json["skills"]
    assert (skills["trees"]["worse_cases"], skills["other"]["worse_cases"]) == (
        ["ash", "birch"],
        [],
    )
    assert "ash, birch" in (lab.exp / "index.md").read_text()


def test_a_pending_review_says_how_many_outputs_may_give_their_arm_away(lab):
    script = USAGE + 'test -d .agents && echo "As house-rules has it, 7431." || echo "No idea."'
    lab.plan(script, case="", tables='[review]\nreviewers = ["ana"]')
    said = lab.governor("audit", "plan.toml", "--output", "exp", "--allow-live", status=3).out
    assert "arm away: 4 of 8." in said
    assert "baseline 0 of 4, skill 4 of 4" in lab.step("decide", "--close").out


def test_a_sets_table_lets_go_of_each_experiment(lab, chat, monkeypatch):
    for name in "abcd":
        write_skill(lab, f"skills/{name}", cases=FACTS[:2])
    lab.governor("audit", "skills", *chat)
    held = []
    read_member = set_rows.read_member

    def runs_in_memory():
        gc.collect()
        return sum(type(each) is Run for each in gc.get_objects())

    def counting(*given):
        held.append(runs_in_memory())
        return read_member(*given)

    monkeypatch.setattr(set_rows, "read_member", counting)
    assert len(set_rows.table_of(read_index("exp")).skills) == 4
    assert max(held) - held[0] <= 1


def test_slims_total_has_the_screening_and_its_next_step_needs_no_folder(lab, chat):
    write_skill(lab, "trees", facts="## Known\nash birch\n## Idle\nNothing.\n", cases=FACTS[:2])
    said = lab.governor("slim", "trees", *chat, "--margin", "0.5").out
    calls = sum(run.spending.calls for run in decided_view("exp", None).history.runs.values())
    assert "provisional decision" in said.splitlines()[0] and "\nslim: keep" in said
    markdown = every_format(lab)[1]
    assert f"| total | {calls} |" in markdown
    for text in (said, markdown):
        assert f" on {calls} calls" in text
        (step,) = (line for line in text.splitlines() if "Next:" in line)
        assert '"Idle"' in step and "runs/" not in step


@pytest.mark.parametrize("name", ["brief.txt", "whole.txt", "report.md", "report.xml"])
def test_each_view_is_as_its_snapshot(lab, name):
    """`RECORD=1` writes the snapshots again."""
    scores = {"baseline": "0010001000", "skill": "1111111101"}
    table = [
        f"c{at % 5},{arm},{at // 5 + 1},{score},{100 if arm == 'baseline' else 150}"
        for arm in scores
        for at, score in enumerate(scores[arm] * 2)
    ]
    lab.write("rows.csv", "\n".join(["case,arm,repeat,score,tokens", *table]))
    lab.governor("import", "rows.csv", "--output", "exp", "--rule", "sequential/1")
    lab.step("decide")
    commands = {
        "brief.txt": ("decide",),
        "whole.txt": ("decide", "--verbose"),
        "report.md": ("report", "--format", "markdown", "--output", "-"),
        "report.xml": ("report", "--format", "junit", "--output", "-"),
    }
    compare(name, lab.step(*commands[name]).out)


def test_a_sets_screen_is_as_its_snapshot(lab, chat):
    write_skill(lab, "skills/good")
    write_skill(lab, "skills/wordy")
    lab.write("skills/bare/SKILL.md", "---\nname: bare\ndescription: Nothing.\n---\n")
    compare("set.txt", lab.governor("audit", "skills", *chat).out)


def test_slims_screen_is_as_its_snapshot(lab, chat):
    write_skill(lab, "trees", facts="## Known\nash birch\n## Idle\nNothing.\n", cases=FACTS[:2])
    compare("slim.txt", lab.governor("slim", "trees", *chat, "--margin", "0.5").out)


IS_RECORDING = bool(os.environ.get("RECORD"))
VARYING = re.compile(
    r"(?i:sha256):\S+?(?=[;.]?\s)|\d{4}-\d\d-\d\d([T ][\d:]+)?|(?<=time )[\d.]+×|"
    r"  Caution: It takes [^\n]* time[^\n]*\n"
)


def compare(name, text):
    snapshot = ROOT / "tests/report/snapshots" / name
    text = VARYING.sub(lambda found: "" if found[0].endswith("\n") else "…", text)
    if IS_RECORDING:
        snapshot.parent.mkdir(exist_ok=True)
        snapshot.write_text(text)
    assert text == snapshot.read_text()
