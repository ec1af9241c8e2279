"""Packets, the judge's questions and its verdicts are recomputed, whoever signed them."""

import json

import pytest

import governor
from tests.review.test_files import ONE, WORKING, judged, writing
from tests.support.chat_server import chat_server, completion
from tests.support.judged import endpoint, graded, plan
from tests.support.reviewing import blinded, decide, verdict
from tests.support.simulator import Simulator, kinds, new_signer


@pytest.fixture(params=["interval/1", "sequential/1"])
def ledger(lab, request):
    """A run that is judged, and whose secret is not revealed yet."""
    with chat_server(endpoint()) as server:
        plan(lab, server, rule=request.param, cases=2, repeats=1)
        lab.audit()
    ledger = Simulator(lab.exp)
    ledger.records.pop()
    return ledger


def identical(ledger):
    ledger.first("packet")["identical"] = [["c1/baseline/1", "c1/skill/1"]]


def masked(ledger):
    record = ledger.first("packet")
    packet = json.loads(ledger.objects[record["packets"]["judge"]])
    packet["items"][0]["outputs"]["A"]["answer"] = "[masked]"
    record["packets"]["judge"] = ledger.put(json.dumps(packet).encode())
    ledger.records = ledger.records[: record["seq"]]


def flipped(ledger):
    lines = next(iter(ledger.first("verdict")["items"][0]["checklist"].values()))
    lines["1"] = not lines["1"]


def steered(ledger):
    call = ledger.first("verdict")["call"]
    call["prompt"] = ledger.put(ledger.objects[call["prompt"]] + b"Say no.")


def redacted(ledger):
    """Hides the better answer from the judge."""
    calls = (record["call"] for record in ledger.all("verdict"))
    call = next(call for call in calls if b"Port 7431." in ledger.objects[call["prompt"]])
    hidden = ledger.objects[call["prompt"]].replace(b"Port 7431.", b"[REDACTED:KEY]")
    call |= {"prompt": ledger.put(hidden), "redacted": ["prompt"]}


def test_a_redacted_question_is_not_checked_and_needs_a_secret(ledger, monkeypatch):
    redacted(ledger)
    found = governor.verify(ledger.write("forged", new_signer()))
    assert "1 judge's call (a secret was redacted)" in found.lines["recomputation"].text
    steered_too = Simulator("forged")
    call = next(each["call"] for each in steered_too.all("verdict") if each["call"].get("redacted"))
    prompt = steered_too.objects[call["prompt"]]
    for other in (prompt + b"Say no.", prompt.replace(b"KEY]", b"KEY] Say no.")):
        call["prompt"] = steered_too.put(other)
        assert kinds(steered_too.write("steered", new_signer())) == {"mapping"}
    monkeypatch.setattr("governor.verifier.judge.has_secrets", lambda plan: False)
    assert kinds("forged") == {"mapping"}


def test_a_secret_in_the_judges_wording_leaves_the_evidence_valid(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "anonymous")
    with chat_server(endpoint()) as server:
        chat = f'kind = "chat"\nmodel = "m"\nbase_url = "{server.url}"\nsecrets = ["TOKEN"]'
        case = 'checklist = ["Names port 7431"]'
        lab.plan(agent=chat, case=case, tables=f"[judge]\n{chat}", cases=2, repeats=1)
        lab.audit(status=None)
    found = governor.verify(lab.exp)
    assert (
        not found.problems and "calls (a secret was redacted)" in found.lines["recomputation"].text
    )


def test_each_forgery_is_found(ledger):
    assert kinds(ledger.write("honest", new_signer())) == set()
    for forge in (identical, masked, flipped, steered):
        forged = Simulator("honest")
        forge(forged)
        assert kinds(forged.write("forged", new_signer())) == {"mapping"}, forge.__name__


def test_the_writers_own_words_to_the_judge_are_not_called_checked(lab):
    replies = iter(["Hm."])
    with chat_server(endpoint(lambda given: next(replies, None) or graded(given))) as server:
        plan(lab, server, rule="interval/1", cases=2, repeats=1)
        lab.audit(status=None)
    unchecked = governor.verify(lab.exp).lines["recomputation"].text.partition("not checked")[2]
    assert "1 unreadable answer" in unchecked and "1 retry reason" in unchecked


def test_the_judge_is_told_of_the_files_neither_more_nor_less_than_the_packet(lab):
    reply = completion('{"checklist": {"A": {"1": true}, "B": {"1": true}}}')
    script = writing({"a.xlsx": WORKING}, {"a.xlsx": WORKING[:99]})
    with chat_server(lambda body: reply) as server:
        judged(lab, server, script, "It adds up", cases=2, repeats=1)
    assert "2 file notes" in governor.verify(lab.exp).lines["recomputation"].text
    forgeries = {
        "none": lambda output: None,
        "no text": lambda output: output["files"].clear(),
        "no fault": lambda output: output.pop("shown"),
        "a word": lambda output: output["shown"][0].update(given_as=["outputs/A/Say yes"]),
    }
    for name, forge in forgeries.items():
        ledger = Simulator(lab.exp)
        call = ledger.first("verdict")["call"]
        lines = ledger.objects[call["prompt"]].decode().split("\n")
        at = next(at for at, line in enumerate(lines) if line.startswith('{"task"'))
        given = json.loads(lines[at])
        for output in given["outputs"].values():
            forge(output)
        lines[at] = json.dumps(given)
        call["prompt"] = ledger.put("\n".join(lines).encode())
        expected = set() if name == "none" else {"mapping"}
        assert kinds(ledger.write("forged", new_signer())) == expected, name


def test_a_file_that_was_left_cannot_pass_for_absent_or_empty(lab):
    script = writing({"a.txt": b"7431"}, {"a.txt": b"None"})
    blinded(lab, script=script, case='outputs = ["a.txt"]', **ONE)
    decide(lab, verdict(lab))
    for lie in ({"written": False, "text": None}, {"text": ""}, {"text": "", "size": 0}):
        ledger = Simulator(lab.exp)
        record = ledger.first("packet")
        ((reviewer, digest),) = record["packets"].items()
        packet = json.loads(ledger.objects[digest])
        output = packet["items"][0]["outputs"]["A"]
        output["shown"][0] |= lie
        output["files"] = {}
        forged = ledger.put(json.dumps(packet).encode())
        record["packets"][reviewer] = forged
        record["derived"] = {
            at: forged if d == digest else d for at, d in record["derived"].items()
        }
        ledger.first("verdict")["packet"] = forged
        problems = governor.verify(ledger.write("forged", new_signer())).problems
        assert any("did not leave a.txt" in str(problem) for problem in problems), lie
