"""Takes out the words by which a text speaks of its own skill, and keeps what it has to say.

"Per the X skill, the port is 80." becomes "The port is 80." Only English forms are known.
"""

import re
from collections.abc import Callable

_REACH = 160
_QUOTE = r"[`'\"*“”\u2018’]{0,3}"
_START = r"(?:^|(?<=[.!?:] ))[\s>#*/-]*?"
_USE = (
    r"(?:us(?:e|ed|ing)|load(?:ed|ing)?|follow(?:ed|ing)?|appl(?:y|ied|ying)|read(?:ing)?"
    r"|invok(?:e|ed|ing)|consult(?:ed|ing)?|check(?:ed|ing)?|activat(?:e|ed|ing)|launch(?:ed|ing)?)"
)
_FILLER = r"(?:(?:first|now|also|just|then|be|going to|start by) )*"
_OPENER = r"(?:(?:first|now|next|ok|okay|sure),? )?"


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_BEFORE = _pattern(rf"(?:\b(?:the|this|my|our|your) )?(?:{_QUOTE}\bskill:?{_QUOTE} )?\[?{_QUOTE}$")
_AFTER = _pattern(
    rf"{_QUOTE}(?:\]\([^()\s]*\)|\])?(?: skill\b{_QUOTE})?(?:['’]?s\b)?"
    r"(?: (?:instructions|guidance|guide(?:lines)?|rules|conventions|workflow|file)\b)?"
)
_PURPOSE = r"(?: (?:to|for|because|since|so|as)(?: (?:[^\W\d_]|['’-])+){1,14})?"
_ADVERB = r"(?: (?:here|now|first|for this(?: task)?))?"
_END = r"(?:[.!:…]+[*_]*(?: +|$)|\s*$)"
# A clause that starts so hangs on the reference, and cannot stand without it.
_FREE = r"(?!(?:which|whose|where|but|because|since|as|(?:al)?though|yet)\b)"
_THEN = rf"(?:,? and (?:then )?|[,;] {_FREE}(?:then |so )?| [—–-] {_FREE})"
# What the writer goes on to dispute must not become their own claim.
_AGREED = r"(?!(?:nothing|little|no|so|otherwise)\b|.{0,300}\b(?:but|however|whereas|yet|(?:al)?though)\b)"
_WILL = r"(?:I(?:['’]ll| will|['’]m| am)|let me|let['’]s)"
_SAYS = r" (?:says|states|notes|specifies|tells me|indicates)"

# Each is what comes before a reference, from the group `cut` on, and what comes after it.
_FORMS = [
    (_pattern(before), _pattern(after))
    for before, after in (
        (
            rf"{_START}(?P<cut>{_OPENER}{_WILL} {_FILLER}{_USE} )$",
            rf"{_ADVERB}{_PURPOSE}(?:{_END}|[,;] then )|{_THEN}",
        ),
        (rf"\b{_WILL} {_FILLER}(?P<cut>use )$", " to "),
        (
            rf"{_START}(?P<cut>{_OPENER}(?:using|loading|invoking|launching) )$",
            rf"{_ADVERB}{_PURPOSE}{_END}",
        ),
        (rf"{_START}(?P<cut>skills? {_USE}[*_]*:[*_]* )$", _END),
        (
            rf"{_START}(?P<cut>{_OPENER}I(?:['’]ve| have)? {_FILLER}{_USE} )$",
            rf"{_ADVERB}(?:{_END}|{_THEN})",
        ),
        (rf"{_START}(?P<cut>(?:as )?)$", rf"{_SAYS}(?: that| to)?[,:]? +{_AGREED}"),
    )
]
_SOURCE = (
    r"according to|(?:as )?per|says|in line with|thanks to"
    r"|as (?:\w+ed|written|set out) (?:in|by)|as(?= $)"
)
# These also occur in code, so they count only beside the word "skill".
_MEANS = (
    rf"(?:(?:generated|made|created|written|built) )?(?:{_USE}|based on|with|from|via|by|see|in)"
)
_MANNER = r"(?:by )?(?:using|following)|via|based on"
# After these words, the citation is what the sentence says: "It is not based on the skill."
_NEEDING = (
    "is are was were be been am not never without and or but than of for from to by after before "
    "when while same such that what as"
)
_SPARE = "".join(rf"(?<!\b{word})" for word in _NEEDING.split()) + r"(?<!['’][mst])(?<!['’]re)"


