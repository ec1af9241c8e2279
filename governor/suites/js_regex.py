r"""Rewrites a JavaScript regex so that Python finds the same matches.

The two differ silently: in JavaScript `\w`, `\d` and `\b` are ASCII, `$` is the very end, `\A` is a
letter, and `a{,2}` is plain text. What cannot be carried over raises ValueError.
"""

import re

_ESCAPE = r"\\(?:u\{\w+\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|[pP]\{[\w=]+\}|k<\w+>|\d+|.)"
_COUNT = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\(\?(?:[:=!]|<[=!]|<\w+>)?|{_COUNT}|.", re.DOTALL
)
_MEMBER = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_SETS = {r"\d": "0-9", r"\w": "0-9A-Za-z_", r"\s": r"\s"}
_ANY = r"[\s\S]"
_BACKREFERENCE = re.compile(r"\\([1-9])|\\k<(\w+)>")


def from_javascript(pattern: str, flags: str = "") -> str:
    """Return the pattern in Python's syntax. The caller must apply the flag `i` itself."""
    unknown_flags = set(flags) - set("dgimsu")
    if unknown_flags:
        raise ValueError(f"the flag {min(unknown_flags)}")
    simple = {
        ".": _ANY if "s" in flags else ".",
        "^": "(?m:^)" if "m" in flags else "^",
        "$": "(?m:$)" if "m" in flags else r"\Z",
        r"\b": r"(?a:\b)",
        r"\B": r"(?!(?a:\b))",
    }
    unicode = "u" in flags
    parts: list[str] = []
    previous = "("
    for token in _TOKEN.findall(pattern):
        if re.fullmatch(_COUNT, token):
            if re.fullmatch(rf"{_COUNT}|[(|^$]|\(\?.*|\\[bB]", previous):
                raise ValueError("a count with nothing to repeat")
            _require_one_unit(previous, unicode)
            parts.append(token)
        elif token in simple:
            parts.append(simple[token])
        else:
            parts.append(_translate_token(token, unicode))
        previous = token
    return "".join(parts)


def _translate_token(token: str, unicode: bool) -> str:
    if token == "(?":
        raise ValueError("an inline flag such as (?i)")
    if token in ("[", "\\"):
        raise ValueError(f"an unfinished {token}")
    if token[0] in "()|":
        return re.sub(r"^\(\?<(?=\w)", "(?P<", token)
    if token[0] == "[":
        return _translate_class(token[1:-1], unicode)
    if token in (r"\s", r"\S"):
        return token
    if token.lower() in _SETS:
        return _translate_class(token, unicode)
    reference = _BACKREFERENCE.fullmatch(token)
    if reference:
        # A reference to a group that took no part is empty in JavaScript, and fails in Python.
        number, name = reference.groups()
        return rf"(?({number})\{number})" if number else f"(?({name})(?P={name}))"
    return _translate_character(token, unicode)


def _translate_class(body: str, unicode: bool) -> str:
    """Translate what is between the brackets of a character class."""
    negated = body.startswith("^")
    members = _MEMBER.findall(body.removeprefix("^"))
    inside = ""
    complements: list[str] = []  # \D and \W each need a class of their own.
    while members:
        member = members.pop(0)
        _require_one_unit(member, unicode)
        if len(members) > 1 and members[0] == "-":
            is_range = member.lower() not in _SETS and members[1].lower() not in _SETS
            if is_range:
                low = _translate_character(member, unicode)
                high = _translate_character(members[1], unicode)
                inside += f"{low}-{high}"
                del members[:2]
                continue
            members[0] = r"\-"
        if member in (r"\D", r"\W"):
            complements.append(f"[^{_SETS[member.lower()]}]")
        elif member == r"\S":
            inside += member
        elif member in _SETS:
            inside += _SETS[member]
        else:
            inside += _translate_character(member, unicode)

    if inside and not complements:
        return f"[^{inside}]" if negated else f"[{inside}]"
    choices = [f"[{inside}]", *complements] if inside else complements
    any_choice = "|".join(choices) or "(?!)"  # An empty class matches nothing.
    if negated:
        return f"(?:(?!{any_choice}){_ANY})"
    return f"(?>{any_choice})" if len(choices) > 1 else any_choice


def _translate_character(token: str, unicode: bool) -> str:
    if len(token) == 1:
        return token if token == " " else re.escape(token)
    letter = token[1]
    rest = token[2:]
    if letter in "pP" and rest and unicode:
        return token
    if letter in "ux" and rest and (unicode or rest[0] != "{"):
        code = int(rest.strip("{}"), 16)
        if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
            raise ValueError("half a character")
        return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"
    if letter == "c" and rest:
        return rf"\x{ord(rest) % 32:02x}"
    if rest or letter in "c123456789":
        raise ValueError(f"the escape {token}")
    if letter in "0b":
        return r"\x00" if letter == "0" else r"\x08"
    return token if letter in "fnrtv" else re.escape(letter)


def _require_one_unit(token: str, unicode: bool) -> None:
    """Refuse a character of two UTF-16 units, which JavaScript splits without the flag `u`."""
    if not unicode and token[-1] > "\uffff":
        raise ValueError("an emoji in a class or under a count, without the flag u")
