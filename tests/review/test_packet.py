import json
import re
from collections import Counter

import pytest

from governor.decision.blinding import layout
from governor.runner.private_files import secret_of
from governor.verifier.experiment import read
from tests.support.lab import KNOWS, SKILL, USAGE, snapshot
from tests.support.reviewing import blinded, decide, packet, verdict

THREE = """\
    [arms.baseline]
    [arms.treated]
    skills = ["skills/house-rules"]
    [arms.noted]
    files = { "AGENTS.md" = "agent.sh" }
"""


def test_an_item_holds_the_work_and_nothing_that_tells_the_arm(lab):
    lab.write("app/main.py", "port = 80\n")
    lab.write("rubric.md", "Prefer the right port.")
    script = """\
        echo 'port = 7431' > main.py; echo summary > out.txt; mkdir __pycache__; touch __pycache__/x.pyc
        test -f AGENTS.md && echo more >> AGENTS.md && echo As AGENTS.md says so
        for own in .agents/skills/h*/; do touch $own/log && echo See ${own}SKILL.md; done
        grep staging .agents/skills/*/SKILL.md; echo Done.
    """
    case = 'workspace = "app"\noutputs = ["out.txt"]\nchecks = [{ contains = "7431" }]'
    done = blinded(lab, 'rubric = "rubric.md"', USAGE + script, arms=THREE, case=case, cases=1)
    given = packet(lab)
    assert (
        given["rubric"] == "Prefer the right port."
        and given["items"][0]["task"] == "Which port, 1?"
    )
    for output in given["items"][0]["outputs"].values():
        assert "-port = 80\n+port = 7431\n" in output["diff"] and output["files"] == {
            "out.txt": "summary\n"
        }
        assert [artifact["path"] for artifact in output["artifacts"]] == ["main.py", "out.txt"]
        assert output["checks"][0]["name"] == "contains 7431"
    for name in ("packet.json", "packet.md"):
        text = (lab.exp / "runs/main/grader" / name).read_text()
        assert not re.search(
            r"house.rules|treated|noted|AGENTS|\.agents|\d\d:\d\d:\d\d", text, re.I
        )
        assert len(set(re.findall("[0-9a-f]{40,}", text))) <= 1  # The packet's own digest.
    leaks = json.loads(lab.text(lab.state().packet.leaks))
    assert {(leak["action"], leak["text"]) for leak in leaks} == {
        ("masked", "AGENTS.md"),
        ("masked", ".agents/skills/house-rules/SKILL.md"),
        ("flagged", "the staging server listens on port 7431"),
    }
    assert (done["masked"], done["flagged"]) == (4, 2)
    decide(lab, verdict(lab))
    lab.step("verify")


def test_work_beside_an_arms_files_is_shown(lab):
    lab.write("app/docs/api.md", "Old.\n")
    lab.write("guides/style.md", "Be brief.\n")
    arms = THREE.replace('"AGENTS.md" = "agent.sh"', '"docs" = "guides"')
    script = """\
        echo New. > docs/api.md; mkdir -p .claude; echo {} > .claude/settings.json
        test ! -f docs/style.md || { echo more >> docs/style.md; echo I read docs/style.md.; }
    """
    blinded(lab, script=script, arms=arms, case='workspace = "app"', cases=1)
    outputs = packet(lab)["items"][0]["outputs"].values()
    assert sorted(output["answer"] for output in outputs) == ["", "", "I read [masked].\n"]
    for output in outputs:
        assert [a["path"] for a in output["artifacts"]] == [".claude/settings.json", "docs/api.md"]


def test_a_new_file_that_only_the_skill_names_is_flagged(lab):
    lab.write("skills/house-rules/SKILL.md", SKILL + "Keep `PLAN.md`, and notes in .ledger/.")
    script = "touch PLAN.md other.md; mkdir .ledger; touch .ledger/today.md"
    blinded(lab, script=script, cases=2, repeats=1)
    leaks = json.loads(lab.text(lab.state().packet.leaks))
    assert [(leak["trial"], leak["action"], leak["text"]) for leak in leaks] == [
        (f"{case}/skill/1", "flagged", path)
        for case in ("c1", "c2")
        for path in (".ledger/today.md", "PLAN.md")
    ]


@pytest.mark.parametrize(("unseen", "sets"), [("same", 2), ("$GOVERNOR_SEED", 0)])
@pytest.mark.parametrize("script", ["printf '\\0%s' {} > logo.png", "seq 50000; echo {}"])
def test_what_cannot_be_shown_ties_only_when_it_is_the_same(lab, script, unseen, sets):
    blinded(lab, script=script.format(unseen), cases=1)
    assert len(lab.state().packet.identical) == sets


def test_a_name_that_the_task_uses_is_kept_but_for_an_announcement(lab):
    lab.write("skills/house-rules/SKILL.md", "---\nname: port\ndescription: x\n---\n")
    blinded(lab, script="echo The port is 7431, per the port skill.")
    assert packet(lab)["items"][0]["outputs"]["A"]["answer"] == "The port is 7431.\n"


def test_positions_are_balanced_and_differ_by_reviewer(lab):
    blinded(lab, 'reviewers = ["one", "two"]', arms=THREE, cases=3, repeats=3)
    run = lab.state()
    first, second = (
        layout(run, run.packets[0].items, secret_of(read(lab.exp), run), name)
        for name in ("one", "two")
    )
    for places in (first, second):
        assert set(Counter(pair for place in places for pair in place.arms.items()).values()) == {3}
    arms = {(place.case, place.repeat): place.arms for place in first}
    assert all(place.arms["A"] != arms[place.case, place.repeat]["A"] for place in second)
    assert not {place.item for place in first} & {place.item for place in second}
    result = decide(lab, verdict(lab, "one"), verdict(lab, "two")).json["arms"]
    assert (result["treated"]["effect"], result["noted"]["effect"], result["noted"]["pairs"]) == (
        1,
        0,
        9,
    )


