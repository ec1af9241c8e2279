"""Turns the checks of an evals file into checks that run, or lines for a judge."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from governor.decision.patterns import regex_fault
from governor.model.cases import Check
from governor.model.typed_words import plain_name, yes_or_no
from governor.suites.js_regex import from_javascript
from governor.suites.suite import Caveat, Found, UnsupportedError, Unusable, weighted

_WORDING = (
    "text",
    "description",
    "assertion",
    "expectation",
    "criterion",
    "criteria",
    "check",
    "rubric",
)
_VALUE = ("value", "values", "pattern", "patterns", "expected", "substring", "keywords", "regex")
_FILE = ("path", "file", "filename", "file_path")
_LABELS = ("id", "name", "type", "kind", "weight", "category", "severity", "required", "reason")
_REMARKS = ("message", "label", "note", "notes", "comment", "why", "rationale", "tags", "trap")
_CASE = ("ignore_case", "case_insensitive", "case_sensitive", "flags")
_SWITCHES = (
    "expected",
    "should",
    "negate",
    "negated",
    "negative",
    "invert",
    "not",
    "must_not",
    "absent",
)
_HARMLESS = {*_WORDING, *_VALUE, *_FILE, *_LABELS, *_REMARKS, *_CASE, "target"}
_ANSWER = ("output", "response", "answer", "result", "final_answer")
_JUDGED = re.compile(r"llm|judge|rubric|semantic|behavio|qualit|model|manual|custom")
_NEGATION = re.compile(r"(?<![a-z])(?:does_)?not_")
_NEGATIVE_KEY = re.compile(
    r"(^|_)(not|never|anti|forbidden|negative|unexpected|prohibited|disallowed|banned|avoid|bad)(_|$)"
    r"|^fail(s|ure)?(_(if|when|criteria|conditions|modes|patterns|behaviou?rs))?$"
)
_NEGATIVE_PROSE = re.compile(r"\b(no|not|never|avoids?)\b|n['’]t\b", re.IGNORECASE)
_REGEX_SYNTAX = re.compile(r"[|\\]|\.[*+]|\(\?")
_LITERAL = re.compile(r"/(.+)/(i|im|is|ims|mi|si)", re.DOTALL)
# The harness that these types come from runs their patterns with `grep -iE`.
_CONTENT = {"content": False, "not_content": True, "must_not": True}
_TEXT_KINDS = {
    "contains": (
        "contain",
        "contains",
        "include",
        "includes",
        "substring",
        "keywords",
        "icontains",
    ),
    "all": ("contains_all", "icontains_all"),
    "any": ("contains_any", "icontains_any", "any_of", "includes_any"),
    "regex": ("regex", "regexp", "pattern", "match", "matches", "regex_match", "matches_regex"),
    "starts": ("starts_with", "startswith"),
    "equals": ("equals", "equal", "exact", "exact_match"),
}


def javascript_pattern(pattern: str, flags: str = "") -> str:
    try:
        own = from_javascript(pattern, flags)
    except ValueError as error:
        raise UnsupportedError(f"a JavaScript regex that has {error}") from None
    if regex_fault(own, "i" in flags):
        raise UnsupportedError("a regex that does not compile")
    return own


def snake_case(word: str) -> str:
    return plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word))


def all_of(texts: Iterable[str]) -> str:
    """One pattern, so that it counts as one check, and its negation means "not all"."""
    return "^" + "".join(rf"(?=[\s\S]*{re.escape(text)})" for text in texts)


def assertions(given: object, negate: bool = False) -> Iterator[Found]:
    """Strings are lines for the judge. With `negate`, each says what must not happen."""
    if isinstance(given, list):
        for each in given:
            yield from assertions(each, negate)
    elif isinstance(given, Mapping):
        fields = {snake_case(key): value for key, value in given.items()}
        if fields.keys() & {"type", "kind", "name"} or _first_text(fields, _WORDING):
            yield from weighted(_described(fields, negate), fields.get("weight"))
        else:
            for key, value in given.items():
                yield from grouped(key, value, negate)
    elif given is not None and (text := str(given).strip()):
        yield _denied(text) if negate else text


def _denied(text: str) -> str:
    """In a list of faults, "Does not cite" may be the fault, and "Does not swear" its absence."""
    if _NEGATIVE_PROSE.search(text):
        return f"The output is free of the fault that this describes or forbids: {text}"
    return f"This is not true of the output: {text}"


def grouped(key: str, value: object, negate: bool = False) -> Iterator[Found]:
    """A group such as `"must_not_contain": [...]`, or `"tone": "Is polite"`."""
    kind, negated = _kind(key)
    if (word := snake_case(key)) in ("content", "not_content") and _values(value):
        yield from _described({"type": word, "pattern": value}, negate)
    elif kind and (
        checks := _text_checks(kind, value, negate != negated, "icontains" in key.lower())
    ):
        yield from checks
    elif kind and isinstance(value, list) and any(isinstance(each, Mapping) for each in value):
        if kind == "any" or (kind == "all" and negate != negated):
            yield from (Unusable(f'a part of "{key}"') for _ in value)
            return
        for each in value:
            if isinstance(each, Mapping):
                yield from assertions(each, negate != negated)
            else:
                yield from grouped(key, each, negate)
    elif isinstance(value, list | Mapping):
        yield from assertions(value, negate != is_negative(key))
    elif isinstance(value, str):  # The judge reads the key, and so any "not" in it.
        yield from assertions(value and f"{key}: {value}", negate)
    elif value is not None:
        yield Unusable(f"{key} = {value}")


def is_text_check(key: str) -> bool:
    return _kind(key)[0] is not None or key == "not_content"


def is_negative(key: str) -> bool:
    return bool(_NEGATIVE_KEY.search(plain_name(key)))


def _kind(word: str) -> tuple[str | None, bool]:
    name, negations = _NEGATION.subn(
        "", snake_case(word).replace("contains_none", "not_contains_any")
    )
    name = re.sub(r"^(?:(?:must|should|expected|output|response|answer|text)_)+", "", name)
    return next((k for k, names in _TEXT_KINDS.items() if name in names), None), negations == 1


def _described(fields: dict[str, object], negate: bool) -> Iterator[Found]:
    word = snake_case(str(fields.get("type") or fields.get("kind") or ""))
    wording, path = "; ".join(_texts(fields, _WORDING)), _first_text(fields, _FILE)
    switches = _switches(fields)
    flipped = any(on == (key not in ("expected", "should")) for key, on in switches.items())
    values = {key: fields[key] for key in _VALUE if fields.get(key) not in (None, "")}
    value = next(iter(values.values()), None)
    target = str(fields.get("target") or "output").lower()
    # A key that is not understood may change what the check means, so then it is not run.
    odd = sorted(key for key in fields.keys() - _HARMLESS if fields[key] is not None)
    plain = (
        not odd and target in _ANSWER and len(values) < 2 and not (flipped and is_negative(word))
    )
    (kind, negated), checks = _kind(word.removeprefix("file_")), list[Check]()
    if word in _CONTENT and (texts := _values(value)) and not path:
        if values.keys() & {"pattern", "patterns", "regex"}:
            kind, negated, value = "regex", _CONTENT[word], list(map(_from_grep, texts))
        elif word != "must_not" and not _REGEX_SYNTAX.search(" ".join(texts)):
            kind, negated = "contains", _CONTENT[word]
    if kind != "regex" and values.keys() & {"pattern", "patterns", "regex"}:
        plain &= not _REGEX_SYNTAX.search(str(value))
    if plain and fields.get("flags") in (None, "", "i"):
        absent, loose = negate ^ flipped ^ negated, _ignores_case(word, fields)
        if word in ("file_exists", "file_not_exists") and isinstance(name := path or value, str):
            checks = _file_check("test -e", name, absent)
        elif kind in ("contains", "all") and path and isinstance(value, str) and "\n" not in value:
            search = f"grep -qF{'i' * loose} -e {shlex.quote(value)} --"
            checks = _file_check(search, path, absent)
        elif kind and not path and not word.startswith("file_"):
            checks = _text_checks(kind, value, absent, loose)
    if checks:
        yield from checks
        return
    if flipped:  # Its wording may describe the outcome, or what must not happen.
        yield Unusable(str(fields | switches))
        return
    if wording:
        if values and not _JUDGED.search(word):
            wording += f" ({word or 'expected'}: {', '.join(map(str, values.values()))})"
        elif is_negative(word) or (kind and " " not in wording):
            wording += f" (a check of type {word})"
    elif _JUDGED.search(word) and isinstance(value, str):
        wording = value
    elif not word and value is None:
        wording = _first_text(fields, ("name",))
    if wording:
        yield from assertions(wording, negate)
        yield from (Caveat(f'an assertion\'s "{key}" is not applied') for key in odd)
    else:
        keyed = f' with the key "{odd[0]}"' if odd else ""
        yield Unusable(f'a check of type "{word}"{keyed}' if word else str(fields))


def _switches(fields: dict[str, object]) -> dict[str, bool]:
    """Takes out the keys that may turn a check round. In YAML, `no` has stayed a text."""
    for key in _CASE[:-1] + _SWITCHES[1:]:
        if key in fields:
            with suppress(ValueError):
                fields[key] = yes_or_no(str(fields[key]))
    if (polarity := str(fields.get("polarity")).lower()) in ("positive", "negative"):
        fields["negative"] = polarity == "negative"
        del fields["polarity"]
    return {key: bool(fields.pop(key)) for key in _SWITCHES if type(fields.get(key)) is bool}


def _ignores_case(word: str, fields: Mapping[str, object]) -> bool:
    if not fields.keys() & set(_CASE):
        return word in _CONTENT or word.removeprefix("not_").startswith("icontains")
    said = fields.get("ignore_case") or fields.get("case_insensitive") or fields.get("flags") == "i"
    return bool(said) or fields.get("case_sensitive") is False or "icontains" in word


def _from_grep(pattern: str) -> str:
    r"""grep searches line by line, and its `\<` and `\>` are the ends of a word."""
    ends = {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)"}
    pattern = re.sub(r"\\.", lambda escape: ends.get(escape[0], escape[0]), pattern)
    return f"(?m){pattern}" if re.search(r"(?<![\[\\])[$^]", pattern) else pattern


def _values(value: object) -> list[str]:
    """Empty unless each is a text or a number."""
    values = value if isinstance(value, list) else [value]
    return (
        list(map(str, values))
        if all(type(v) in (str, int, float) and str(v) for v in values)
        else []
    )


def _text_checks(kind: str, value: object, negate: bool, loose: bool) -> list[Check]:
    """Empty where the value is of no use, so that the caller can pass the check on."""
    if not (texts := _values(value)):
        return []
    if kind == "regex" and (literal := _LITERAL.fullmatch(texts[0])) and not texts[1:]:
        texts = [f"(?{literal[2]}){literal[1]}"]
    if kind == "all":
        kind, texts = ("regex", [all_of(texts)]) if negate and texts[1:] else ("contains", texts)
    # An answer cannot equal, or start with, each of several texts.
    if kind in ("any", "starts") or (kind == "equals" and texts[1:] and not negate):
        around = {"any": "{}", "starts": r"^\s*(?:{})", "equals": r"^\s*(?:{})\s*\Z"}[kind]
        kind, texts = "regex", [around.format("|".join(map(re.escape, texts)))]
    if kind == "regex" and any(map(regex_fault, texts)):
        return []
    return [Check(**{kind: text}, negate=negate, ignore_case=loose) for text in texts]  # type: ignore[arg-type]


def _file_check(command: str, path: str, negate: bool) -> list[Check]:
    if re.search(r"[*?\[\0]|^[/~]", path):
        return []
    return [Check(run=f"{command} {shlex.quote(path)}", negate=negate)]


def _texts(fields: Mapping[str, object], keys: tuple[str, ...]) -> Iterator[str]:
    texts = (value.strip() for key in keys if isinstance(value := fields.get(key), str))
    return filter(None, dict.fromkeys(texts))


def _first_text(fields: Mapping[str, object], keys: tuple[str, ...]) -> str:
    return next(_texts(fields, keys), "")
