import csv
import io
import json

import jsonschema
import pytest
from msgspec.structs import replace

from governor.model.errors import EvidenceError
from governor.review.verdict_file import read_verdict
from governor.verifier.experiment import read
from governor.verifier.packets import packet_of
from tests.support.lab import ROOT, snapshot
from tests.support.reviewing import ANSWERS, blinded, decide, packet, verdict

RUBRIC = 'dimensions = ["Clarity", "depth"]\nflags = ["fatal omission"]'


def reading(lab):
    digest = lab.state().packet.packets["reviewer"]
    packets = {digest: packet_of(read(lab.exp), digest)}
    return lambda text, name: read_verdict(text.encode(), name, packets).verdict


def test_audit_stops_for_a_person_and_says_what_to_do(lab):
    lab.plan(ANSWERS, case="", cases=3)
    shown = lab.governor("audit", "plan.toml", "--output", "exp", "--allow-live", status=3).out
    assert (
        "governor review exp/runs/main/grader" in shown
        and "governor decide -e exp --verdict" in shown
    )
    assert "awaits review" in lab.refused("decide", "-e", "exp")
    given = verdict(lab, reviewer_kind="model")
    jsonschema.validate(given, json.loads((ROOT / "schemas/verdict.schema.json").read_bytes()))
    assert decide(lab, given).json["arms"]["skill"]["decision"] == "keep"
    assert [(r["reviewer"], r["reviewer_kind"]) for r in lab.records("verdict")] == [
        ("reviewer", "model")
    ]
    assert lab.records("decision")[0]["secret"] == (lab.exp / "private/main.secret").read_text()
    lab.step("verify")


def test_a_rubric_is_scaled_and_reviewers_are_averaged_inside_the_pair(lab):
    blinded(lab, RUBRIC)
    one, two = verdict(lab, reviewer_kind="model"), verdict(lab, likes="nothing")
    two["reviewer"] = "second"
    arm = decide(lab, one, two).json["arms"]["skill"]
    assert (arm["effect"], arm["pairs"], arm["baseline"]) == (0.25, 6, {"total": 2.25, "known": 6})


def test_a_checklist_counts_each_check_as_one_more_line(lab):
    case = 'checklist = ["Gives the port", { text = "Is polite", tags = ["tone"] }]\n'
    blinded(lab, case=case + 'checks = [{ contains = "7431" }, { regex = "." }]')
    assert packet(lab)["items"][0]["checklist"] == {"1": "Gives the port", "2": "Is polite"}
    arm = decide(lab, verdict(lab)).json["arms"]["skill"]
    assert (arm["effect"], arm["treatment"]["total"]) == (0.5, 6)


def test_json_is_read_as_people_save_it(lab):
    blinded(lab)
    given, read_ = verdict(lab), reading(lab)
    text = json.dumps(given, indent=1)
    clean = read_(text, "v.json")
    bare = (
        text.replace('"A>B"', '"a"').replace('"B>A"', '" Output B"').replace('"winner"', '"Winner"')
    )
    for spelled in ("\ufeff" + text.replace("\n", "\r\n"), f"Here:\n```json\n{text}\n```\n", bare):
        assert read_(spelled, "v.json") == read_(spelled, "reply.txt") == clean


def test_a_fence_is_taken_off_a_table_but_stays_in_its_notes(lab):
    blinded(lab, cases=1)
    given, read_, note = verdict(lab), reading(lab), "See:\n```\nx\n```\nthere"
    rows = (f'{entry["item"]},a,"{note}",?,{given["packet"]}' for entry in given["items"])
    table = "\n".join(["item,winner,notes,baseline guess,packet", *rows])
    clean = read_(table, "v.csv")
    assert [(j.winner, j.notes, j.baseline_guess) for j in clean.items] == [("A>B", note, None)] * 2
    assert read_(f"Here:\n```csv\n{table}\n```\n", "v.csv") == clean


def test_the_next_step_names_the_experiment_and_the_run(lab):
    blinded(lab, cases=1)
    lab.prepare("--run-id", "second", "--reason", "again")
    lab.exp.rename("my exp")
    said = lab.refused("decide", "-e", "my exp", "--run-id", "main")
    assert "`governor review 'my exp/runs/main/grader'`" in said
    assert "`governor decide -e 'my exp' --run-id main --verdict`" in said


