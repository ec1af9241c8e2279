"""Reads an evals.json or evals.yaml, in the many shapes that such files have."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePosixPath

from governor.formats.skill_md import holds_skill
from governor.model import limits
from governor.model.cases import Case, Check
from governor.model.codec import unique_keys
from governor.model.skill_md import SKILL_FILE
from governor.model.typed_words import yes_or_no
from governor.suites.assertions import (
    assertions,
    grouped,
    is_negative,
    is_text_check,
    snake_case,
)
from governor.suites.file_places import files_in, places_of
from governor.suites.suite import (
    AbsentError,
    Found,
    Line,
    Suite,
    SuiteEntry,
    Unusable,
    data_in,
    skills_named,
)

EVALS_FILE = "evals/evals.json"

_LISTS = (
    "evals",
    "cases",
    "tests",
    "test_cases",
    "eval_cases",
    "evaluations",
    "scenarios",
    "queries",
    "trigger_evals",
    "items",
)
PROMPTS = ("prompt", "question", "query", "task", "input", "user_prompt", "user_input", "request")
_CHECKS = re.compile(
    r"(\w+_)?(expectations?|assertions?|assert|checks|criteria|behaviou?rs?|rubric|graders|scorers|patterns)"
    r"|(must|should)(_not|_never)?(_do)?|forbidden"
)
_REFERENCES = (
    "expected_output",
    "ground_truth",
    "expected",
    "expected_answer",
    "expected_result",
    "reference",
    "ideal",
)
_FILES = ("files", "input_files", "fixtures")
_TRIGGERS = ("should_trigger", "should_activate", "expect_trigger")
_LABELS = {
    "id",
    "name",
    "eval_name",
    "title",
    "description",
    "notes",
    "skill",
    "skills",
    "skill_name",
    "difficulty",
}
_SCORING = re.compile(r"threshold|weight|pass_|sensitive|ignore_case|system_prompt")
_OWNERS = ("skill", "skills", "skill_name")


class Evals(Suite):
    def entries(self) -> Iterator[SuiteEntry]:
        if self.path.resolve() == (self.skill / EVALS_FILE).resolve():
            self.label = EVALS_FILE
        self._beside, data = PurePosixPath(self.label).parent, data_in(self.path)
        whole = _fields(data, "the file") if isinstance(data, Mapping) else {}
        for number, entry in enumerate(self._entries([] if data is None else data), 1):
            fields = _fields(entry, f"case {number}")
            ids = (fields.get(key) for key in ("id", "name", "eval_name"))
            owners = skills_named(*map(fields.get, (*_OWNERS, "expected_skill")))
            yield SuiteEntry(
                next((str(given) for given in ids if given not in (None, "")), ""),
                owners or skills_named(*map(whole.get, _OWNERS)),
                partial(self._case, fields),
            )

    def _entries(self, data: object) -> Iterator[object]:
        if isinstance(data, list):
            for each in data:
                yield from self._of_group(each) if _is_group(each) else [each]
            return
        fields = _fields(data, "the file")
        if fields.keys() & set(PROMPTS) and not fields.keys() & set(_LISTS):
            yield data
            return
        for key, value in fields.items():
            if key in _LISTS and isinstance(value, Mapping):
                yield from ({"id": name} | _fields(entry, name) for name, entry in value.items())
            elif key in _LISTS and isinstance(value, list):
                yield from self._entries(value)
            elif key == "skills" and isinstance(value, list) and any(map(_is_group, value)):
                yield from self._entries([each for each in value if _is_group(each)])
            elif key in ("should_trigger", "should_not_trigger") and isinstance(value, list):
                wanted = {"should_trigger": key == "should_trigger"}
                yield from (
                    ({"prompt": e} if isinstance(e, str) else _fields(e, key)) | wanted
                    for e in value
                )
            elif _SCORING.search(key):
                self.warn(f'the setting "{key}" is not applied')
            elif (
                isinstance(value, list | Mapping)
                and value
                and key not in ("metadata", "skills", "tags")
            ):
                self.warn(f'"{key}" is not understood, and is not used ({len(value):,} in it)')

    def _of_group(self, group: object) -> Iterator[object]:
        """The cases that a file of several skills lists under one of them."""
        fields = _fields(group, "a group")
        owner = {key: fields[key] for key in _OWNERS if key in fields}
        for entry in self._entries(group):
            own = _fields(entry, "a case")
            yield own if own.keys() & set(_OWNERS) else owner | own

    def _case(self, fields: dict[str, object], name: str) -> Iterator[Case]:
        key = next(
            (k for k in PROMPTS if isinstance(fields.get(k), str) and str(fields[k]).strip()), None
        )
        if key is None:
            raise ValueError(f'case "{name}" has no text under any of {", ".join(PROMPTS[:5])}')
        prompt, trigger = str(fields.pop(key)), self._trigger(fields)
        files, texts = self._files(name, prompt, [fields.pop(key, None) for key in _FILES])
        labels = [fields.pop(key, None) for key in ("tags", "category")]
        tags = [
            str(tag)
            for some in labels
            for tag in (some if isinstance(some, list) else [some])
            if tag
        ]
        if (trap := fields.pop("trap", None)) is True:
            trap = fields.get("description") or name
        found, references = list[Found](), []
        for key, value in fields.items():
            if key in _LABELS or value in (None, "", [], {}):
                continue
            if key in _REFERENCES and not isinstance(value, list | Mapping):
                references.append(str(value))
            elif is_text_check(key):
                found += grouped(key, value)
            elif key in _REFERENCES or _CHECKS.fullmatch(key):
                found += assertions(value, is_negative(key))
            else:
                found.append(Unusable(f'"{key}"'))
        guidance = "\n".join(references)
        if guidance and not any(isinstance(each, Check | Line) for each in found):
            found, guidance = [*found, f"Meets this expectation: {guidance}"], ""
        checks, lines = self.sort(name, found)
        yield Case(
            id=name,
            prompt=prompt,
            files=files,
            texts=texts,
            tags=tuple(tags),
            checks=checks,
            checklist=lines,
            guidance=guidance or None,
            should_trigger=trigger,
            scored=bool(checks or lines) or trigger is None,
            trap=_said(trap) or None,
        )

    def _trigger(self, fields: dict[str, object]) -> bool | None:
        said = [value for key in _TRIGGERS if (value := fields.pop(key, None)) is not None]
        if "expected_skill" in fields:
            expected = re.findall(r"[\w.-]+", str(fields.pop("expected_skill") or "").lower())
            said.append(
                any(name in self.names for name in expected)
            )  # Perhaps a list, or plugin:name.
        return yes_or_no(str(said[0])) if said else None

    def _files(
        self, case: str, prompt: str, groups: list[object]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The files and the texts that every arm gets, by their places."""
        spelled: dict[str, str] = {}
        texts: dict[str, str] = {}
        renamed: dict[str, str] = {}
        for written, content, wanted in (each for group in groups for each in files_in(group)):
            if wanted and content is not None and self._is_path(content):
                written, content = content, None
            path = PurePosixPath(os.path.normpath(written.replace("\\", "/")))
            if content is not None and holds_skill(content, self.text):
                self._withhold(case, written)
                continue
            if content is not None:
                texts[str(path)] = content
                continue
            places = [p for p in (path, self._beside / path) if (self.skill / p).exists()]
            if not places and (tail := re.search(r"/(evals/.+)", str(path))):
                # Written from the root of the repository.
                places = [PurePosixPath(tail[1])] if (self.skill / tail[1]).exists() else []
            if not places and ".." in self._beside.parts:
                above = (self._beside.joinpath(*[".."] * up, path) for up in (1, 2))
                places = [p for p in above if (self.skill / p).exists()][:1]
            if not places:
                raise AbsentError(f"{written} is neither in the skill nor beside this file")
            real = {(self.skill / place).resolve() for place in places}
            homes = [self.skill.resolve()]
            if ".." in self._beside.parts:
                beside = (self.skill / self._beside).resolve()
                homes += [beside, *(up for up in beside.parents[:2] if up.name == "evals")]
            if not all(any(map(place.is_relative_to, homes)) for place in real):
                raise ValueError(
                    f'case "{case}": {written} is outside the skill; name it in a plan.toml'
                )
            if len(real) > 1:
                self.warnings.append(
                    f'{self.label}: case "{case}": {written} is also under {self._beside}/, which is not used'
                )
            source = os.path.normpath(places[0])
            if source.startswith("..") and (self.skill / source).resolve().is_relative_to(homes[0]):
                source = self.from_skill(self.skill / source)
            answers = (self.skill / self.label).resolve()
            holds_answers = answers.is_relative_to((self.skill / source).resolve())
            if holds_answers or source.lower() in (".", "evals", EVALS_FILE):
                raise ValueError(f'case "{case}": {written} holds the expected answers')
            spelled[source] = str(path)
            renamed |= {source: wanted} if wanted else {}
        files: dict[str, str] = {}
        for source, place in (places_of(prompt, spelled, str(self._beside)) | renamed).items():
            if self._is_skill(source):
                self._withhold(case, source)
            elif self.is_part(source):
                self._withhold(case, source)
                self.skill_files[place] = source
            else:
                files[place] = source
        return files, texts

    def _is_path(self, content: str) -> bool:
        """Whether what stands in the place of a file's content only says where that is."""
        if not re.fullmatch(r"[\w./-]+/[\w.-]+\.\w+", content):
            return False
        homes = self.skill, self.skill / self._beside
        return content.startswith("evals/") or any(os.path.isfile(at / content) for at in homes)

    def _is_skill(self, source: str) -> bool:
        """SKILL.md, or a copy of it."""
        file = self.skill / source
        if not file.is_file() or file.stat().st_size > limits.MIB:
            return False
        return source == SKILL_FILE or holds_skill(file.read_text("utf-8", "replace"), self.text)

    def _withhold(self, case: str, source: str) -> None:
        self.warnings.append(
            f'{self.label}: case "{case}": {source} is part of the skill, so the baseline does not '
            "get it; an input of the task belongs under evals/files/"
        )


def _fields(entry: object, where: str) -> dict[str, object]:
    """Keys in snake case, however they were written."""
    if not isinstance(entry, Mapping):
        raise ValueError(f"{where} is not a JSON object or a YAML mapping")
    return unique_keys([(snake_case(key), value) for key, value in entry.items()])


def _is_group(entry: object) -> bool:
    keys = set(map(snake_case, entry)) if isinstance(entry, Mapping) else set()
    return bool(keys & set(_LISTS)) and not keys & set(PROMPTS)


def _said(trap: object) -> str:
    """A trap may be described in parts."""
    parts = list(trap.values()) if isinstance(trap, Mapping) else trap
    return "; ".join(map(_said, parts)) if isinstance(parts, list) else str(parts or "").strip()
