"""Follows a promptfoo config's references: to tests, prompts, variables and its own parts."""

import csv
import glob
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from governor.formats.repository import root_of
from governor.formats.yaml_data import YAML, parse_data
from governor.model import limits
from governor.model.codec import require_unique
from governor.model.skill_md import SKILL_FILE
from governor.seal.files import read_text
from governor.suites.suite import (
    AbsentError,
    Suite,
    UnsupportedError,
    as_list,
    as_table,
    data_in,
)

FILE = "file://"

_DATA = (*YAML, ".json", ".jsonl")
_CODE = re.compile(r"\.([cm]?[jt]s|py|rb)(:[\w.]+)?$|^(exec|package):")
_NO_TEXT = re.compile(r"(?i)\.(pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|webm|xlsx?(#.*)?)$")
_PROMPT_FILE = re.compile(r"(file://.*|\S+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:\w+)?)")
# A cell that starts with none of these is the answer itself.
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains(?:-\w+)?|equals|regex|starts-with|is-[a-z-]+|[a-z]+-rubric|g-eval"
    r"|model-graded-\w+|factuality|skill-used|javascript|python|ruby|fn|eval|grade|webhook|cost"
    r"|latency|similar(?::(?:cosine|dot|euclidean))?|levenshtein|rouge-n|[bg]leu|meteor|pi"
    r"|perplexity(?:-score)?|classifier|moderation|guardrails|finish-reason|word-count"
    r"|(?:answer|conversation)-relevance|context-\w+|tool-call-f1|trace-[a-z-]+|trajectory:[a-z-]+))"
    r"(?:\(([\d.]+)\))?(?::(.*))?",
    re.DOTALL,
)
_OWN_COLUMNS = ("__description", "__prefix", "__suffix", "__metric", "__threshold")
_MOST_VALUES = 500_000


class Prompt(NamedTuple):
    """Two templates, or else what it `needs` that governor cannot give."""

    label: str
    user: str = ""
    system: str = ""
    needs: str = ""


class Files:
    """Paths start from the config's folder, and stay in its repository or in the skill.

    `targets` are the config's keys that a `$ref` leads into.
    """

    def __init__(self, suite: Suite) -> None:
        self._suite, self._base = suite, suite.path.absolute().parent
        self._skill, base = suite.skill.resolve(), self._base.resolve()
        around = base.parent if base.name == "evals" else base
        self._homes = self._skill, root_of(base) or around
        self._values = 0
        self.targets: set[str] = set()

    def matching(self, reference: str) -> list[Path]:
        name = reference.removeprefix(FILE)
        if "://" in name:
            raise UnsupportedError("data from the network")
        if _CODE.search(name):
            raise UnsupportedError("code that makes its text")
        if _NO_TEXT.search(name):
            raise UnsupportedError("a file that is not text")
        if "{{" in name:
            raise UnsupportedError("a file named by a template")
        names = (
            [name]
            if (self._base / name).is_file()
            else glob.iglob(name, root_dir=self._base, recursive=True)
        )
        found = []
        for path in (self._base / each for each in names):
            if not any(map(path.resolve().is_relative_to, self._homes)):
                raise ValueError(f"{name} is outside the repository; name it in a plan.toml")
            found += [path] if path.is_file() else []
        if not found:
            raise AbsentError(f"{name} does not exist")
        return sorted(found)

    def _noted(self, path: Path) -> Path:
        """What the cases are made from is kept from trials, unless the skill needs it."""
        place, answers = path.resolve(), self._suite.answers
        is_own = any(place.is_relative_to(self._skill / top) for top in ("assets", "evals"))
        if not is_own and place not in answers and not self.is_skill(f"{FILE}{path}"):
            answers.append(place)
        return path

    def is_skill(self, value: object) -> bool:
        """Whether it refers to SKILL.md, or to a file that the skill brings along."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return False
        source = self._suite.from_skill(self._base / value.removeprefix(FILE))
        return source == SKILL_FILE or self._suite.is_part(source)

    def resolved(self, document: object) -> object:
        """With each `$ref` to a part of the same document written out."""

        def walk(value: object) -> object:
            self._values += 1
            if self._values > _MOST_VALUES:
                raise ValueError(f"it is over the limit of {_MOST_VALUES:,} values")
            if isinstance(value, list):
                return list(map(walk, value))
            if not isinstance(value, Mapping):
                return value
            if str(value.get("type")).endswith("-json"):  # Its `$ref`s are its schema's own.
                return value
            rest = {key: walk(inner) for key, inner in value.items()}
            if not (pointer := str(value.get("$ref"))).startswith("#/"):
                return rest
            target, keys = document, pointer[2:].split("/")
            for key in keys:
                table = dict(enumerate(target)) if isinstance(target, list) else target
                if not isinstance(table, Mapping) or key not in map(str, table):
                    raise ValueError(f"$ref {pointer} leads nowhere")
                target = next(inner for name, inner in table.items() if str(name) == key)
            self.targets.add(keys[0])
            del rest["$ref"]
            found = walk(target)
            return found | rest if isinstance(found, dict) else found

        return walk(document)

    def loaded(self, value: object) -> object:
        """The value, or what the file that it names holds."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return value
        found = [
            self.resolved(data_in(path))
            if path.suffix.lower() in _DATA
            else read_text(path).strip()
            for path in map(self._noted, self.matching(value))
        ]
        return found[0] if len(found) == 1 else [one for each in found for one in as_list(each)]

    def variables(self, given: object) -> dict[str, object]:
        if isinstance(given, str | list):
            files = (self.loaded(FILE + str(name).removeprefix(FILE)) for name in as_list(given))
            return {k: v for each in files for k, v in as_table(each, "vars").items()}
        return as_table(given, "vars")

    def variable(self, value: object) -> object:
        if not isinstance(value, str) or not value.startswith((FILE, "package:")):
            return value
        path = self._noted(self.matching(value)[0])
        if path.suffix.lower() in YAML:
            return json.dumps(data_in(path), ensure_ascii=False, separators=(",", ":"))
        return read_text(path).strip()

    def tests(self, given: object) -> Iterator[dict[str, object]]:
        for each in as_list(given):
            if isinstance(each, Mapping) and not each.keys() & {"path", "$ref"}:
                yield dict(each)
                continue
            name = str(each.get("path") or each.get("$ref") if isinstance(each, Mapping) else each)
            try:
                paths = self.matching(name)
            except AbsentError as error:
                self._suite.lose("a file of tests", error)
                continue
            except UnsupportedError as error:
                self._suite.warn(f"the tests of {name} are left out, because they need {error}")
                continue
            for path in map(self._noted, paths):
                if path.suffix.lower() == ".csv":
                    yield from _rows(path)
                else:
                    yield from self.tests(self.resolved(data_in(path)))

    def prompts(self, given: object) -> Iterator[Prompt]:
        if isinstance(given, Mapping):
            given = [{"id": source, "label": label} for source, label in given.items()]
        for each in as_list(given):
            fields = each if isinstance(each, Mapping) else {"id": each}
            source = str(fields.get("raw") or fields.get("id") or "")
            label = str(fields.get("label") or fields.get("id") or source)
            try:
                yield from (_prompt(label, text) for text in self._texts(source))
            except UnsupportedError as error:
                yield Prompt(label, needs=str(error))

    def _texts(self, source: str) -> Iterator[object]:
        if not _PROMPT_FILE.fullmatch(source) and not re.match(r"exec:|\w+://\S+$", source):
            yield source
            return
        for path in map(self._noted, self.matching(source)):
            if self.is_skill(f"{FILE}{path}"):
                raise UnsupportedError("the skill in its prompt, where the baseline would read it")
            if (suffix := path.suffix.lower()) in (".csv", ".jsonl", ".sh"):
                raise UnsupportedError(f"a prompt from a {suffix} file")
            if suffix in YAML:
                yield data_in(path)
            elif suffix == ".txt":
                parts = re.split(r"(?m)^[ \t]*---[ \t]*$", read_text(path))
                yield from filter(None, map(str.strip, parts))
            else:
                yield read_text(path)


