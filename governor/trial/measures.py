"""Reads a named measure from what a check left: JSON on its stdout, or a JUnit XML file."""

import json
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from governor.agents.sandbox.box import Box
from governor.analysis.exact import decimal
from governor.model import limits
from governor.model.study import Measure
from governor.seal.files import inside, read_regular

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_LINES_SEARCHED = 100
_LARGEST = 10**15
_NOT_PASSED_TAGS = ("failure", "error", "skipped")
# CTest and GoogleTest give a disabled test only a status, and no child element.
_NOT_PASSED_STATUSES = ("disabled", "notrun", "skipped", "fail", "failed")


def measured(measure: Measure, box: Box) -> Decimal | None:
    """Return the measure's value, or None if the check left no such number."""
    try:
        if measure.source == "junit":
            report = inside(box.work, measure.file or "")
            return share_passed(read_regular(report, limits.TEXT_BYTES))
        return _number_at(box.stdout.read_text("utf-8-sig", "replace"), measure.key or "")
    except (OSError, SyntaxError, ValueError, ArithmeticError, RecursionError):
        return None


def share_passed(report: bytes) -> Decimal | None:
    """Return the share of a JUnit report's tests that passed, or None if it has no tests.

    A skipped or disabled test has not passed, or skipping every hard one would raise the share.
    """
    from xml.etree import ElementTree

    tests = list(ElementTree.fromstring(report).iter("testcase"))
    if not tests:
        return None
    return decimal(Fraction(sum(map(_has_passed, tests)), len(tests)))


def _has_passed(test: "Element") -> bool:
    if test.get("status", "").lower() in _NOT_PASSED_STATUSES:
        return False
    return not any(child.tag in _NOT_PASSED_TAGS for child in test)


def _number_at(output: str, key: str) -> Decimal | None:
    """Return the number under this key of the output's JSON. A dotted key steps into objects."""
    table = _json_object(output)
    steps = [key] if key in table else key.split(".")
    value: object = table
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    if not isinstance(value, int | Decimal) or abs(Decimal(value)) > _LARGEST:
        return None
    return decimal(Fraction(round(Decimal(value), 9)))


def _json_object(output: str) -> dict[str, object]:
    """Parse the whole output, or else its last line that is a JSON object."""
    for text in (output, *reversed(output.splitlines()[-_LINES_SEARCHED:])):
        try:
            value = json.loads(text, parse_float=Decimal)
        except json.JSONDecodeError:
            continue
        if isinstance(value, dict):
            return value
    return {}