def test_agreement_is_on_what_was_said_of_identical_outputs(lab):
    blinded(lab, 'dimensions = ["depth"]', "echo same", cases=1)
    one, two = verdict(lab), verdict(lab) | {"reviewer": "second"}
    for given, (a, b) in ((one, (0, 4)), (two, (4, 0))):
        for entry in given["items"]:
            entry["scores"] = {"A": {"depth": a}, "B": {"depth": b}}
    assert decide(lab, one, two).json["arms"]["skill"]["effect"] == 0
    assert "depth | 0/4 (0%)" in (lab.exp / "runs/main/decision/decision.md").read_text()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_csv_is_read_as_spreadsheets_save_it(lab, separator):
    blinded(lab, RUBRIC, cases=1)
    given, read_ = verdict(lab), reading(lab)
    entries = {entry["item"]: entry for entry in given["items"]}
    rows = list(
        csv.DictReader(
            (lab.exp / "runs/main/grader/verdict-template.csv").read_text("utf-8-sig").splitlines()
        )
    )
    for row in rows:
        for name, score in entries[row["item"]]["scores"][row["output"]].items():
            row[f"score {name}"] = str(score).replace(".", ",")
    rows[0]["flags"], entries[rows[0]["item"]]["flags"]["A"] = "Fatal Omission", ["fatal omission"]
    text = io.StringIO()
    lines = [
        ["My review"],
        [],
        map(str.upper, rows[0]),
        *([cell.upper() for cell in r.values()] for r in rows),
    ]
    csv.writer(text, delimiter=separator).writerows([*lines, [""] * 4])
    assert read_("\ufeff" + text.getvalue(), "v.csv") == read_(json.dumps(given), "v.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"winner": "', '"winner": "A", "winner": "', 'duplicate key "winner"'),
        ('"winner": "', '"Winner": "A", "winner": "', 'duplicate key "winner"'),
        ('"winner": "', '"winner": "C', "must be A or B"),
        ('"winner"', '"winer"', 'did you mean "winner"'),
        ('"item": "i', '"item": "x', "has no item"),
        ('"packet": "blake3:', '"packet": "blake3:0', "not this run's"),
        ('"unstated"', '"robot"', "reviewer_kind"),
        ("}]}", "", "not valid JSON"),
    ],
)
def test_a_wrong_verdict_is_refused_and_nothing_is_sealed(lab, old, new, message):
    blinded(lab, cases=1)
    before, text = snapshot(lab.exp), json.dumps(verdict(lab))
    good, bad = lab.write("good.json", text), lab.write("bad.json", text.replace(old, new, 1))
    assert message in lab.refused("decide", "-e", "exp", "--verdict", good, "--verdict", bad)
    assert snapshot(lab.exp) == before


def test_scores_off_the_scale_half_done_items_and_blank_templates_are_refused(lab):
    blinded(lab, RUBRIC, cases=1)
    given = verdict(lab)
    given["items"][0]["scores"]["A"]["depth"] = 5
    assert "off the scale of 0 to 4" in decide(lab, given, status=2).err
    given["items"][0]["scores"]["A"]["depth"] = None
    assert 'no score for "depth"' in decide(lab, given, status=2).err
    for name in ("json", "csv"):
        blank = f"exp/runs/main/grader/verdict-template.{name}"
        assert "blank template" in lab.refused("decide", "-e", "exp", "--verdict", blank)


def test_a_template_filled_in_place_is_sealed_and_put_back(lab):
    blinded(lab)
    template = lab.write("exp/runs/main/grader/verdict-template.json", json.dumps(verdict(lab)))
    lab.step("decide", "--verdict", template)
    assert "A>B" in lab.text(lab.state().verdicts[0].source)
    lab.step("verify")


def test_the_reveal_waits_for_every_verdict_unless_closed(lab):
    blinded(lab, 'reviewers = ["one", "two"]')
    partial = verdict(lab, "one")
    del partial["items"][0]
    waiting = decide(lab, partial, status=2).err
    assert (
        "one has 1 item" in waiting
        and "two has 6 items" in waiting
        and len(lab.records("verdict")) == 1
    )
    assert (
        "answers two's packet"
        in decide(lab, verdict(lab, "two") | {"reviewer": "one"}, status=2).err
    )
    arm = decide(lab, words=["--close"]).json["arms"]["skill"]
    assert (arm["missing"], arm["decision"]) == (6, "unresolved")


