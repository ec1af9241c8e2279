"""`install-skill`: puts governor's own skill where Codex or Claude Code looks."""

import os
import shutil
from pathlib import Path
from typing import Literal

from governor.formats.shipped import shipped
from governor.model.agent_kinds import AGENT_KINDS
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.skill_md import SKILL_FILE
from governor.seal.user_files import read_text

_CODEX_POLICY = "agents/openai.yaml"


def install_skill(agent: Literal["codex", "claude"], project: AnyPath | None = None) -> Path:
    """Install the skill for this user, or into a project, and return its folder.

    It is installed such that only an explicit call loads it.
    """
    folder = _skills_folder(agent, project) / "governor"
    files = _files_for(agent)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise InputError(f"{folder} exists, and is never overwritten; remove it first") from None
    try:
        for name, text in files.items():
            path = folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")
    except OSError:
        shutil.rmtree(folder)
        raise
    return folder


def _skills_folder(agent: Literal["codex", "claude"], project: AnyPath | None) -> Path:
    kind = AGENT_KINDS[agent]
    config = os.environ.get(kind.config_variable) if kind.config_variable else None
    if project is None and config:
        return Path(config, "skills")
    return Path(project or Path.home(), kind.skills_folder)


def _files_for(agent: Literal["codex", "claude"]) -> dict[str, str]:
    """Return the text of each file to install, with the agent's own switch against implicit loading.

    Claude Code's switch is a front matter key that the Agent Skills specification does not allow,
    so only its copy gets the key.
    """
    skill = read_text(shipped() / SKILL_FILE)
    key = AGENT_KINDS[agent].explicit_only_key
    if key:
        explicit_only = skill.replace("\n---\n", f"\n{key}: true\n---\n", 1)
        return {SKILL_FILE: explicit_only}
    return {SKILL_FILE: skill, _CODEX_POLICY: read_text(shipped() / _CODEX_POLICY)}
