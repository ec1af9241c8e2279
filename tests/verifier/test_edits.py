"""Edits after the fact, by editors of growing means: no key, another key, and the real key."""

import copy
import json

import pytest

import governor
from governor.seal.tree import FILE, Entry
from tests.support import reviewing
from tests.support.lab import snapshot
from tests.support.simulator import Simulator, kinds, new_signer

DECISION = "runs/main/decision/decision.json"


def call(ledger):
    return next(r for r in ledger.all("trial") if "/skill/" in r["trial"])["call"]


def frozen(ledger):
    return ledger.first("plan")["frozen"]


def in_workspace(ledger, edit):
    call(ledger)["after"] = ledger.tree(call(ledger)["after"], edit)


def records_of(ledger, trial):
    return [r for r in ledger.records if trial in (r.get("subject"), r.get("trial"))]


def answer(ledger, _):
    call(ledger)["answer"] = ledger.put(b"A better answer.")


def workspace_file(ledger, _):
    better = Entry(FILE, 0o644, 6, ledger.put(b"better"))
    in_workspace(ledger, lambda node: node.update({b"made.txt": better}))


def mode(ledger, _):
    in_workspace(ledger, lambda n: n.update({b"made.txt": n[b"made.txt"]._replace(mode=0o700)}))


def empty_folder(ledger, _):
    in_workspace(ledger, lambda node: node.pop(b"empty"))


def rubric(ledger, _):
    frozen(ledger)["inputs"]["rubric:rubric.md"]["digest"] = ledger.put(b"Prefer the longer.")


def skill(ledger, _):
    given = frozen(ledger)["inputs"]["skill:skills/house-rules"]
    better = Entry(FILE, 0o644, 6, ledger.put(b"better"))
    given["digest"] = ledger.tree(given["digest"], lambda node: node.update({b"SKILL.md": better}))


def replace_packet(ledger, data):
    ledger.file("runs/main/grader/packet.json", lambda _: data)
    ledger.first("packet")["packets"]["reviewer"] = ledger.put(data)
    ledger.first("verdict")["packet"] = ledger.put(data)


def packet_of(ledger):
    return ledger.objects[ledger.first("packet")["packets"]["reviewer"]]


def packet(ledger, _):
    replace_packet(ledger, packet_of(ledger).replace(b"No idea.", b"Port 80."))


def usage(ledger, _):
    call(ledger)["usage"]["input_tokens"] = 1


def model_name(ledger, _):
    call(ledger)["model"] = "a-smaller-model"


def cost_rule(ledger, _):
    frozen(ledger)["plan"]["decision"]["cost"] = "none"
    for record in ledger.all("trial"):
        record["call"]["usage"] = None


def time(ledger, _):
    ledger.first("start")["time"] = "2020-01-01T00:00:00Z"


def decision_json(ledger, _):
    def edit(data):
        said = json.loads(data)
        said["arms"]["skill"]["decision"] = "retire"
        return json.dumps(said).encode()

    ledger.file(DECISION, edit)


def decision_and_its_record(ledger, _):
    decision_json(ledger, _)
    ledger.first("decision")["result"]["arms"]["skill"]["decision"] = "retire"


def deleted_check(ledger, _):
    ledger.first("score")["scored"]["checks"].pop()


def swapped_labels(ledger, _):
    shown = json.loads(packet_of(ledger))
    for item in shown["items"]:
        item["outputs"] = dict(zip("AB", reversed(item["outputs"].values()), strict=True))
    replace_packet(ledger, json.dumps(shown).encode())


def swapped_secret(ledger, _):
    ledger.first("decision")["secret"] = "5a" * 32


def foreign_packet(ledger, twin):
    replace_packet(ledger, packet_of(Simulator(twin)))


def copied_trial(ledger, _):
    start, trial, score = copy.deepcopy(records_of(ledger, "c1/skill/1"))
    start["subject"] = trial["trial"] = score["trial"] = "c1/skill/2"
    trial["start"] = at = ledger.first("close")["seq"]
    ledger.records[at - 1 : at - 1] = start, trial, score


def renumber(ledger):
    moved = {record["seq"]: seq for seq, record in enumerate(ledger.records, 1)}
    for record in ledger.all("trial"):
        record["start"] = moved[record["start"]]


def dropped_trial(ledger, _):
    for record in records_of(ledger, "c1/baseline/1"):
        ledger.records.remove(record)
    renumber(ledger)


def reordered_trial(ledger, _):
    first = records_of(ledger, ledger.first("start")["subject"])
    ledger.records = [record for record in ledger.records if record not in first]
    at = ledger.records.index(ledger.first("close"))
    ledger.records[at:at] = first
    renumber(ledger)


def second_decision(ledger, _):
    ledger.records.insert(-1, ledger.first("decision") | {"derived": {}})