def test_a_correction_needs_a_reason_and_both_results_are_shown(lab):
    blinded(lab)
    lab.step("verdict", lab.write("first.json", json.dumps(verdict(lab, likes="No idea"))))
    assert "--reason" in decide(lab, verdict(lab), status=2).err
    arm = decide(lab, verdict(lab), words=["--reason", "swapped the columns"]).json["arms"]["skill"]
    assert (arm["decision"], arm["without_corrections"]) == ("keep", "retire")
    assert [record["reason"] for record in lab.records("correction")] == ["swapped the columns"]
    lab.step("verify")


@pytest.mark.parametrize(("likes", "reason"), [("7431", None), ("", "unplanned-review")])
def test_a_second_reviewer_is_told_what_decide_will_do(lab, likes, reason):
    blinded(lab, cases=6)
    second = verdict(lab) | {"reviewer": "ben"}
    second["items"][0]["winner"] = "tie"
    for given in (verdict(lab, likes=likes) | {"reviewer": "ana"}, second):
        told = lab.step("verdict", lab.write("given.json", json.dumps(given))).out
    assert "averaged" in told and "unresolved" in told
    arm = decide(lab).json["arms"]["skill"]
    if reason:
        assert (arm["decision"], arm["reason"]) == ("unresolved", reason)
    else:
        assert arm["effect"] == pytest.approx(23 / 24, abs=1e-3)


def test_a_verdict_after_the_reveal_is_post_hoc(lab):
    blinded(lab)
    first = decide(lab, verdict(lab, likes="No idea")).json
    assert decide(lab, verdict(lab, likes="No idea")).json == first
    later = decide(lab, verdict(lab), words=["--require", "keep"], status=1).json
    assert later["arms"] == first["arms"] and first["arms"]["skill"]["decision"] == "retire"
    assert later["posthoc"][0]["arms"]["skill"]["decision"] == "keep"
    assert "POST-HOC" in lab.step("decide").out
    lab.step("verify")


def test_a_correction_can_withdraw_and_each_step_says_what_it_sealed(lab):
    blinded(lab, cases=3, repeats=1)
    whole = verdict(lab, reviewer_kind="person") | {"reviewer": "ana"}
    first, *rest = (entry["item"] for entry in whole["items"])
    stopped = decide(lab, whole | {"items": whole["items"][:2]}, status=2).json["error"]
    assert "v0.json: sealed 2 verdicts by ana. run main awaits review" in stopped

    def given(content, *words, **options):
        return lab.step("verdict", lab.write("given.txt", content), *words, **options)

    told = given(json.dumps(whole | {"items": whole["items"][1:]}), "--reason", "unsure").out
    assert "sealed 1 verdict by ana; it repeats 1 sealed verdict; it corrects nothing" in told
    assert "leaves 1 earlier verdict standing" in told
    table = f"Item;Withdrawn;Reviewer;Packet\r\n{first};Yes;ANA;{whole['packet']}\r\n"
    assert "--reason" in given(table, status=2).err
    told = given(table, "--reason", "not my field").out
    assert "sealed 1 withdrawal by ana" in told and "has 1 item to judge" in told
    assert "nothing new by ana; it corrects nothing" in given(table, "--reason", "again").out
    assert "changes 1 verdict" in given(json.dumps(whole), status=2).err
    assert "no item" in given(json.dumps(whole | {"withdrawn": ["nope"]}), status=2).err
    unnamed = given(json.dumps(whole | {"reviewer": "", "items": whole["items"][1:]})).out
    assert "ana has answered 2 of these items already" in unnamed
    given(json.dumps({"packet": whole["packet"], "withdrawn": rest}), "--reason", "it was ana")
    history = read(lab.exp).history
    answered, _, withdrawal, *_ = history.runs["main"].verdicts
    for forged, fault in (
        (withdrawal, "withdraws no standing verdict"),
        (replace(withdrawal, items=answered.items[1:], withdrawn=(rest[0],)), "both gives and"),
        (replace(answered, items=answered.items[:1]), "without being a correction"),
    ):
        with pytest.raises(EvidenceError, match=fault):
            history.apply(forged, history.head)

    arm = decide(lab, words=["--close"]).json["arms"]["skill"]
    assert (arm["missing"], arm["decision"]) == (1, "unresolved")
    assert [record["withdrawn"] for record in lab.records("correction")] == [[first], rest]
    assert "ana withdrew 1 item: not my" in (lab.exp / "runs/main/decision/decision.md").read_text()
    lab.step("verify")
