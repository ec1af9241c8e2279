"""Finds a skill's suite, in its folder or above it, and chooses the reader."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from governor.formats.repository import root_of
from governor.formats.skill_md import parse_skill
from governor.model.errors import InputError
from governor.model.skill_md import SKILL_FILE
from governor.model.text import counted
from governor.seal.files import read_text
from governor.suites.case_folders import CASE_FILES, CaseFolders, case_folders, plugin_evals
from governor.suites.evals_json import Evals
from governor.suites.suite import PROMPTFOO_CONFIG, Suite, data_in, listed

_SUFFIXES = (".json", ".yaml", ".yml")
_NAMES = [stem + suffix for stem in ("evals", PROMPTFOO_CONFIG) for suffix in _SUFFIXES]
_NAMES_IN_EVALS = _NAMES + [stem + end for stem in ("cases", "tests", "eval") for end in _SUFFIXES]
_OWN_FOLDERS = ("evals/{}", "evals/skills/{}", "tests/{}", "tests/evals/{}", "{}-evals")
_OWN_FILES = ("evals/{}", "evals/{}-evals", "evals/{}.evals", "evals/{}.eval")
_GRADED = ("case.yaml", "graders")
_WITHOUT_A_REPOSITORY = 2
_NO_SKILLS = ("evals", "tasks", "tests", "node_modules")


class _Place(NamedTuple):
    """`serves` is the folder whose skills the suite may be for, unless it is this skill's alone."""

    path: Path
    serves: Path | None = None


class Search(NamedTuple):
    """The nearest suite, and what to say of the others that were seen.

    `is_unreadable` marks one among those that could not be read, and so may be the skill's.
    """

    path: Path | None
    passed: tuple[str, ...]
    looked: str
    is_unreadable: bool = False

    @property
    def failure(self) -> str:
        return "; ".join([f"no evals were found {self.looked}", *self.passed])


def find_suite(skill: Path) -> Search:
    name, real, chosen, passed = _name_of(skill), skill.resolve(), None, list[str]()
    is_unreadable = False
    for place in _places(skill, name):
        label = os.path.relpath(place.path, real)
        try:
            why = _objection(real, name, place)
        except InputError as error:
            why, is_unreadable = str(error), True
        if why:
            passed += [f"{label} {why}"] if chosen is None or place.serves is None else []
        elif chosen is None:
            chosen = place.path
        elif not place.path.samefile(chosen):
            passed.append(f"{label} is a suite too, and is not used; --evals chooses it")
    if chosen is None and (files := sorted(p.name for p in real.glob("evals/[!.]*"))):
        passed.append(f"evals/ holds {listed(files)}; name a file of cases with --evals")
    above = [os.path.relpath(folder, real) + "/" for folder in _above(real)]
    looked = (
        f"as evals.json, evals.yaml, {PROMPTFOO_CONFIG}.yaml or case folders, "
        "in the skill or its evals/"
        + (f", nor in {', '.join(above)} or their evals/ and evals/{name}" if above else "")
    )
    return Search(chosen, tuple(passed), looked, is_unreadable)


def read_suite(skill: Path, name: str, path: Path, scripts: bool = False) -> Suite:
    """`path` is a file of cases, or a folder that has one or holds case folders."""
    if path.is_dir():
        path = next(_in_folder(path), path)
    suite = _reader(skill, name, path)
    if isinstance(suite, CaseFolders):
        suite.scripts = scripts
    known = (p for p in _places(skill, name) if p.path.resolve() == suite.path.resolve())
    place = next(known, _Place(path))
    return suite.read(shared=place.serves is not None and not _is_alone(skill, place.serves))


def suite_places(skill: Path) -> set[Path]:
    """Every file and folder that the skill's cases are made from."""
    if (path := find_suite(skill).path) is None:
        return set()
    with suppress(InputError, OSError):
        suite = read_suite(skill, _name_of(skill), path)
        files = ((skill / file).resolve() for case in suite.cases for file in case.files.values())
        if not suite.lost:
            return {*suite.answers, *files}
    return {path.resolve().parent}  # What is missing was probably there.


def _name_of(skill: Path) -> str:
    text = ""
    with suppress(InputError, OSError):
        text = read_text(skill / SKILL_FILE)
    return parse_skill(text, skill.resolve().name).name


