"""A decision as one self-contained page."""

from governor.report.view import View


def html_report(view: View) -> bytes:
    return b""
