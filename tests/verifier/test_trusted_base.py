"""What a stranger must read to trust `verify`."""

import subprocess
import sys

from tests.support.lab import ROOT

BASE = {"verifier", "decision", "state", "analysis", "seal", "model"}
SCRIPT = """
import sys, governor
assert all(governor.verify(path).ok for path in sys.argv[1:])
print(*(name for name in sys.modules if name.startswith("governor.")))
"""


def test_verifying_loads_nothing_above_the_verifier():
    evidence = ROOT / "tests/data/format-1/whole", *ROOT.glob("tests/data/format-2/*.zip")
    command = [sys.executable, "-c", SCRIPT, *evidence]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert {name.split(".")[1] for name in loaded} == BASE
