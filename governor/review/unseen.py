"""Spells out the characters that draw nothing, since they can hide or reorder a text.

assets/shell/shell.js does the same in the browser.
"""

import regex

from governor.model.text import inert

_JOINING = (
    r"[\p{Arabic}\p{Syriac}\p{Devanagari}\p{Bengali}\p{Gurmukhi}\p{Gujarati}\p{Oriya}\p{Tamil}"
    r"\p{Telugu}\p{Kannada}\p{Malayalam}\p{Sinhala}]"
)
# A joiner or selector that shapes an emoji or a word is part of what the reader sees.
_SHAPING = (
    r"(?<=\p{Extended_Pictographic})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    r"|(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})"
    rf"|(?<={_JOINING})[\u200c\u200d](?={_JOINING})"
)
_UNSEEN = regex.compile(rf"(?=[\p{{Default_Ignorable_Code_Point}}\ufff9-\ufffb])(?!{_SHAPING}).")


def spelled_out(text: str) -> str:
    """Return the text with each invisible character written as its escape."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], inert(text))
