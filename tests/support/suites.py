"""Writes a skill and its suite, and reads back the plan that `init` makes of them."""

import json

from governor.decision.text_checks import match
from tests.support.lab import SKILL
from tests.support.plans import read_plan

ASKS = {"prompt": "Which port?", "assertions": [{"type": "contains", "value": "7431"}]}


def write(lab, files):
    for name, content in files.items():
        lab.write(name, content if isinstance(content, str | bytes) else json.dumps(content))


def planned(lab, files, *words, skill="house-rules"):
    """The plan's cases, and the warnings on one line."""
    write(lab, {f"{skill}/SKILL.md": SKILL} | files)
    (lab.folder / "plan.toml").unlink(missing_ok=True)
    said = lab.governor("init", skill, *words).err
    return read_plan(lab.folder / "plan.toml").cases, " ".join(said.split())


def passes(checks, answer):
    return all(match(check, [answer.encode()]).passed for check in checks)
