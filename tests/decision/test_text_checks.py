"""Text checks give what the specification says, whichever language or Python reads them."""

import json
import random
import subprocess

import pytest

from governor.decision.patterns import regex_fault
from governor.decision.text_checks import fold_case, match
from governor.model.cases import Check
from tests.support.lab import needs

# Each part of the portable syntax, with what the specification says that it means, in JavaScript.
ATOMS = {
    **{
        same: same for same in ("a", "B", "1", " ", r"\n", r"\.", r"\$", r"\d", r"\D", r"\w", r"\W")
    },
    **{same: same for same in ("[a-c]", "[^a1]", r"[\d_-]", "[-.$]", r"[\]\[]", "[&|~]")},
    ".": r"[^\n]",
    r"\s": r"[\t-\r ]",
    r"\S": r"[^\t-\r ]",
}
ANCHORS = {"^": "^", "$": r"(?=\n?$)", r"\b": r"\b", r"\B": r"\B"}
REPEATS = ["", "", "", "*", "+", "?", "{2}", "{1,}", "{0,2}", "*?", "{1,2}?"]
SEARCH = """
const cases = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(cases.map(([p, i, text]) => new RegExp(p, i ? "i" : "").test(text))));
"""


def portable(chance, depth=2):
    """A pattern, and the same in JavaScript."""
    parts = []
    for _ in range(chance.randrange(1, 4)):
        repeat = chance.choice(REPEATS)
        if chance.random() < 0.2:
            parts.append(chance.choice(list(ANCHORS.items())))
        elif depth and chance.random() < 0.2:
            opening = chance.choice(["(", "(?:"])
            branches = zip(portable(chance, depth - 1), portable(chance, depth - 1), strict=True)
            parts.append([f"{opening}{one}|{other}){repeat}" for one, other in branches])
        else:
            parts.append([atom + repeat for atom in chance.choice(list(ATOMS.items()))])
    return ["".join(side) for side in zip(*parts, strict=True)]


def test_portable_patterns_match_as_in_javascript():
    chance, cases, ours = random.Random(1), [], []
    for _ in range(1500):
        pattern, in_javascript = portable(chance)
        ignore_case = chance.random() < 0.3
        text = "".join(chance.choices("aAbB1_ .$]-\n\t\x0b\x1c", k=chance.randrange(7)))
        assert regex_fault(pattern, ignore_case) is None
        cases.append((in_javascript, ignore_case, text))
        ours.append(match(Check(regex=pattern, ignore_case=ignore_case), [text.encode()]).passed)
    node = [needs("node"), "-e", SEARCH]
    done = subprocess.run(node, input=json.dumps(cases), capture_output=True, text=True, check=True)
    differing = zip(cases, ours, json.loads(done.stdout), strict=True)
    assert [case for case, one, other in differing if one != other] == []
    assert 300 < sum(ours) < 1200


def test_case_folding_is_that_of_unicode_14():
    """If a later Python folds more letters, add them to `_NEWER_LETTERS`."""
    letters = map(chr, range(0x20000))
    assert sum(fold_case(letter) != letter for letter in letters) == 1530
    assert fold_case("Straße \ua7cb É") == "strasse \ua7cb é"


@pytest.mark.parametrize(
    "pattern",
    [
        "(?x) [0-9a-f]{8} (-[0-9a-f]{4}){3} - [0-9a-f]{12}  # A UUID.\n" + r"\s+ \w+" * 20,
        "|".join(["([0-9a-f]{1,4}:){1,7}"] * 30),
        "[[:alpha:]]{3}[[:digit:]]{4}",
    ],
)
def test_many_repeats_side_by_side_are_not_taken_for_nested_ones(pattern):
    assert regex_fault(pattern) is None


@pytest.mark.parametrize("between", ["", "(?i)", "(?#)"])
def test_nested_counts_are_refused_whatever_stands_between(between):
    assert "expands" in regex_fault(f"(a{{600}}){between}{{600}}")
    assert "expands" in regex_fault(f"(?x)(a{{600}}){between}{{6#,\n00}}")
