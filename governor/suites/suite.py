"""What the readers of suites share: whose cases they are, and an account of all that is not run."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, Self

from msgspec.structs import replace

from governor.formats.yaml_data import parse_data
from governor.model import limits
from governor.model.cases import Case, Check, Question
from governor.model.errors import InputError
from governor.model.skill_md import SKILL_FILE
from governor.model.text import counted, one_line
from governor.seal.files import read_text

PROMPTFOO_CONFIG = "promptfooconfig"
MODEL_WRITTEN = "model-written"

_PROCESS = re.compile(
    r"\b(read|load|invoke|use|activate|trigger)[sd]?(ed)? (the |this )?(\S+ )?skill\b|SKILL\.md",
    re.IGNORECASE,
)


class Unusable(NamedTuple):
    """A check that neither runs nor can be judged."""

    what: str


class Caveat(NamedTuple):
    """A way in which a case runs otherwise than under its own tool."""

    text: str


Line = str | Question
Found = Check | Line | Unusable | Caveat


class AbsentError(Exception):
    """A file that a case needs is not there."""


class UnsupportedError(Exception):
    """Says what a case, or one of its checks, needs that governor cannot give."""


class SuiteEntry(NamedTuple):
    """`owners` are the skills that it says it tests. `build` makes its cases, given their id."""

    name: str
    owners: frozenset[str]
    build: Callable[[str], Iterable[Case]]


class Suite:
    """`read` gives the `cases`, whose `files` are relative to the skill, and `warnings` about them.

    `skill_files` are the parts of the skill that cases list, for the skill's arm alone. `answers`
    are the places that it was read from. `lost` names each case that lacks a file.
    """

    def __init__(self, skill: Path, name: str, path: Path) -> None:
        self.skill, self.name, self.path = skill, name, path
        self.names = {name.lower(), skill.resolve().name.lower()}
        self.label = self.from_skill(path)
        self.text = read_text(skill / SKILL_FILE) if (skill / SKILL_FILE).exists() else ""
        self.cases: list[Case] = []
        self.warnings: list[str] = []
        self.skill_files: dict[str, str] = {}
        self.answers = [path.resolve()]
        self.lost: list[str] = []
        self._notes: dict[str, list[str]] = {}
        self._ids: set[str] = set()
        self._size = 0

    def entries(self) -> Iterator[SuiteEntry]:
        raise NotImplementedError

    def read(self, shared: bool = False) -> Self:
        """Where the suite is `shared` with other skills, a case must name this one."""
        try:
            entries = list(enumerate(self.entries(), 1))
            for number, entry in self._own(entries, shared):
                self._build(self.unique(entry.name, number), entry)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path}: {error}") from None
        for text, cases in self._notes.items():
            times = "once" if len(cases) == 1 else f"{len(cases):,} times"
            self.warn(f"{text} ({times}, in {listed(dict.fromkeys(cases))})")
        if not self.cases:
            why = "; ".join(line.removeprefix(f"{self.label}: ") for line in self.warnings[:5])
            raise InputError(f"{self.path}: it holds no cases" + (why and f" that can run: {why}"))
        return self

    def _own(
        self, entries: list[tuple[int, SuiteEntry]], shared: bool
    ) -> list[tuple[int, SuiteEntry]]:
        if self.path.resolve().is_relative_to(self.skill.resolve()):
            return entries
        owners = {owner for _, entry in entries for owner in entry.owners}
        if not owners & self.names:
            if owners:
                self.warn(f"its cases name {listed(sorted(owners))}, and not {self.name}")
            return entries
        own = [(n, e) for n, e in entries if e.owners & self.names or not (e.owners or shared)]
        if others := len(entries) - len(own):
            self.warn(f"left out, for not naming {self.name}: {counted(others, 'case')}")
        return own

    def _build(self, name: str, entry: SuiteEntry) -> None:
        try:
            for case in entry.build(name):
                self._size += len(case.prompt or "")
                if len(self.cases) == limits.TRIALS // 2 or self._size > limits.PLAN_BYTES:
                    raise ValueError(
                        f"it is over the limit of {limits.TRIALS // 2:,} cases or "
                        f"{limits.PLAN_BYTES:,} characters"
                    )
                self.cases.append(case)
        except AbsentError as error:
            self.lose(f'case "{name}"', error)
        except UnsupportedError as error:
            self.leave_out(name, error)

    def lose(self, what: str, why: AbsentError) -> None:
        self.lost.append(f"{what}: {why}")
        self.warn(f"{what} is left out: {why}")

    def leave_out(self, case: str, why: UnsupportedError) -> None:
        self.note(case, f"a case is left out, because it needs {why}")

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.label}: {text}")

    def note(self, case: str, text: str) -> None:
        """Notes that are alike become one warning, with their count."""
        self._notes.setdefault(text, []).append(case)

    def sort(self, case: str, found: Iterable[Found]) -> tuple[tuple[Check, ...], tuple[Line, ...]]:
        """The checks that run, and the lines for a judge. The rest is noted."""
        checks, lines = list[Check](), list[Line]()
        for each in found:
            if isinstance(each, Check):
                checks.append(each)
            elif isinstance(each, Unusable):
                what = one_line(each.what, 200)
                self.note(case, f"{what} can be neither run nor judged, and is not used")
            elif isinstance(each, Caveat):
                self.note(case, each.text)
            else:
                lines.append(each)
                if _PROCESS.search(text := each if isinstance(each, str) else each.text):
                    self.note(
                        case,
                        f'"{text}" is about using the skill, which a blind judge cannot see and a '
                        "baseline cannot do; activation is measured without it",
                    )
        return tuple(checks), tuple(lines)

    def unique(self, given: str, number: int) -> str:
        printable = "".join(c if c.isprintable() and c != "/" else "-" for c in given)
        name = printable[:80].strip() or str(number)
        while name in self._ids:
            self.warn(f'the id "{name}" is repeated; case {number} is "{name}-{number}"')
            name = f"{name}-{number}"
        self._ids.add(name)
        return name

    def is_part(self, source: str) -> bool:
        """A script or a reference, or any other page that SKILL.md leads to."""
        top = source.partition("/")[0].lower()
        page = top != "evals" and source.endswith(".md") and source in self.text
        return page or top in ("references", "scripts")

    def from_skill(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.skill.resolve())


def data_in(file: Path) -> object:
    try:
        return parse_data(read_text(file, limits.PLAN_BYTES), file.suffix)
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def as_table(value: object, what: str) -> dict[str, object]:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{what} is not a mapping of keys to values")
    return dict(value or {})


def skills_named(*values: object) -> frozenset[str]:
    """Each may be a name, a list, `plugin:name`, or a path to the skill or its SKILL.md."""
    texts = (each for value in values for each in as_list(value) if isinstance(each, str))
    paths = (text.strip().removesuffix(SKILL_FILE).rstrip("/").lower() for text in texts)
    names = (re.split("[/:]", path)[-1] for path in paths)
    return frozenset(name for name in names if re.fullmatch(r"\w[\w.-]*", name))


def number_in(value: object) -> Decimal | None:
    """None for anything but a plain number that is not negative."""
    return Decimal(str(value)) if re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,9}", str(value)) else None


def weighted(found: Iterable[Found], given: object) -> Iterator[Found]:
    """What one assertion became, with its weight. One of 0 is there only to be reported."""
    weight = Decimal(1) if given is None else number_in(given)
    for each in found:
        if weight == 1 or isinstance(each, Caveat | Unusable):
            yield each
        elif weight is not None and weight > 0:
            yield replace(Question(each) if isinstance(each, str) else each, weight=weight)
        elif weight == 0 or str(given).startswith("-"):
            yield Unusable(f"an assertion with the weight {given}")
        else:
            yield each
            yield Caveat(f'the weight "{given}" is no number, so the check counts once')


def listed(names: Iterable[str], most: int = 3) -> str:
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(f'"{one_line(name, 60)}"' for name in every[:most]) + more