def _reader(skill: Path, name: str, path: Path) -> Suite:
    if path.is_dir() or (path.name in CASE_FILES and path.exists()):
        return CaseFolders(skill, name, path if path.is_dir() else path.parent)
    from governor.suites.promptfoo import Promptfoo, is_promptfoo  # Slow to load.

    if path.suffix.lower() == ".csv" or is_promptfoo(path, data_in(path)):
        return Promptfoo(skill, name, path)
    return Evals(skill, name, path)


def _above(skill: Path) -> list[Path]:
    if (root := root_of(skill)) is not None:
        return list(takewhile(lambda folder: folder.is_relative_to(root), skill.parents))
    return list(skill.parents[: _WITHOUT_A_REPOSITORY if skill.parent.name == "skills" else 1])


def _places(skill: Path, name: str) -> Iterator[_Place]:
    """Nearest first, and at each level one that bears the skill's name before one that is shared."""
    real = skill.resolve()
    yield from map(_Place, _at(real))
    for folder in _above(real):
        own: list[Path] = []
        for called in dict.fromkeys([name, real.name]):
            for home in (each.format(called) for each in _OWN_FOLDERS):
                if not os.path.lexists(folder / home / SKILL_FILE):
                    own += _in_folder(folder / home)
            files = (each.format(called) + end for each in _OWN_FILES for end in _SUFFIXES)
            own += filter(os.path.isfile, (folder / file for file in files))
        yield from map(_Place, own)
        shared = (p for p in _at(folder, own) if not any(mine.is_relative_to(p) for mine in own))
        yield from (_Place(path, folder) for path in shared if not real.is_relative_to(path))


def _at(folder: Path, own: Sequence[Path] = ()) -> Iterator[Path]:
    if named := plugin_evals(folder):
        yield from _in_folder(named)
    yield from _in_folder(folder / "evals", own)
    homes = (folder / home for home in ("", "tests", "tests/evals", "eval"))
    yield from filter(os.path.isfile, (home / name for home in homes for name in _NAMES))
    if any(folder.glob("tasks/*/task.toml")):
        yield folder / "tasks"


def _in_folder(folder: Path, own: Sequence[Path] = ()) -> Iterator[Path]:
    """A folder that holds one of the skill's `own` suites is not searched: it has every skill's."""
    yield from filter(os.path.lexists, (folder / name for name in _NAMES_IN_EVALS))
    if not any(mine.is_relative_to(folder) for mine in own) and any(case_folders(folder)):
        yield folder


def _objection(skill: Path, name: str, place: _Place) -> str | None:
    """Why the suite is not taken for this skill's, if it is not."""
    if place.path.is_dir():
        folders = list(case_folders(place.path))
        if not any((folder / each).exists() for folder in folders for each in _GRADED):
            if any((folder / "prompt.md").exists() for folder in folders):
                return f"has {counted(len(folders), 'prompt')} and no graders"
            return f"has {counted(len(folders), 'task')} with a Dockerfile, which cannot be run"
    if place.serves is None:
        return None
    try:
        suite = _reader(skill, name, place.path)
        owners = [entry.owners for entry in suite.entries()]
    except (InputError, OSError, ValueError, RecursionError) as error:
        if _is_alone(skill, place.serves):
            return None  # Reading it again will stop the audit, and say why.
        raise InputError(f"cannot be read: {error}") from None
    if any(each & suite.names for each in owners):
        return None
    if owners and all(owners):
        return "is for other skills"
    return None if _is_alone(skill, place.serves) else f"does not name {name}; --evals chooses it"


def _is_alone(skill: Path, folder: Path) -> bool:
    """Whether the folder is about this one skill. One in .claude/ and the like only helps a project."""
    if any(part.startswith(".") for part in skill.resolve().relative_to(folder).parts):
        return False
    return len(list(islice(_skills_under(folder), 2))) == 1


def _skills_under(folder: Path) -> Iterator[str]:
    for place, folders, files in os.walk(folder):
        if SKILL_FILE in files:
            yield place
        skills = {name for name in folders if os.path.isfile(Path(place, name, SKILL_FILE))}
        folders[:] = [
            name
            for name in sorted(folders, key=lambda each: each != "skills")
            if not name.startswith(".") and name not in _NO_SKILLS
            if name.removesuffix("-workspace") not in skills - {name}
        ]