# What still shows when the editor has signed it all again, and the verifier brings nothing.
EDITS = {
    answer: {"contradiction", "mapping"},
    workspace_file: {"mapping"},
    mode: set(),
    empty_folder: set(),
    rubric: {"mapping"},
    skill: {"contradiction"},
    packet: {"mapping"},
    usage: {"decision"},
    model_name: set(),
    cost_rule: {"decision"},
    time: set(),
    decision_json: {"decision"},
    decision_and_its_record: {"decision"},
    deleted_check: {"illegal-order"},
    swapped_labels: {"mapping"},
    swapped_secret: {"mapping"},
    foreign_packet: {"mapping"},
    copied_trial: {"illegal-order"},
    dropped_trial: {"illegal-order"},
    reordered_trial: set(),
    second_decision: {"illegal-order", "decision"},
}


def test_the_simulator_alone_changes_nothing(specimen):
    for signer in (None, specimen.signer):
        same = Simulator(specimen.folder).write("same", signer)
        assert kinds(same, trust=specimen.trust, expect_head=specimen.head) == set()


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.__name__)
def test_an_edit_is_named(specimen, edit):
    ledger = Simulator(specimen.folder)
    edit(ledger, specimen.twin)
    assert "signature" in kinds(ledger.write("rehashed"))
    assert kinds(ledger.write("resigned", new_signer())) == EDITS[edit]
    assert kinds("resigned", trust=specimen.trust) == EDITS[edit] | {"untrusted-signer"}
    ledger.write("rewritten", specimen.signer)
    found = kinds("rewritten", trust=specimen.trust, expect_head=specimen.head)
    assert found == EDITS[edit] | {"head"}


def test_every_cut_tail_fails_against_a_kept_head_and_every_earlier_head_passes(specimen):
    ledger = Simulator(specimen.folder)
    while len(ledger.records) > 1:
        ledger.records.pop()
        cut = governor.verify(ledger.write("cut"), trust=specimen.trust)
        assert cut.ok and cut.runs["main"].state != "decided"
        assert kinds("cut", expect_head=specimen.head) == {"head"}
        assert kinds(specimen.folder, expect_head=f" {cut.head[7:].upper()}\n") == set()


def test_a_cut_tail_that_leaves_its_report_behind_is_named(specimen):
    next(specimen.folder.glob("ledger/*-decision.dsse")).unlink()
    assert kinds(specimen.folder) == {"derived-file"}


def test_records_that_are_moved_dropped_or_borrowed_break_the_chain(specimen):
    one, other = sorted(specimen.folder.glob("ledger/*-score.json"))[:2]
    saved = {path: path.read_bytes() for path in (one, other)}
    one.write_bytes(saved[other]), other.write_bytes(saved[one])
    assert {"chain", "signature"} <= kinds(specimen.folder)
    other.write_bytes(saved[other]), one.unlink(), one.with_suffix(".dsse").unlink()
    assert "chain" in kinds(specimen.folder)


def test_a_record_of_another_experiment_under_the_same_key_does_not_fit(specimen):
    for path in specimen.twin.glob("ledger/*-close.*"):
        assert (specimen.folder / "ledger" / path.name).exists()
        (specimen.folder / "ledger" / path.name).write_bytes(path.read_bytes())
    assert kinds(specimen.folder, trust=specimen.trust) == {"chain"}


def test_no_honest_answer_is_taken_for_an_edited_packet(lab):
    odd = [
        b"\xff house-rules \xc3",
        b"\xef\xbb\xbfa\r\nb\r\0 ",
        b"[masked] house-rules[masked]",
        b"",
    ]
    odd += [b"x" + "é".encode() * 110_000, b"x" * 199_995 + b"house-rules, cut in the name"]
    for number, answer in enumerate(odd, 1):
        lab.write(f"odd/{number}", answer)
    lab.write("rubric.md", b"\xef\xbb\xbfhouse-rules\r\nrubric\r")
    script = f"cat {lab.folder}/odd/$(tr -dc 0-9)"
    reviewing.blinded(lab, 'rubric = "rubric.md"', script, cases=len(odd), repeats=1)
    assert sum(bool(item["outputs"]["A"]["cut"]) for item in reviewing.packet(lab)["items"]) == 2
    reviewing.decide(lab, reviewing.verdict(lab))
    assert kinds("exp") == set()


def test_the_product_itself_only_ever_adds(lab):
    reviewing.blinded(lab, cases=2, repeats=1)
    before = snapshot(lab.exp)
    (lab.exp / "runs/main/grader/packet.json").unlink()
    lab.step("blind")
    assert snapshot(lab.exp) == before
    first = reviewing.decide(lab, reviewing.verdict(lab)).json
    before = snapshot(lab.exp)
    second = reviewing.decide(lab, reviewing.verdict(lab, likes="No idea"), words=["--reason", "x"])
    assert second.json["arms"] == first["arms"]
    assert second.json["posthoc"][0]["arms"]["skill"]["effect"] == -first["arms"]["skill"]["effect"]
    lab.prepare("--run-id", "again", "--reason", "a rerun")
    assert before.items() <= snapshot(lab.exp).items()
    found = governor.verify("exp", expect_head=first["head"])
    assert found.ok and list(found.runs) == ["main", "again"]
