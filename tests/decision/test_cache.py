"""Work that is kept from one result to the next changes no result, and is done only once."""

from decimal import Decimal

import pytest

from governor.analysis.rules.sequential_1 import Tallies
from governor.decision import rows
from governor.decision.evaluate import evaluate, recompute
from governor.model.results import Amendment
from governor.state.fold import History
from governor.verifier.experiment import read
from tests.support.lab import USAGE

EXTENSIONS = 3


@pytest.fixture
def extended(lab):
    """A run of ties that stays unresolved, with one round in each of its four parts."""
    tables = '[decision]\nrule = "sequential/1"'
    lab.plan(USAGE + "echo 7431\n", cases=2, repeats=1, tables=tables)
    lab.audit()
    for _ in range(EXTENSIONS):
        lab.step("extend", "--rounds", "1", "--allow-live")
    return lab


def count_calls(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_checking_every_part_reads_each_trial_once(extended, monkeypatch):
    run = extended.state()
    built = count_calls(monkeypatch, rows, "unreviewed_row")
    tallied = count_calls(monkeypatch, Tallies, "add")
    for part in run.parts:
        assert recompute(part, part.decision) == part.decision.result
    assert (len(run.parts), len(built), len(tallied)) == (4, 16, 8)

    # In any other order, and after another margin, the results are the same.
    for part in reversed(run.parts):
        other = evaluate(part, None, amendment=Amendment(margin=Decimal("0.5")))
        assert other != part.decision.result
        assert recompute(part, part.decision) == part.decision.result


def test_a_result_after_each_record_is_that_of_a_fresh_replay(extended):
    sealed = read(extended.exp).history
    growing = History()
    for record, head in zip(sealed.records, sealed.heads, strict=True):
        growing.apply(record, head)
        fresh = History()
        for earlier, its_head in zip(growing.records, growing.heads, strict=True):
            fresh.apply(earlier, its_head)
        for name, run in growing.runs.items():
            assert evaluate(run, None) == evaluate(fresh.runs[name], None)
