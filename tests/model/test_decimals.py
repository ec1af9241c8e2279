"""A sealed decimal is spelled as a JSON number, so that every language reads it alike."""

import json
from decimal import Decimal

import pytest

from governor.model.calls import Scored
from governor.model.codec import decode
from governor.model.results import Tally

LOOSE = [" 0.1", "0.1\n", "0.1_0", "\u0660.\u0661", "+1", ".5", "5.", "01", "sNaN", "-Infinity"]


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("text", LOOSE)
def test_what_only_python_reads_is_refused(text, escaped):
    for kind, value in ((Tally, {"total": text, "known": 1}), (Scored, {"measures": {"m": text}})):
        with pytest.raises(ValueError):
            decode(json.dumps(value, ensure_ascii=escaped).encode(), kind)


@pytest.mark.parametrize("written", ["0.10", "1E-1", "10e-2", 0.1])
def test_each_json_spelling_has_one_value_and_other_strings_are_free(written):
    scored = {"checks": [{"passed": True, "detail": " 0.1"}], "measures": {"+1": written}}
    assert decode(json.dumps(scored).encode(), Scored).measures == {"+1": Decimal("0.1")}
