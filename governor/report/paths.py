"""Keeps the folders of the operator's machine out of a report, which is made to be shared."""

import re
from collections.abc import Sequence

_START = r"(?<![\w./~…])(?:file://)?"
_NAME = r"""/[^\s/"'`<>:,;()\[\]]+"""
_ABSOLUTE_PATH = re.compile(f"{_START}(?:{_NAME}){{2,}}")
# A trial's root, as `Scratch` names it, wherever the machine keeps its temporary files.
_TRIAL_FOLDER = re.compile(f"{_START}(?:{_NAME})*?/tmp[0-9a-f]{{24}}(?:/work)?(?![\\w-])")


def pathless(text: str) -> str:
    """Cut every absolute path in a setting or an error to its last name."""
    return pathless_together([text])[0]


def pathless_together(texts: Sequence[str]) -> list[str]:
    """Cut the absolute paths in these texts, each to as many last names as tell them apart."""
    texts = [quotable(text) for text in texts]
    paths = {path: path.split("/") for text in texts for path in _ABSOLUTE_PATH.findall(text)}

    def cut(match: re.Match[str]) -> str:
        names = paths[match[0]]
        others = [other for other in paths.values() if other != names]
        kept = 1
        while any(other[-kept:] == names[-kept:] for other in others):
            kept += 1
        if kept >= len(names) - 1:
            return match[0]
        return "…/" + "/".join(names[-kept:])

    return [_ABSOLUTE_PATH.sub(cut, text) for text in texts]


def quotable(text: str) -> str:
    """Cut only a trial's own folder from a task or an output, where other paths are content."""
    return _TRIAL_FOLDER.sub("…", text) if "/tmp" in text else text
