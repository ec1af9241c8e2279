"""A JUnit measure counts only the tests that ran and passed."""

import subprocess
from decimal import Decimal

from governor.trial.measures import share_passed
from tests.support.lab import needs

CTEST = """\
add_test(passes true)
add_test(fails false)
add_test(disabled true)
add_test(skipped false)
add_test(absent ./no-such-program)
set_tests_properties(disabled PROPERTIES DISABLED TRUE)
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 1)
"""


def test_a_test_that_ctest_disabled_has_not_passed(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text(CTEST)
    command = [needs("ctest"), "--output-junit", "out.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert share_passed((tmp_path / "out.xml").read_bytes()) == Decimal("0.2")


def test_a_test_that_googletest_did_not_run_has_not_passed():
    cases = '<testcase status="run"/><testcase status="notrun" result="suppressed"/>'
    assert share_passed(f"<testsuite>{cases}</testsuite>".encode()) == Decimal("0.5")
