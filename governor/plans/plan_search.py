"""Finds the plan.toml that a skill already has: in its folder, or where `init` wrote it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from governor.model import limits
from governor.model.plan import Plan
from governor.plans.flags import PlanFlags
from governor.plans.plan_toml import read_toml, read_written_plan
from governor.plans.subjects import Subject, tested_paths
from governor.seal.user_files import read_text

PLAN_FILE = "plan.toml"


class PlanSearch(NamedTuple):
    """The subject's own plan, if it has one, and a warning for each other plan that tests it."""

    file: Path | None
    warnings: tuple[str, ...] = ()


def find_plan(subject: Subject, flags: PlanFlags) -> PlanSearch:
    """Look for the subject's plan in its folder, then beside it, then in the working directory.

    A plan outside its folder counts only if it tests this subject and nothing else. One with another
    name is another study, so it gives way to an agent that the flags choose.
    """
    inside = subject.path / PLAN_FILE
    if os.path.lexists(inside) and not _is_for_another_tool(inside):
        return PlanSearch(inside)
    real = subject.path.resolve()
    warnings = []
    for folder in dict.fromkeys([real.parent, Path.cwd()]):
        file = folder / PLAN_FILE
        plan = _plan_that_names(real, file)
        if plan is None:
            continue
        tested = tested_paths(plan, folder)
        if tested == [real] and (flags.agent is None or plan.name == subject.name):
            return PlanSearch(Path(os.path.relpath(file)))
        if real in tested:
            warnings.append(
                f"{describe_plan(file, subject)} tests it too, and is not used; to use it, audit "
                "that file"
            )
    return PlanSearch(None, tuple(warnings))


def describe_plan(file: Path, subject: Subject) -> str:
    """Say where a plan was found. Warnings are sealed, so this holds no path of this machine."""
    folder = file.parent.resolve()
    if folder == subject.path.resolve():
        return f"the {PLAN_FILE} in {subject.name}"
    if folder == subject.path.resolve().parent:
        return f"the {PLAN_FILE} beside {subject.name}"
    return f"the working directory's {PLAN_FILE} for {subject.name}"


def _is_for_another_tool(file: Path) -> bool:
    """Return whether a file has keys, and none that only a plan of ours has."""
    keys = read_toml(file).keys()
    return bool(keys) and keys.isdisjoint({"arms", "cases", "agent", "decision", "budget"})


def _plan_that_names(subject: Path, file: Path) -> Plan | None:
    """Return the plan in a file whose text names the subject. A mistake in it is then an error.

    So is a file that cannot be read, since it may hold the subject's budget.
    """
    if not os.path.lexists(file) or file.is_dir():
        return None
    text = read_text(file, limits.PLAN_BYTES)
    as_path = rf"""["'/]{re.escape(subject.name)}["'/]"""
    if "arms" not in text or not re.search(as_path, text):
        return None
    return read_written_plan(file).plan
