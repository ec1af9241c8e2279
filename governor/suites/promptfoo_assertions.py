"""Turns promptfoo's assertions into checks that mean the same, or into lines for a judge."""

import csv
import re
from collections.abc import Iterator, Mapping

from governor.model.cases import Check
from governor.suites.assertions import all_of, javascript_pattern
from governor.suites.nunjucks import Template, as_javascript
from governor.suites.promptfoo_files import FILE, Files
from governor.suites.suite import (
    Caveat,
    Found,
    UnsupportedError,
    Unusable,
    as_list,
    skills_named,
    weighted,
)

SET = Caveat("each assertion of a set counts as one check")
ACTIVATION = Caveat("an assertion of the skill's use is measured as activation, and is not scored")

_TEXT = re.compile(r"i?contains(-all|-any)?|equals|regex|starts-with")
_JUDGED = {
    "llm-rubric": "",
    "g-eval": "",
    "model-graded-closedqa": "",
    "factuality": "Is factually consistent with this reference: ",
    "model-graded-factuality": "Is factually consistent with this reference: ",
}
_KEYS = {"type", "value", "weight", "metric", "description"}
_JUDGES_OWN = ("threshold", "provider", "rubricPrompt", "config")


class Assertions:
    """`trigger` is what `skill-used` says of the skill, which goes by any of `names`."""

    def __init__(self, template: Template, files: Files, names: set[str]) -> None:
        self._template, self._files, self._names = template, files, names
        self.trigger: bool | None = None

    def read(self, given: object) -> Iterator[Found]:
        for each in as_list(given):
            try:
                if isinstance(each, Mapping):
                    yield from list(weighted(self._one(each), each.get("weight")))
                elif isinstance(each, list) or str(each).startswith(FILE):
                    yield from self.read(self._files.loaded(each))
                else:
                    yield Unusable("an assertion without a type")
            except UnsupportedError as error:
                yield Unusable(f"an assertion with {error}")

    def _one(self, given: Mapping[str, object]) -> Iterator[Found]:
        fields = {key: value for key, value in given.items() if value is not None}
        word = str(fields.get("type", "$ref" if "$ref" in fields else ""))
        kind, negate = word.removeprefix("not-"), word.startswith("not-")
        if word == "assert-set":
            if fields.get("threshold", 1) not in (1, "1.0"):
                members = as_list(fields.get("assert"))
                yield from (Unusable("an assertion in a set with a threshold") for _ in members)
            else:
                yield SET
                yield from self.read(fields.get("assert"))
            return
        if not (kind in _JUDGED or kind == "skill-used" or _TEXT.fullmatch(kind)):
            yield Unusable(f'the assertion "{word}"')
            return
        if odd := fields.keys() - _KEYS - set(_JUDGES_OWN):
            raise UnsupportedError(f'the key "{min(odd)}"')
        value = self._value(fields.get("value"))
        if kind == "skill-used":
            if not skills_named(value) & self._names:
                raise UnsupportedError("another skill, or a count of uses")
            self.trigger = not negate
            yield ACTIVATION
            return
        if kind in _JUDGED:
            line = _JUDGED[kind] + "; ".join(text.strip() for text in _texts(value))
            yield f"This is not true of the output: {line}" if negate else line
            for key in filter(fields.__contains__, _JUDGES_OWN):
                yield Caveat(
                    f"the audit's judge says yes or no, so a rubric's \"{key}\" is not applied"
                )
        else:
            yield _check(kind, value, negate)

    def _value(self, value: object) -> object:
        if isinstance(value, list):
            return list(map(self._value, value))
        if not isinstance(value, str):
            return value
        if value.startswith("package:"):
            raise UnsupportedError("code that makes its text")
        if value.startswith(FILE):
            return self._files.loaded(value)
        self._template.unset.clear()
        try:
            text = self._template.render(value)
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
        if self._template.unset:
            raise UnsupportedError(f'the unset variable "{min(self._template.unset)}"')
        return text


def _texts(value: object) -> list[str]:
    values = as_list(value)
    if any(isinstance(each, list | Mapping) for each in values):
        raise UnsupportedError("a structured value")
    texts = list(map(as_javascript, values))
    if not texts or not all(texts):
        raise UnsupportedError("an empty value")
    return texts


def _check(kind: str, value: object, negate: bool) -> Check:
    loose = kind.startswith("i")
    if kind.endswith(("-all", "-any")):
        if isinstance(value, str):
            rows = csv.reader([value.replace('\\"', '""')], skipinitialspace=True)
            try:
                value = [cell.strip() for cell in next(rows) if cell.strip()]
            except csv.Error:
                raise UnsupportedError("a list that cannot be split") from None
        if len(texts := _texts(value)) > 1:
            pattern = all_of(texts) if kind.endswith("-all") else "|".join(map(re.escape, texts))
            return Check(regex=pattern, negate=negate, ignore_case=loose)
        value = texts[0]
    if kind == "equals" and value == "":
        return Check(equals="", negate=negate)
    (text,) = _texts([value])
    if kind == "equals":
        return Check(equals=text, negate=negate)
    if kind == "regex":
        return Check(regex=javascript_pattern(text), negate=negate)
    if kind == "starts-with":
        return Check(regex="^" + re.escape(text), negate=negate)
    return Check(contains=text, negate=negate, ignore_case=loose)
