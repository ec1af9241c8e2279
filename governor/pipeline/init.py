"""`init`: gives a new user something to start from."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from governor.formats.shipped import shipped
from governor.model.errors import InputError
from governor.model.layout import EXPERIMENTS, AnyPath
from governor.model.skill_md import SKILL_FILE
from governor.model.text import nearest
from governor.plans.flags import PlanFlags
from governor.plans.from_skill import skill_plan
from governor.plans.load import PLAN_FILE, skill_folder, subject_at
from governor.plans.plan_toml import parse_plan
from governor.runner.folders import is_occupied


@dataclass(frozen=True)
class Written:
    path: Path
    warnings: tuple[str, ...] = ()
    starter: bool = False


def new_plan_file(
    skill: AnyPath, output: AnyPath | None, find: Callable[[Path], Path | None] = skill_folder
) -> tuple[Path, Path]:
    """The skill's folder, or what else `find` takes, and where its plan will go."""
    file = Path(output or PLAN_FILE)
    file = file / PLAN_FILE if file.is_dir() else file
    if (folder := find(Path(skill))) is None:
        raise InputError(f"{skill} is no folder with a {SKILL_FILE}")
    if os.path.lexists(file):
        raise InputError(f"{file} exists; name another file with --output")
    return folder, file


def write_plan(
    skill: AnyPath, output: AnyPath | None = None, choices: PlanFlags | None = None
) -> Written:
    """Writes a commented plan.toml from the skill's evals, or a starter where it has none."""
    folder, file = new_plan_file(skill, output, subject_at)
    made = skill_plan(folder, file.parent, choices or PlanFlags(), to_edit=True)
    parse_plan(made.text, folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(made.text, "utf-8")
    return Written(file, made.warnings, made.is_starter)


def copy_example(name: str, output: AnyPath | None = None) -> Path:
    """Copies a shipped example into a new or empty folder, by default of its own name."""
    examples = sorted(path.name for path in (shipped() / "examples").iterdir() if path.is_dir())
    if name not in examples:
        raise InputError(f'there is no example "{name}"; {nearest(name, examples)}')
    folder = Path(output or name)
    if is_occupied(folder):
        raise InputError(f"{folder} exists; name a new or empty folder with --output")
    litter = shutil.ignore_patterns(EXPERIMENTS, "__pycache__")
    shutil.copytree(shipped() / "examples" / name, folder, ignore=litter, dirs_exist_ok=True)
    return folder
