"""What can be audited without a plan beside a skill: a plugin, or a file such as AGENTS.md."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from governor.formats.plugin import is_plugin, name_in
from governor.model.agent_kinds import AGENT_KINDS
from governor.model.errors import InputError
from governor.model.skill_md import SKILL_FILE
from governor.plans.flags import PlanFlags
from governor.seal.files import read_text
from governor.suites.find import find_suite, read_suite
from governor.suites.suite import Suite

_PLUGIN_PAGE = re.compile(r"skills/[^/]+/(SKILL\.md|references/.*)|(agents|commands)/.*\.md")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")


class AuditSubject(NamedTuple):
    """`arm` names the arm that gets it. `files` are those of instructions, by their places."""

    name: str
    arm: str
    folder: Path
    files: dict[str, str]


def is_subject(path: Path) -> bool:
    if path.suffix.lower() == ".md" and path.name != SKILL_FILE and not path.is_dir():
        return True
    return is_plugin(path) and not os.path.isfile(path / SKILL_FILE)


def subject_of(path: Path, choices: PlanFlags, scripts: bool) -> tuple[AuditSubject, Suite]:
    """With its cases, whose paths start from the subject's folder."""
    for flag, given in (("--against", choices.against), ("--force-load", choices.force_load)):
        if given:
            raise InputError(f"{flag} goes with a skill's folder, and {path} is none")
    return (
        _plugin(path, choices, scripts) if path.is_dir() else _instructions(path, choices, scripts)
    )


def _instructions(file: Path, choices: PlanFlags, scripts: bool) -> tuple[AuditSubject, Suite]:
    """Claude Code follows a file's @imports, so those beside it go along."""
    if not (text := read_text(file)).strip():
        raise InputError(f"{file} is empty")
    if not choices.evals:
        raise InputError(f"{file} has no cases of its own; name a file of them with --evals FILE")
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", file.name).strip("-._")[:64]
    suite = read_suite(file.parent, name, Path(choices.evals), scripts)
    traits = AGENT_KINDS[choices.agent or "local"]
    imports, texts = list[str](), [(".", text)]
    for home, each in texts:
        for place in (os.path.normpath(f"{home}/{found}") for found in _IMPORT.findall(each)):
            if place not in (*imports, file.name) and os.path.isfile(file.parent / place):
                imports.append(place)
                texts.append((os.path.dirname(place) or ".", read_text(file.parent / place)))
    own = {
        place: place for place in imports if traits.follows_imports and not place.startswith("..")
    }
    if left := [place for place in imports if place not in own]:
        suite.warnings.append(
            f"{file.name} imports {', '.join(left)}, which the agent will not get"
        )
    files = {traits.instructions: file.name} | own
    _withhold(suite, lambda source: source == file.name)
    return AuditSubject(name, "instructions", file.parent, files), suite


def _plugin(folder: Path, choices: PlanFlags, scripts: bool) -> tuple[AuditSubject, Suite]:
    if "plugins" not in AGENT_KINDS[choices.agent or "local"].additions:
        able = (name for name, kind in AGENT_KINDS.items() if "plugins" in kind.additions)
        raise InputError(f"{folder} is a plugin, so it needs --agent {' or --agent '.join(able)}")
    subject = AuditSubject(name := name_in(folder), "plugin", folder, {})
    if path := Path(choices.evals) if choices.evals else find_suite(folder).path:
        suite = read_suite(folder, name, path, scripts)
    else:
        suite = _of_its_skills(folder, name, scripts)
    _withhold(suite, _PLUGIN_PAGE.fullmatch)
    return subject, suite


def _withhold(suite: Suite, is_tested: Callable[[str], object]) -> None:
    """A case's files go to every arm, so the baseline would get what is under test."""
    for number, case in enumerate(suite.cases):
        listed = [source for source in case.files.values() if is_tested(os.path.normpath(source))]
        if listed:
            suite.warnings.append(f'case "{case.id}" lists {listed[0]}, which only its arm gets')
            kept = {place: source for place, source in case.files.items() if source not in listed}
            suite.cases[number] = replace(case, files=kept)


def _of_its_skills(folder: Path, name: str, scripts: bool) -> Suite:
    """The cases of each of the plugin's skills that has some, with that skill's name before each id."""
    whole = Suite(folder, name, folder)
    whole.answers = []
    for skill in sorted(file.parent for file in folder.glob(f"skills/*/{SKILL_FILE}")):
        if (path := find_suite(skill).path) is None:
            continue
        suite, lead = read_suite(skill, skill.name, path, scripts), f"skills/{skill.name}"
        for number, case in enumerate(suite.cases, 1):
            files = {place: f"{lead}/{source}" for place, source in case.files.items()}
            own = whole.unique(f"{skill.name}.{case.id}", number)
            whole.cases.append(replace(case, id=own, files=files))
        whole.skill_files |= {place: f"{lead}/{src}" for place, src in suite.skill_files.items()}
        whole.warnings += [f"{lead}: {warning}" for warning in suite.warnings]
        whole.lost += suite.lost
        whole.answers += [
            p for p in suite.answers if not p.is_relative_to(skill.resolve() / "evals")
        ]
    if not whole.cases:
        raise InputError(
            f"{folder}: no evals were found in the plugin or its skills; name a file of cases "
            "with --evals FILE"
        )
    if len(set(whole.answers)) > 1:
        raise InputError(f"{folder}: its skills' cases lie in several places; choose with --evals")
    return whole