def _prompt(label: str, given: object) -> Prompt:
    """A text, or chat messages in which the user speaks once."""
    if isinstance(given, str):
        with suppress(ValueError):
            given = data if isinstance(data := parse_data(given, ".json"), list) else given
    if isinstance(given, str):
        if re.match(r'\s*\[\s*\{\s*"role"', given):
            raise UnsupportedError("chat messages that a template builds")
        return Prompt(label, given)
    messages = [each if isinstance(each, Mapping) else {} for each in as_list(given)]
    texts = [text for each in messages if isinstance(text := each.get("content"), str)]
    roles = [each.get("role") for each in messages]
    if len(texts) < len(messages) or roles not in (["user"], ["system", "user"]):
        raise UnsupportedError("a conversation of several turns")
    return Prompt(label, texts[-1], "".join(texts[:-1]))


def _rows(path: Path) -> Iterator[dict[str, object]]:
    """A column is a variable, under its exact name, unless that starts with two underscores."""
    text = read_text(path, limits.PLAN_BYTES)
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    try:
        filled = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise ValueError(f"{path.name}: line {reader.line_num}: {error}") from None
    names = map(str.strip, filled[0][1] if filled else [])
    header = [name.lower() if name.lower() in _OWN_COLUMNS else name for name in names]
    require_unique("column", filter(None, header))
    for number, row in filled[1:]:
        if any(
            cell.strip() for at, cell in enumerate(row) if not header[at : at + 1] or not header[at]
        ):
            raise ValueError(
                f"{path.name}: line {number} has a cell under no column's name; the first row "
                "must be the header, and a cell with a comma needs quotes"
            )
        yield _row({name: cell for name, cell in zip(header, row, strict=False) if name})


def _row(cells: Mapping[str, str]) -> dict[str, object]:
    own = {name[2:]: cell for name, cell in cells.items() if name[:2] == "__" and cell.strip()}
    expected = [own.pop(name).strip() for name in list(own) if name.lower().startswith("expected")]
    notes = {name.partition(":")[2]: own.pop(name) for name in list(own) if name[:8] == "metadata"}
    own.pop("metric", None)
    return {
        "vars": {name: cell for name, cell in cells.items() if not name.startswith("__")},
        "assert": list(map(_assertion, expected)),
        "options": {name: own.pop(name) for name in ("prefix", "suffix") if name in own},
        "metadata": notes,
        **own,
    }


def _assertion(cell: str) -> dict[str, object]:
    if (typed := _TYPED_CELL.fullmatch(cell)) is None:
        return {"type": "equals", "value": cell}
    kind = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}.get(typed[1], typed[1])
    return {"type": kind, "value": (typed[3] or "").strip(), "threshold": typed[2]}
