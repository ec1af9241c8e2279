"""Finds the skills under a folder, and gives each a name that can be its experiment's folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from governor.formats.plugin import is_plugin
from governor.formats.repository import repository
from governor.formats.skill_md import parse_skill
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS, INDEX
from governor.model.skill_md import SKILL_FILE, body_of
from governor.model.skill_set import TABLES
from governor.plans.plan_search import PLAN_FILE
from governor.seal.files import read_text
from governor.suites.find import suite_places

_NOT_OURS = {".git", EXPERIMENTS, "node_modules", "site-packages", "__pycache__", "__MACOSX"}
_MARKS = (INDEX, "keys/operator.pem", "pyvenv.cfg")
_SUITES = {"evals", "evals.json", "evals.yaml", "promptfooconfig.yaml"}
_FIXTURES = {"evals", "tests", "assets", "examples", "templates"}
_WORKSPACE = "-workspace"  # skill-creator keeps its runs and old copies beside the skill, so named


class FoundSkill(NamedTuple):
    """`path` starts from the searched folder. The sizes are in bytes."""

    folder: Path
    path: str
    name: str
    description_bytes: int
    body_bytes: int


def holds_skills(folder: Path) -> bool:
    """Whether it is a folder of skills, as opposed to one skill, a plugin or a plan's folder."""
    is_one = any(os.path.lexists(folder / name) for name in (SKILL_FILE, PLAN_FILE))
    return folder.is_dir() and not (is_one or is_plugin(folder)) and any(_skill_folders(folder))


def find_skills(folder: Path, known: Mapping[str, str]) -> dict[str, FoundSkill]:
    """Skills that share a name are named by their paths, but for the one that `known` gives it to.

    `known` maps names to paths, as an earlier audit had them.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of skills")
    distinct: dict[Path, Path] = {}
    for place in sorted(_skill_folders(folder), key=os.path.islink):
        distinct.setdefault(place.resolve(), place)
    skills = sorted(_read(place, folder) for place in distinct.values())
    uses = Counter(skill.name.lower() for skill in skills)

    def has_claim(skill: FoundSkill) -> bool:
        return uses[skill.name.lower()] == 1 or known.get(skill.name) == skill.path

    named, taken = {}, set(TABLES.values())
    for skill in sorted(skills, key=has_claim, reverse=True):
        by_path = re.sub(r"[^A-Za-z0-9._-]+", "-", skill.path)[-64:].strip("-._") or skill.name
        stem = skill.name if has_claim(skill) else by_path
        names = chain([stem], (f"{stem[:58]}-{number}" for number in count(2)))
        name = next(name for name in names if name.lower() not in taken)
        taken.add(name.lower())
        named[name] = skill
    return dict(sorted(named.items()))


def changed_since(
    skills: Mapping[str, FoundSkill], folder: Path, rev: str
) -> dict[str, FoundSkill]:
    """Those whose folder or suite differs from where this branch left `rev`, committed or not."""
    try:
        with repository(folder) as repo:
            changed = repo.changed_since(rev)
    except InputError as error:
        raise InputError(f"--changed-since: {folder}: {error}") from None
    touched = {place for path in changed for place in (path, *path.parents)}
    return {
        name: skill
        for name, skill in skills.items()
        if {skill.folder.resolve(), skill.folder.parent.resolve() / skill.folder.name} & touched
        or suite_places(skill.folder) & touched
    }


def _skill_folders(top: Path) -> Iterator[Path]:
    """A link is followed only if it is a skill.

    A SKILL.md inside another skill, or in other letter case, counts only if it has a suite beside it.
    """
    enclosed: set[Path] = set()
    for place, folders, files in os.walk(top):
        here, beside = Path(place), sorted(folders)
        folders.clear()
        is_skill = SKILL_FILE in files and here not in enclosed
        has_suite = not _SUITES.isdisjoint(map(str.lower, (*beside, *files)))
        if is_skill or (has_suite and SKILL_FILE.lower() in map(str.lower, files)):
            yield here
        is_enclosing = SKILL_FILE in files or here in enclosed
        for name in beside:
            inner, skill = here / name, here / name.removesuffix(_WORKSPACE) / SKILL_FILE
            if name in _NOT_OURS or (is_enclosing and name.lower() in _FIXTURES):
                continue
            if not os.path.lexists(inner / SKILL_FILE):
                marks = (skill, *(inner / mark for mark in _MARKS))
                if any(map(os.path.lexists, marks)) or (is_enclosing and name.endswith(_WORKSPACE)):
                    continue
            elif inner.is_symlink() and not is_enclosing:
                yield inner
            folders.append(name)
            if is_enclosing:
                enclosed.add(inner)


def _read(place: Path, top: Path) -> FoundSkill:
    """A SKILL.md that cannot be read still gets a name. Loading its plan will say what is wrong."""
    text = ""
    with suppress(InputError, OSError):
        text = read_text(place / SKILL_FILE)
    skill, path = parse_skill(text, place.resolve().name), place.relative_to(top).as_posix()
    sizes = (len(part.encode(errors="replace")) for part in (skill.description, body_of(text)))
    return FoundSkill(place, path.encode(errors="replace").decode(), skill.name, *sizes)
