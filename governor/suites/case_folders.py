"""Reads the case folders of `claude plugin eval`: a prompt.md or a case.yaml, and graders."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from governor.formats.yaml_data import parse_data
from governor.model.cases import Case
from governor.model.errors import InputError
from governor.model.skill_md import FRONT_MATTER, body_of
from governor.seal.files import read_text
from governor.suites.graders import Graders, skills_sought
from governor.suites.suite import (
    AbsentError,
    Caveat,
    Suite,
    SuiteEntry,
    UnsupportedError,
    as_list,
    as_table,
    data_in,
)

CASE_FILES = ("prompt.md", "case.yaml")

_TASK_FILES = ("task.toml", "Dockerfile", "environment/Dockerfile")
_NO_CASES = ("results", "mocks", "node_modules", "files", "fixtures")
_DEEPEST = 4
_READ = {"name", "tags", "prompt", "graders", "scaffold_script", "add_dirs"}
_LABELS = {"schema_version", "description", "expected_outcome", "plugins"}
_LIMITS = {"runs", "model", "max_turns", "timeout_seconds", "allowed_tools"}
_OWN_PLACE = re.compile(r"\$\{?0|BASH_SOURCE|\$\{?(CLAUDE_PLUGIN|EVAL_)")


def case_folders(top: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """Also the tasks that run in a container, so that they can be counted."""
    if any(os.path.isfile(top / name) for name in CASE_FILES) or (
        depth < _DEEPEST and _is_task(top)
    ):
        yield top
    elif depth and os.path.isdir(top) and os.access(top, os.R_OK):
        for inner in sorted(top.iterdir()):
            if not inner.name.startswith(".") and inner.name not in _NO_CASES:
                yield from case_folders(inner, depth - 1)


def _is_task(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _TASK_FILES)


def plugin_evals(folder: Path) -> Path | None:
    """The folder of cases that a plugin's manifest names in the place of evals/."""
    try:
        manifest = json.loads(read_text(folder / ".claude-plugin/plugin.json"))
        named = Path(manifest["experimental"]["evals"])
    except (InputError, OSError, ValueError, LookupError, TypeError):
        return None
    return None if named.is_absolute() or ".." in named.parts or not named.parts else folder / named


class CaseFolders(Suite):
    """`scripts` lets a case's own script set its workspace up, in a plan that its author will read."""

    scripts = False

    def entries(self) -> Iterator[SuiteEntry]:
        if self.skill.resolve().is_relative_to(self.path.resolve()):
            raise ValueError("it holds the skill too; name the folder of the cases alone")
        if mocks := len(list(self.path.glob("mocks/*/*.md"))):
            self.warn(
                f"its mocks of MCP tools are not served, so no case can call them ({mocks:,})"
            )
        for folder in case_folders(self.path):
            fields = _fields(folder)
            graders = list(_graders(folder, fields))
            groups = folder.relative_to(self.path).parts
            owners = skills_sought(graders, self.names) | (self.names & {g.lower() for g in groups})
            name = str(fields.get("name") or "-".join(groups) or folder.resolve().name)
            yield SuiteEntry(name, owners, partial(self._case, folder, fields, graders))

    def _case(
        self, folder: Path, fields: dict[str, object], given: list[dict[str, object]], name: str
    ) -> Iterator[Case]:
        if not any((folder / each).is_file() for each in CASE_FILES) or (
            not given and _is_task(folder)
        ):
            raise UnsupportedError("the container of its Dockerfile")
        if odd := [key for key in fields if fields[key] and key not in _READ | _LABELS | _LIMITS]:
            raise UnsupportedError(f'"{odd[0]}"')
        if (folder / "mocks").is_dir():
            raise UnsupportedError("mocks of MCP tools")
        if not isinstance(prompt := fields.get("prompt"), str) or not prompt.strip():
            raise AbsentError("it has no prompt.md with a text, and no execution.prompt")
        if not given:
            raise AbsentError("it has no graders")
        files = dict(self._readable(folder, str(each)) for each in as_list(fields.get("add_dirs")))
        setup = self._setup(folder, fields.get("scaffold_script"))
        graders = Graders(self.names, setup or "", files)
        found = [each for grader in given for each in graders.read(grader)]
        if limits := ", ".join(sorted(fields.keys() & _LIMITS)):
            found.append(Caveat(f"the audit's own settings stand in for {limits}"))
        if files:
            found.append(Caveat("add_dirs are copied into the workspace"))
        checks, lines = self.sort(name, found)
        yield Case(
            name,
            prompt,
            files=files,
            setup=setup,
            tags=tuple(map(str, as_list(fields.get("tags")))),
            checks=checks,
            checklist=lines,
            outputs=tuple(dict.fromkeys(graders.outputs)),
            should_trigger=graders.trigger,
            scored=bool(checks or lines) or graders.trigger is None,
        )

    def _readable(self, folder: Path, name: str) -> tuple[str, str]:
        place = _inside(folder, name)
        inner = place.relative_to(folder.resolve())
        if inner.parts[:1] in ((), ("graders",), ("case.yaml",)):
            raise UnsupportedError("a folder that holds its graders")
        return inner.as_posix(), self.from_skill(place)

    def _setup(self, folder: Path, name: object) -> str | None:
        if not name:
            return None
        is_inline = re.search(r"\s", str(name)) and not os.path.isfile(folder / str(name))
        script = str(name) if is_inline else read_text(_inside(folder, str(name)))
        if _OWN_PLACE.search(script):
            raise UnsupportedError("a scaffold_script that reads the files beside it")
        if not self.scripts:
            raise UnsupportedError(
                "its scaffold_script, which runs only from the plan that `governor init` writes"
            )
        return f"bash -c {shlex.quote(script)}"


def _inside(folder: Path, name: str) -> Path:
    if not (place := (folder / name).resolve()).is_relative_to(folder.resolve()):
        raise UnsupportedError("a file outside its folder")
    if not place.exists():
        raise AbsentError(f"{name} does not exist")
    return place


def _fields(folder: Path) -> dict[str, object]:
    """Those of case.yaml in one table, with those of prompt.md over them."""
    fields: dict[str, object] = {}
    if (file := folder / "case.yaml").is_file():
        fields = as_table(data_in(file), f"{folder.name}/case.yaml")
        for part in ("execution", "context"):
            fields |= as_table(fields.pop(part, None), f"{folder.name}/case.yaml: {part}")
    if (file := folder / "prompt.md").is_file():
        fields |= _page(file, "prompt")
    return fields


def _graders(folder: Path, fields: Mapping[str, object]) -> Iterator[dict[str, object]]:
    yield from (
        as_table(each, f"{folder.name}: a grader") for each in as_list(fields.get("graders"))
    )
    for file in sorted(folder.glob("graders/*")):
        if file.is_file() and not file.name.startswith("."):
            yield _page(file, "body") if file.suffix.lower() == ".md" else {"type": file.suffix}


def _page(file: Path, body: str) -> dict[str, object]:
    """The front matter, and any text below it under the key `body`."""
    text = read_text(file)
    try:
        front = FRONT_MATTER.match(text)
        fields = as_table(parse_data(front[1], ".yaml") if front else None, "the front matter")
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None
    return fields | ({body: rest} if (rest := body_of(text).strip()) else {})
