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


def from_javascript(pattern: str, flags: str = "") -> str:
    """The flag `i` is left to the caller."""
    if odd := set(flags) - set("dgimsu"):
        raise ValueError(f"the flag {min(odd)}")
    simple = {
        ".": _ANY if "s" in flags else ".",
        "^": "(?m:^)" if "m" in flags else "^",
        "$": "(?m:$)" if "m" in flags else r"\Z",
        r"\b": r"(?a:\b)",
        r"\B": r"(?!(?a:\b))",
    }
    parts, last, unicode = list[str](), "(", "u" in flags
    for token in _TOKEN.findall(pattern):
        if re.fullmatch(_COUNT, token):
            if re.fullmatch(rf"{_COUNT}|[(|^$]|\(\?.*|\\[bB]", last):
                raise ValueError("a count with nothing to repeat")
            _require_narrow(last, unicode)
            parts.append(token)
        elif token in simple:
            parts.append(simple[token])
        elif token == "(?":
            raise ValueError("an inline flag such as (?i)")
        elif token in ("[", "\\"):
            raise ValueError(f"an unfinished {token}")
        elif token[0] in "()|":
            parts.append(re.sub(r"^\(\?<(?=\w)", "(?P<", token))
        elif token[0] == "[":
            parts.append(_class(token[1:-1], unicode))
        elif token.lower() in _SETS:
            parts.append(token if token in (r"\s", r"\S") else _class(token, unicode))
        elif found := re.fullmatch(r"\\([1-9])|\\k<(\w+)>", token):
            # A group that took no part matches nothing there, and fails here.
            again = rf"\{found[1]}" if found[1] else f"(?P={found[2]})"
            parts.append(f"(?({found[1] or found[2]}){again})")
        else:
            parts.append(_character(token, unicode))
        last = token
    return "".join(parts)


def _class(body: str, unicode: bool) -> str:
    negated, members = body.startswith("^"), _MEMBER.findall(body.removeprefix("^"))
    inside, others = "", list[str]()
    while members:
        first = members.pop(0)
        _require_narrow(first, unicode)
        if len(members) > 1 and members[0] == "-":
            if not {first.lower(), members[1].lower()} & _SETS.keys():
                inside += f"{_character(first, unicode)}-{_character(members[1], unicode)}"
                del members[:2]
                continue
            members[0] = r"\-"
        if first in (r"\D", r"\W"):
            others.append(f"[^{_SETS[first.lower()]}]")
        else:
            inside += first if first == r"\S" else _SETS.get(first) or _character(first, unicode)
    if inside and not others:
        return f"[{'^' if negated else ''}{inside}]"
    choices = [*([f"[{inside}]"] if inside else []), *others] or ["(?!)"]
    if negated:
        return f"(?:(?!{'|'.join(choices)}){_ANY})"
    return f"(?>{'|'.join(choices)})" if len(choices) > 1 else choices[0]


def _character(token: str, unicode: bool) -> str:
    if len(token) == 1:
        return token if token == " " else re.escape(token)
    letter, rest = token[1], token[2:]
    if letter in "pP" and rest and unicode:
        return token
    if letter in "ux" and rest and (unicode or rest[0] != "{"):
        if 0xD800 <= (code := int(rest.strip("{}"), 16)) <= 0xDFFF or code > 0x10FFFF:
            raise ValueError("half a character")
        return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"
    if letter == "c" and rest:
        return rf"\x{ord(rest) % 32:02x}"
    if rest or letter in "c123456789":
        raise ValueError(f"the escape {token}")
    if letter in "0b":
        return r"\x00" if letter == "0" else r"\x08"
    return token if letter in "fnrtv" else re.escape(letter)


def _require_narrow(token: str, unicode: bool) -> None:
    """Without the flag, JavaScript would repeat or choose among the halves of the character."""
    if not unicode and token[-1] > "\uffff":
        raise ValueError("an emoji in a class or under a count, without the flag u")
