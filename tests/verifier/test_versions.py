"""How the format grows: features, unset fields, description and advice."""

import shutil

import pytest

from governor.model.codec import decode, encode
from governor.model.unset import without_unset
from governor.verifier.experiment import read
from tests.support.lab import ROOT
from tests.support.simulator import Simulator, kinds, new_signer


@pytest.fixture
def ledger(lab):
    lab.plan()
    lab.audit()
    return Simulator(lab.exp)


def signed_again(ledger):
    return kinds(ledger.write("edited", new_signer()))


def test_a_record_leaves_out_what_is_unset_and_spells_out_other_defaults(ledger):
    assert {record["format"] for record in ledger.records} == {2}
    plan = ledger.first("plan")["frozen"]["plan"]
    assert not plan.keys() & {"judge", "workspace", "claim", "hypotheses", "pilot"}
    assert (plan["decision"]["margin"], plan["budget"]["retries"]) == ("0.10", 2)
    assert ledger.first("plan")["prev"] is None and ledger.first("start")["derived"] == {}


def test_every_kind_of_record_reads_back_as_it_was():
    for record in read(ROOT / "tests/data/format-1/whole").history.records:
        assert decode(encode(without_unset(record)), type(record)) == record


def test_an_unknown_feature_is_a_newer_format_whatever_it_adds_later(ledger):
    ledger.first("plan")["features"] = ["telepathy/1"]
    ledger.first("plan")["frozen"]["plan"]["minds"] = 2
    ledger.first("trial")["call"]["thoughts"] = 3
    ledger.records.insert(4, ledger.first("close") | {"kind": "thought"})
    assert signed_again(ledger) == {"newer-format"}


def test_without_a_feature_an_unknown_field_is_malformed(ledger):
    ledger.first("trial")["call"]["thoughts"] = 3
    assert "malformed" in signed_again(ledger)


def test_description_and_advice_may_be_anything(ledger):
    ledger.first("trial")["info"] = {"weather": ["fine", {"wind": 3}]}
    arm = ledger.first("decision")["result"]["arms"]["skill"]
    arm["flags"], arm["rounds_needed"] = [*arm.get("flags", []), "new-advice"], 99
    assert signed_again(ledger) == set()
    arm["pairs"] += 1
    assert signed_again(ledger) == {"decision"}


def test_a_run_keeps_one_format(ledger):
    ledger.first("close")["format"] = 1
    assert "malformed" in signed_again(ledger)


def test_a_format_1_record_cannot_hold_a_later_field(lab):
    ledger = Simulator(ROOT / "evidence")
    ledger.records[:] = [record for record in ledger.records if record["format"] == 1]
    assert signed_again(ledger) == set()
    ledger.first("trial")["info"] = {"weather": "fine"}
    assert "malformed" in signed_again(ledger)


def test_a_new_run_joins_a_format_1_ledger(lab):
    ledger = Simulator(ROOT / "evidence")
    ledger.records[:] = [record for record in ledger.records if record["format"] == 1]
    ledger.write(lab.exp, new_signer())
    lab.plan()
    lab.audit()
    assert [run.format for run in read(lab.exp).history.runs.values()] == [1, 2]


def test_a_reader_is_shown_the_advice_of_the_rows_and_not_what_was_sealed(lab):
    shutil.unpack_archive(ROOT / "conformance/vectors/other-advice.zip", "exp")
    shutil.unpack_archive(ROOT / "conformance/vectors/sequential.zip", "honest")
    assert read("exp").run().decision.result.arms["skill"].time_ratio == 9
    shown, honest = (lab.governor("decide", "-e", at, "--json").json for at in ("exp", "honest"))
    assert shown["arms"] == honest["arms"]