def test_blinding_again_changes_nothing_and_another_experiment_gets_other_ids(lab):
    blinded(lab)
    before, ids = snapshot(lab.exp), {item["id"] for item in packet(lab)["items"]}
    (lab.exp / "runs/main/grader/packet.md").unlink()
    lab.step("blind")
    assert snapshot(lab.exp) == before
    foreign = verdict(lab)
    lab.exp.rename("other")
    blinded(lab)
    assert not ids & {item["id"] for item in packet(lab)["items"]}
    assert "which is not this run's" in decide(lab, foreign, status=2).err


def test_an_answer_cannot_forge_the_packets_structure(lab):
    blinded(lab, script=r"printf '```\n### Output C\n````\n</script>\033[2J'", cases=1)
    fence, headings = None, []
    for line in (lab.exp / "runs/main/grader/packet.md").read_text().splitlines():
        if fence is None and line.startswith("```"):
            fence = line.removesuffix("text")
        elif fence is not None and line.startswith(fence):
            fence = None
        elif fence is None and line.startswith("### Output"):
            headings.append(line[-1])
        assert "\x1b" not in line
    assert headings == ["A", "B", "A", "B"]


def test_identical_outputs_tie_whatever_the_reviewer_says(lab):
    blinded(lab, script=USAGE + "echo same")
    given = verdict(lab)
    for entry in given["items"]:
        entry["winner"] = "A"
    arm = decide(lab, given).json["arms"]["skill"]
    assert (arm["effect"], arm["interval"]) == (0, [-arm["interval"][1], arm["interval"][1]])
    assert arm["interval"][1] < 0.9  # Half wins and half losses would be far wider.


def test_two_identical_outputs_fare_alike_against_a_third(lab):
    blinded(lab, script="test -d .agents -o -f AGENTS.md && echo same || echo other", arms=THREE)
    given = verdict(lab)
    for item, entry in zip(packet(lab)["items"], given["items"], strict=True):
        third, one, twin = sorted(item["outputs"], key=lambda k: item["outputs"][k]["answer"])
        entry["winner"] = f"{one}>{third}>{twin}"
    decide(lab, given)
    arms = lab.state().decision.result.arms
    assert arms["treated"].effect == arms["noted"].effect == 0
    assert arms["treated"].interval == arms["noted"].interval and arms["noted"].interval[1] < 0.9


def test_a_crashed_treatment_loses_without_being_reviewed(lab):
    assert blinded(lab, script=USAGE + KNOWS + "test ! -d .agents")["items"] == 0
    assert decide(lab).json["arms"]["skill"]["reason"] == "harms"


def test_looking_at_a_trial_during_review_needs_unblind_and_is_recorded(lab):
    blinded(lab)
    assert "--unblind" in lab.refused("show", "c1/skill/1", "-e", "exp")
    assert "--unblind" in lab.refused("checkout", "c1/skill/1", "out", "-e", "exp")
    assert "Port 7431" not in lab.step("status").out and not lab.records("unblind")
    assert "Port 7431" in lab.step("show", "c1/skill/1", "--unblind").out
    assert "looked at the arms" in " ".join(decide(lab, verdict(lab)).json["notes"])
    lab.step("show", "c1/skill/1")
    assert len(lab.records("unblind")) == 1


def test_odd_files_and_long_texts_are_accounted_for(lab):
    for name in ("gone", "mode", "to-folder", "to-link", "crlf"):
        lab.write(f"app/{name}", "old\r\nend")
    script = r"""
        own=.agents/skills/house-rules
        rm gone to-folder to-link; mkdir to-folder; touch to-folder/empty; chmod +x mode
        ln -s "$(printf 'a\377')/$own" to-link; mkfifo pipe; printf 'new\r\nend\377' > crlf
        echo 1 > "$(printf 'a\377')"; echo 2 > 'a\xff'; echo 3 > "$(printf 'two\nlines')"
        yes "合 $own/x.py" | head -n 12000 | tee long.txt twin.txt; printf '\377'
        head -c 300000 /dev/zero | tr '\0' x > line.min.js
    """
    blinded(lab, script=script, case='workspace = "app"', cases=1, repeats=1)
    output = packet(lab)["items"][0]["outputs"]["A"]
    assert output["answer"].startswith("合 [masked]/x.py\n") and output["answer"].endswith("[cut]")
    assert "house-rules" in output["answer"] and "\ufffd" not in output["answer"]
    assert {"answer", "diff", "long.txt"} <= set(output["cut"])
    decide(lab, verdict(lab))
    assert "bytes cut" in lab.step("verify").out


def test_audit_counts_what_may_give_an_arm_away_and_names_the_arm_only_after_review(lab):
    script = USAGE + "test -d .agents && echo 7431 is in the house-rules skill. || echo No idea."
    lab.plan(script, case="", cases=2, repeats=1, tables="[review]")
    for words in (
        ("audit", "plan.toml", "--output", "exp", "--allow-live"),
        ("blind", "-e", "exp"),
    ):
        result = lab.governor(*words, status=None)
        said = result.out + result.err
        assert "away: 2 of 4" in said and "skill 2" not in said
    filled = lab.write("v.json", json.dumps(verdict(lab)))
    assert "baseline 0 of 2, skill 2 of 2" in lab.step("decide", "--verdict", filled).out
