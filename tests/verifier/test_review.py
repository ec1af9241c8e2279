"""Packets, the judge's questions and its verdicts are recomputed, whoever signed them."""

import json

import pytest

import governor
from tests.support.chat_server import chat_server
from tests.support.judged import endpoint, plan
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
    monkeypatch.setattr("governor.verifier.judge.has_secrets", lambda plan: False)
    assert kinds("forged") == {"mapping"}


def test_each_forgery_is_found(ledger):
    assert kinds(ledger.write("honest", new_signer())) == set()
    for forge in (identical, masked, flipped, steered):
        forged = Simulator("honest")
        forge(forged)
        assert kinds(forged.write("forged", new_signer())) == {"mapping"}, forge.__name__
