"""Finds the words that do nothing but announce a skill, so that they can go without a trace.

"I'll use the house-rules skill to set the port." becomes "I'll set the port." Only a few English
forms are known. Any other mention of a skill is masked instead, which loses no meaning.
"""

import re
from typing import NamedTuple

_REACH = 120
_SENTENCE_START = r"(?:^(?:[>#]+ |[-*+] |\d+[.)] )? *|(?<=[.!?] ))"
_SENTENCE_END = r"(?:[.!…]+(?: +|$)|:? *$)"
_OPENER = r"(?:(?:first|now|next|ok|okay|sure),? )?"
_FILLERS = r"(?:(?:first|now|also|just|quickly|be|going to|start by) )*"
_WILL = r"(?:I['’]ll|I will|I['’]m going to|I am going to|let me|let['’]s)"
_SUBJECT = rf"(?:{_WILL}|I['’]m|I am|I['’]ve|I have|I)"
_USING = r"(?:using|loading|invoking|launching|activating|applying|following|reading|consulting)"
_USE = (
    rf"(?:{_USING}|used?|load(?:ed)?|invoked?|launch(?:ed)?|activated?|apply|applied"
    r"|follow(?:ed)?|read|consult(?:ed)?|check(?:ed)?)"
)
_HERE = r"(?: (?:here|now|first|for (?:this|that)(?: task| request)?))?"
_ACTS = (
    r"(?:set|add(?:ed)?|write|wrote|created?|updated?|changed?|ma[kd]e|buil[dt]|fix(?:ed)?|r[au]n"
    r"|edit(?:ed)?|generated?|draft(?:ed)?|answer(?:ed)?|implement(?:ed)?|configured?)\b"
)
_CITING = r"(?:(?:as )?per|according to|as (?:described|stated|specified|documented) in)"
_BY_MEANS = rf"(?:{_CITING}|using|following|based on|via)"
_LABEL = re.compile(r"\**skill(?: used| loaded)?\**:", re.IGNORECASE)  # Skill used: X
_LABEL_END = re.compile(r"[.*_ ]*")
# What the writer goes on to dispute or deny must not become their own claim.
_DOUBT = re.compile(
    r"n['’]t\b|\b(?:not|never|no|but|however|whereas|yet|(?:al)?though|actually|wrong|outdated)\b",
    re.IGNORECASE,
)


class _Form(NamedTuple):
    """The words before a reference, of which the group `cut` goes, and those after it that go."""

    before: re.Pattern[str]
    after: re.Pattern[str]
    is_citation: bool


def _form(before: str, after: str, *, is_citation: bool = False) -> _Form:
    return _Form(re.compile(before + "$", re.I), re.compile(after, re.I), is_citation)


_FORMS = [
    # I'll use the X skill. | Using the X skill.
    _form(
        rf"{_SENTENCE_START}(?P<cut>{_OPENER}(?:{_SUBJECT} {_FILLERS}{_USE}|{_USING}) )",
        _HERE + _SENTENCE_END,
    ),
    _form(rf"^(?P<cut>[*_]+{_USING} )", r"[.*_]* *$"),
    # I'll [use the X skill to] set the port.
    _form(
        rf"\b{_WILL} {_FILLERS}(?P<cut>use )",
        r" to (?!(?:the|an?|my|its|this|that|some|full|good)\b)(?=\w)",
    ),
    # I [read the X skill and] set the port.
    _form(rf"\b{_SUBJECT} {_FILLERS}(?P<cut>{_USE} )", rf",? and (?:then )?(?={_ACTS})"),
    # [Per the X skill,] the port is 80.
    _form(
        rf"{_SENTENCE_START}(?P<cut>{_BY_MEANS} )",
        r", (?!which|whose|where|and\b|or\b)(?=\S)",
        is_citation=True,
    ),
    # The port is 80[, per the X skill]. | The port is 80 [(from the X skill)].
    _form(
        rf"(?<=\S)(?P<cut>, {_BY_MEANS} |(?<=[0-9`]) {_CITING} )",
        r"(?=[.!](?: |$)|$)",
        is_citation=True,
    ),
    _form(rf"(?<=\S)(?P<cut> \((?:{_BY_MEANS}|from) )", r"\)", is_citation=True),
]


def announcement(line: str, start: int, end: int) -> tuple[int, int] | None:
    """Return the words that can go with the reference to a skill at `line[start:end]`, if any can."""
    if start == 0 and _LABEL.match(line) and _LABEL_END.fullmatch(line, end):
        return 0, len(line)
    for form in _FORMS:
        before = form.before.search(line, max(0, start - _REACH), start)
        after = form.after.match(line, end)
        if before is None or after is None:
            continue
        if form.is_citation and _DOUBT.search(line, max(0, start - 500), end + 500):
            return None
        return before.start("cut"), after.end()
    return None
