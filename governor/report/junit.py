"""Renders a document as JUnit XML, with one test for each of its outcomes."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from governor.model.text import one_line
from governor.report.build import brief_document
from governor.report.document import CiOutcome, Document, Lines
from governor.report.view import View

_PASSING = ("keep", "supported")
_OPEN = ("unresolved", "inconclusive", "open", "no evals", "unedited")
_COUNTS = {
    "tests": "testcase",
    "failures": "*/failure",
    "errors": "*/error",
    "skipped": "*/skipped",
}


def junit_report(view: View) -> bytes:
    """Return a run's report as JUnit XML: a test for each arm, and one for each hypothesis."""
    return as_junit(brief_document(view))


def as_junit(document: Document) -> bytes:
    """Return the outcomes as one suite.

    Only `keep` and `supported` pass. What the evidence leaves open is skipped, and the rest fail.
    """
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=_xml_text(document.name))
    if document.time:
        suite.set("timestamp", f"{document.time:%Y-%m-%dT%H:%M:%S}")
    for outcome in document.outcomes:
        _add_test(suite, outcome)
    notes = [document.spent]
    for block in document.blocks:
        if isinstance(block, Lines):
            notes += filter(None, (block.title, *block.lines))
    _add_output(suite, notes)
    for name, path in _COUNTS.items():
        count = str(len(suite.findall(path)))
        root.set(name, count)
        suite.set(name, count)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_test(suite: Element, outcome: CiOutcome) -> None:
    test = SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=_xml_text(outcome.name)
    )
    message = _xml_text(f"{outcome.result}: {outcome.why}")
    if outcome.result == "broken":
        SubElement(test, "error", message=message)
    elif outcome.result in _OPEN:
        SubElement(test, "skipped", message=message)
    elif outcome.result not in _PASSING:
        SubElement(test, "failure", message=message)
    _add_output(test, [message, *outcome.details])


def _add_output(parent: Element, lines: list[str]) -> None:
    SubElement(parent, "system-out").text = "\n".join(map(_xml_text, lines))


def _xml_text(text: str) -> str:
    """XML 1.0 has no way to write these two characters."""
    return one_line(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
