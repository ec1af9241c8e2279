import json
import random
import subprocess

import pytest

from governor.model.cases import Check
from governor.suites.assertions import javascript_pattern
from governor.suites.suite import UnsupportedError
from tests.support.lab import needs
from tests.support.suites import passes

WRITTEN = r"""
a b é K 1 _ - . ^ $ | * + ? *? {2} {,2} {1,} {e<=1} ( ) (?: (?= (?! (?<= (?<n> \k<n> \1 (a)? \w \W
\d \D \b \B \s \S \A \Z \z \h \n \x61 \u00e9 \cJ \. \/ [ab] [^a] [^] [] [\w-] [\W_] [^\W\d] [\d-a]
[[:alpha:]] [a&&b] [\b] [a-z] [\s\S] ] } # (?i)
"""
PARTS = WRITTEN.split()
TEXTS = ["", "a", "ab\n", "b\na", "é", "É", "aé b", "٣", "k", "1-_", "A", "Z", "a{,2}", "aa", ":]"]
NODE = """
const [patterns, texts] = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(patterns.map(([pattern, flags]) => {
  try { return texts.map(text => new RegExp(pattern, flags).test(text)) } catch { return null }
})));
"""


def test_a_pattern_that_is_carried_over_matches_just_what_it_does_in_node():
    draw = random.Random(1)
    patterns = [
        ("".join(draw.choices(PARTS, k=draw.randint(1, 4))), draw.choice(["", "i", "m", "s"]))
        for _ in range(1500)
    ]
    given = json.dumps([patterns, TEXTS])
    said = subprocess.run([needs("node"), "-e", NODE], input=given, capture_output=True, text=True)
    carried = 0
    for (pattern, flags), expected in zip(patterns, json.loads(said.stdout), strict=True):
        try:
            check = Check(regex=javascript_pattern(pattern, flags), ignore_case="i" in flags)
        except UnsupportedError:
            continue
        if expected is not None:
            carried += 1
            assert [passes([check], text) for text in TEXTS] == expected, (pattern, flags)
    assert carried > 800


@pytest.mark.parametrize("pattern", ["(?i)a", "a++", "[🙂🙁]", r"\ud83d", "(", "[a", r"\p{L}"])
def test_a_pattern_that_would_mean_something_else_is_refused(pattern):
    with pytest.raises(UnsupportedError):
        javascript_pattern(pattern)
