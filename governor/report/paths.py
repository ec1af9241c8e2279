"""Keeps the folders of the operator's machine out of a report, which is made to be shared."""

import re

_START = r"(?<![\w./~])(?:file://)?"
_NAME = r"""/[^\s/"'`<>:,;()\[\]]+"""
_PLACES = (
    "home|Users|root|tmp|var|private|work|workspaces?|mnt|media|Volumes|opt|srv|scratch|builds"
)
_ANY = re.compile(f"{_START}(?:{_NAME})+({_NAME})")
_LOCAL = re.compile(f"{_START}/(?:{_PLACES})(?:{_NAME})*({_NAME})")


def pathless(text: str) -> str:
    """Cuts every absolute path to its last name."""
    return _ANY.sub(r"…\1", text)


def quotable(text: str) -> str:
    """For a task or an output, where "/api/v1" is content: cuts only paths into people's folders."""
    return _LOCAL.sub(r"…\1", text)