def _cited(apart: str, within: str) -> re.Pattern[str]:
    """`apart` counts after punctuation or in brackets, and `within` also straight after a word."""
    return _pattern(
        rf"(?P<cut>(?:(?:, |(?<!\w) |^|(?<=[^\w ])| (?=\())(?P<open>\()?\b(?:{apart})"
        rf"|{_SPARE} (?:{within})):? )$"
    )


_CITED = {
    False: _cited(_SOURCE, _SOURCE),
    True: _cited(f"{_SOURCE}|{_MEANS}|{_MANNER}", f"{_SOURCE}|{_MANNER}"),
}
_CLOSE = _pattern(
    rf"(?:{_SAYS}| requires| asks)?{_ADVERB}(?=,(?! (?:which|whose)\b)|[.;:!)…]|\s*(?:$|-->|\*/))"
)
_EMPTY_COMMENT = _pattern(r"(?<!\S)(?:#|//|<!-- *-->|/\* *\*/) *$")
_WORD = re.compile(r"\w")


def without_self_reference(
    line: str,
    references: re.Pattern[str],
    removed: Callable[[str], None],
    left: Callable[[re.Match[str]], str],
) -> str:
    """`removed` is told what was taken out. `left` rewrites a reference that the sentence needs."""
    parts, at = list[str](), 0
    while found := references.search(line, at):
        floor = max(at, found.start() - _REACH)
        start = floor + _must(_BEFORE.search(line[floor : found.start()])).start()
        end = _must(_AFTER.match(line, found.end())).end()
        fresh = floor == at and (not parts or parts[-1] == "")
        if span := _clause(line, floor, start, end, fresh):
            words, end = line[span[0] : span[1]], span[1]
            removed(words.strip())
            parts += (line[at : span[0]], "")
            if words[:1].isupper() and re.match(r"[a-z]+[ ,'’]", line[end : end + 40]):
                parts[-1], end = line[end].upper(), end + 1
            at = end
        else:
            parts += (line[at : found.start()], left(found))
            at = found.end()
    kept = "".join(parts) + line[at:]
    if parts and not parts[-1] and (comment := _EMPTY_COMMENT.search(kept)):
        return kept[: comment.start()].rstrip(" ")
    return kept.rstrip(" ") if parts and at == len(line) else kept


def _clause(line: str, floor: int, start: int, end: int, fresh: bool) -> tuple[int, int] | None:
    """The span to take out around the reference from `start` to `end`, if the sentence can spare it."""
    lead = "" if fresh else "_"  # A window that starts in mid-sentence must not look like a start.
    before, shift = lead + line[floor:start], floor - len(lead)
    for opening, closing in _FORMS:
        if (first := opening.search(before)) and (last := closing.match(line, end)):
            return shift + first.start("cut"), last.end()
    named = "skill" in line[start:end].lower()
    if (first := _CITED[named].search(before)) and (last := _CLOSE.match(line, end)):
        low, high = shift + first.start("cut"), last.end()
        if first["open"]:
            return (low, high + 1) if line.startswith(")", high) else None
        if re.search(r"(?:^\W*|[.!?:])$", before[: first.start("cut")]):
            low += line.startswith(" ", low)
            high += len(_must(re.match(r"[,.;:!…]* *", line[high : high + 20]))[0])
        return low, high
    if named and before.endswith(" (") and line.startswith(")", end):
        return start - 2, end + 1
    alone = named and fresh and not _WORD.search(before) and not _WORD.search(line, end)
    return (floor, len(line)) if alone else None


def _must(found: re.Match[str] | None) -> re.Match[str]:
    """For a pattern that also matches nothing."""
    assert found is not None
    return found
