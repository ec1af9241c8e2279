from fractions import Fraction

import pytest

from governor.analysis.pairs import ONE, ZERO, Pair
from governor.analysis.rules.screen_1 import Opinion, Screen

WINS, TIE, LOSES = Opinion(ONE, True, "refunds"), Opinion(ZERO), Opinion(-ONE)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"baseline_outcome": "lost"}, "unresolved"),
        ({"treatment_outcome": None}, "unresolved"),
        ({"baseline_outcome": "agent_failure", "treatment_outcome": "agent_failure"}, "unresolved"),
        ({"treatment_outcome": "agent_failure", "ratios": [None, ONE]}, "retire"),
        ({"treatment_outcome": "agent_failure", "hypothesis": True}, "revise"),
        ({"ratios": [None, ONE]}, "unresolved"),
        ({"checks": Pair(ONE, None)}, "unresolved"),
        ({"checks": Pair(ONE, ZERO)}, "unresolved"),
        ({"checks": Pair(ZERO, ONE), "opinion": LOSES}, "unresolved"),
        ({"opinion": None}, "unresolved"),
        ({}, "keep"),
        ({"ratios": [Fraction(5, 4), ONE]}, "keep"),
        ({"ratios": [Fraction(12501, 10000), ONE]}, "narrow"),
        ({"ratios": [ONE, Fraction(2)]}, "narrow"),
        ({"opinion": Opinion(ZERO, True, "refunds")}, "narrow"),
        ({"opinion": LOSES}, "retire"),
        ({"opinion": LOSES, "hypothesis": True}, "revise"),
        ({"opinion": TIE, "hypothesis": True}, "retire"),
        ({"opinion": Opinion(ONE)}, "retire"),
        ({"opinion": None, "needs_opinion": False, "checks": Pair(ZERO, Fraction(1, 10))}, "keep"),
        (
            {"opinion": None, "needs_opinion": False, "checks": Pair(ZERO, Fraction(1, 11))},
            "retire",
        ),
    ],
)
def test_the_first_matching_row_decides(given, expected):
    plain = {
        "baseline_outcome": "finished",
        "treatment_outcome": "finished",
        "checks": None,
        "opinion": WINS,
        "needs_opinion": True,
        "ratios": [ONE, ONE],
        "margin": Fraction(1, 10),
        "cap": Fraction(5, 4),
    }
    assert Screen(**plain | given).decide()[0] == expected
