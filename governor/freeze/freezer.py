"""Freezes all that a plan names, and builds the starting tree of each case in each arm."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from governor.decision.starts import entry_of
from governor.formats.plugin import read_plugin
from governor.formats.skill_md import parse_skill
from governor.formats.subagent import parse_subagent, require_usable
from governor.freeze import references
from governor.freeze.agent_files import frozen_words, require_launchable
from governor.freeze.credentials import Scan
from governor.freeze.gitignore import Patterns
from governor.freeze.past_results import answers_in, is_evals
from governor.freeze.skill_copies import SkillCopies
from governor.freeze.sources import Source, SourceError, some
from governor.freeze.starting_trees import with_starts
from governor.model import limits
from governor.model.additions import Hook, Server
from governor.model.agent import Agent
from governor.model.cases import Case, Skill, Workspace
from governor.model.codec import encode
from governor.model.errors import InputError
from governor.model.frozen import Frozen, Input, Role
from governor.model.layout import EXPERIMENTS
from governor.model.plan import Plan
from governor.model.skill_md import SKILL_FILE, SKILL_PARTS
from governor.model.text import as_text
from governor.packets.added_terms import added_names
from governor.seal.batch import Batch
from governor.seal.capture import require_depth
from governor.seal.files import describe
from governor.seal.tree import (
    EMPTY,
    FILE,
    LINK,
    Entry,
    Survey,
    graft,
    lookup,
    put_node,
    shown,
    walk,
)

_SKILL_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".opencode/skills")


class Freezer:
    """`base` is the folder that the plan's paths start from. `warnings` gathers what to tell.

    `isolated` gathers the places that hold a skill or an answer. They are left out of any
    workspace that contains them, and hidden from trials. `aliases` lets a plan that was made
    from flags name its inputs by role, so that no path of this machine is sealed.
    """

    def __init__(
        self,
        batch: Batch,
        base: Path,
        secrets: Mapping[str, str],
        experiment: Path | None = None,
        plan_file: Path | None = None,
        aliases: Mapping[str, Path] | None = None,
    ) -> None:
        self._aliases = aliases or {}
        self._batch, self._base, self._secrets = batch, base, secrets
        self._experiment = experiment.resolve() if experiment else None
        self._inputs: dict[str, Input] = {}
        self._survey = Survey(batch)
        self.isolated: set[Path] = {plan_file.resolve()} if plan_file else set()
        self.warnings: list[str] = []

    def freeze(self, plan: Plan) -> Frozen:
        Scan(self._secrets).refuse_secrets(encode(plan), b"the plan")
        put_node(self._batch, {})
        # Before any skill, because an earlier version of one holds the same answers.
        skills = (
            s for arm in plan.arms.values() for s in (*arm.skill_sources, *arm.plugin_sources)
        )
        self.isolated |= {self.place(each).resolve() for skill in skills for each in skill.answers}
        for role, agent in plan.agents.items():
            if agent.traits.runs_command:
                edits = self._words(role, role, agent)
                tree = graft(self._batch, EMPTY, edits)
                self._inputs[f"tools:{role}"] = Input(tree, True, len(edits))
        if plan.review and plan.review.rubric:
            self._text("review", "rubric", plan.review.rubric)
        for case in plan.cases:
            self._case(case)
        for name, arm in plan.arms.items():
            where = f'arm "{name}"'
            names = [self._skill(where, skill).name for skill in arm.skill_sources]
            if len(set(names)) < len(names):
                raise InputError(f"{where}: two of its skills have the same name")
            for program in arm.programs:
                self._words(where, f"arms.{name}", program)
            for plugin in arm.plugin_sources:
                self._plugin(where, plugin)
            for source in arm.subagents:
                self._subagent(where, source)
            for source in arm.files.values():
                self._anything(where, "file", source)
            for hidden in filter(None, (stage.hidden for stage in arm.stages)):
                self._hidden(where, hidden)
            for saved in filter(None, (stage.save_as for stage in arm.stages)):
                require_depth(os.fsencode(saved))
        for case in plan.cases:
            if case.source:
                self._workspace(f'case "{case.id}"', case.source, plan)
        frozen = with_starts(self._batch, Frozen(plan, self._inputs), self._survey)
        self.warnings += references.lacking(self._batch, frozen, self.place)
        return frozen

    def _case(self, case: Case) -> None:
        where = f'case "{case.id}"'
        if case.prompt_file:
            self._text(where, "prompt", case.prompt_file)
        for source in case.files.values():
            self._anything(where, "case-file", source)
        for hidden in filter(None, (case.reference, *(check.hidden for check in case.checks))):
            self._hidden(where, hidden)

    def place(self, source: str) -> Path:
        return self._base / self._aliases.get(source, os.path.expanduser(source))

    @contextmanager
    def _reading(self, where: str, source: str) -> Iterator[Path]:
        """Gives the source's place, and puts the plan's words before any error in reading it."""
        path = self.place(source)
        source = path.resolve().name if source == "." else str(self._aliases.get(source, source))
        try:
            if "\0" in source or not source:
                raise SourceError("is not a path")
            if self._experiment and self._experiment.is_relative_to(path.resolve()):  # noqa: SIM102
                if EXPERIMENTS not in self._experiment.relative_to(path.resolve()).parts:
                    raise SourceError("holds the output folder; choose an --output outside it")
            yield path
        except InputError as error:
            joint = " " if isinstance(error, SourceError) else ": "
            raise InputError(f"{where}: {source}{joint}{error}") from None
        except OSError as error:
            failed = Path(os.fsdecode(error.filename)) if error.filename else None
            if failed is None or (
                self._experiment and failed.resolve().is_relative_to(self._experiment)
            ):
                raise
            inner = failed.relative_to(path) if failed.is_relative_to(path) else ""
            joint = " " if isinstance(error, FileNotFoundError) else ": "
            raise InputError(f"{where}: {Path(source, inner)}{joint}{describe(error)}") from None

    def _text(self, where: str, role: Role, source: str) -> None:
        with self._reading(where, source) as path:
            if path.stat().st_size > limits.TEXT_BYTES:
                raise SourceError(f"is over the limit of {limits.TEXT_BYTES:,} bytes")
            given = Source(self._batch, path, self._secrets).as_file()
            if not as_text(self._batch.read(given.digest), f"the {role}").strip():
                raise SourceError("is empty")
        if role == "rubric":
            self.isolated.add(path.resolve())
        self._inputs[f"{role}:{source}"] = given

    def _anything(self, where: str, role: Role, source: str) -> Input:
        """A file, or a whole folder with no regard to .gitignore."""
        if (key := f"{role}:{source}") not in self._inputs:
            with self._reading(where, source) as path:
                reader = Source(self._batch, path, self._secrets)
                self._inputs[key] = reader.as_folder(False) if path.is_dir() else reader.as_file()
        return self._inputs[key]

    def _hidden(self, where: str, source: str) -> None:
        """Always a tree, to lay over the workspace: a single file goes to its root."""
        given = self._anything(where, "hidden", source)
        if not given.tree:
            tree = graft(self._batch, EMPTY, {os.fsencode(Path(source).name): entry_of(given)})
            self._inputs[f"hidden:{source}"] = replace(given, digest=tree, tree=True)
        self.isolated.add(self.place(source).resolve())

    def _words(
        self, where: str, role: str, owner: Agent | Server | Hook
    ) -> dict[bytes, Entry | None]:
        """Freezes the files of a command, and returns each with its place among the tools."""
        edits: dict[bytes, Entry | None] = {}
        for word, place in frozen_words(owner, self._base).items():
            with self._reading(where, word) as path:
                reader = Source(self._batch, path, self._secrets)
                given = reader.as_folder(False) if path.is_dir() else reader.as_file()
                if word == owner.command[0]:
                    require_launchable(path)
            self._inputs[f"tools:{role}:{word}"] = replace(given, name=place)
            edits[os.fsencode(place)] = entry_of(given)
        return edits

    def _plugin(self, where: str, plugin: Skill) -> None:
        """The whole folder less the evals and earlier results, its own and its skills'."""
        with self._reading(where, plugin.path) as path:
            if not stat.S_ISDIR(path.stat().st_mode):
                raise SourceError("is a file; name the plugin's folder")
            omit = self._within(path) | answers_in(path, plugin.rev)
            for skill in (file.parent for file in path.glob(f"skills/*/{SKILL_FILE}")):
                lead = os.fsencode(skill.relative_to(path)) + b"/"
                omit |= {lead + inner for inner in answers_in(skill, plugin.rev)}
            reader = Source(self._batch, path, self._secrets, (), plugin.allow, omit)
            given = reader.as_commit(plugin.rev) if plugin.rev else reader.as_folder()
            name = read_plugin(self._batch, given.digest).name
        self.isolated.add(path.resolve())
        self._inputs[f"plugin:{plugin.label}"] = replace(given, name=name)

    def _subagent(self, where: str, source: str) -> None:
        self._text(where, "subagent", source)
        given = self._inputs[f"subagent:{source}"]
        with self._reading(where, source) as path:
            subagent = parse_subagent(as_text(self._batch.read(given.digest), source), source)
            require_usable(subagent)
        self.isolated.add(path.resolve())
        self._inputs[f"subagent:{source}"] = replace(given, name=subagent.name)

    def _skill(self, where: str, skill: Skill) -> Input:
        """The whole folder less evals/ and earlier results, which hold the answers."""
        if (key := f"skill:{skill.label}") in self._inputs:
            return self._inputs[key]
        with self._reading(where, skill.path) as path:
            allowed = Patterns(skill.allow)
            answers = answers_in(path, skill.rev) if path.is_dir() else set()
            past = {p for p in answers if not is_evals(p) and not allowed.matches(p, True)}
            omit = self._within(path) | past | set(filter(is_evals, answers))
            reader = Source(self._batch, path, self._secrets, (), skill.allow, omit)
            if skill.rev:
                given = reader.as_commit(skill.rev, follow=True)
            elif path.is_dir():
                given = reader.as_folder()
            else:
                given = reader.as_file()
                tree = graft(self._batch, EMPTY, {SKILL_FILE.encode(): entry_of(given)})
                given = replace(given, digest=tree, tree=True)
                if any((path.parent / name).is_dir() for name in SKILL_PARTS):
                    self.warnings.append(
                        f"skill {skill.label}: only this file is delivered; name its folder to "
                        "deliver the rest"
                    )
            entry = lookup(self._batch, given.digest, SKILL_FILE)
            if entry is None or entry.kind != FILE:
                raise SourceError(
                    f"has no file {SKILL_FILE}" + (f" at {skill.rev}" if skill.rev else "")
                )
            if entry.size > limits.TEXT_BYTES:
                raise SourceError(f"has a {SKILL_FILE} over {limits.TEXT_BYTES:,} bytes")
            home = path.resolve() if path.is_dir() else path.resolve().parent
            text = parse_skill(as_text(self._batch.read(entry.digest), SKILL_FILE), home.name)
        given = replace(given, name=text.name)
        label = given.called(skill.label)
        if left := sorted(past.intersection(reader.omitted)):
            self.warnings.append(
                f"skill {label}: earlier answers and grades are left out: {some(left)}"
            )
        if text.fault:
            self.warnings.append(
                f"skill {label}: {SKILL_FILE} {text.fault}, so Codex or Claude Code may drop it"
            )
        for inner, link in walk(self._batch, given.digest):
            reach = os.path.normpath(os.path.join(os.path.dirname(inner), link.target))
            if link.kind == LINK and reach.startswith((b"/", b"..")):
                self.warnings.append(f"skill {label}: the link {shown(inner)} leads out of it")
        self.isolated.add(path.resolve())
        self._inputs[key] = given
        return self._inputs[key]

    def _workspace(self, where: str, workspace: Workspace, plan: Plan) -> None:
        if (key := f"workspace:{workspace.label}") in self._inputs:
            return
        names = [i.name for k, i in self._inputs.items() if k.startswith("skill:")]
        known = Frozen(plan, self._inputs)
        names += [name for arm in plan.arms for name in added_names(self._batch, known, arm)[0]]
        with self._reading(where, workspace.path or workspace.git or "") as path:
            omit = self._within(path)
            omit |= {f"{place}/{name}".encode() for place in _SKILL_FOLDERS for name in names}
            reader = Source(
                self._batch, path, self._secrets, workspace.exclude, workspace.allow, omit
            )
            users = (case for case in plan.cases if case.source == workspace)
            reader.scan.sought = {text.encode() for case in users for text in case.expected}
            if workspace.git:
                given = reader.as_commit(workspace.rev, workspace.require_clean)
            else:
                given = reader.as_folder(require_clean=workspace.require_clean)
            if path.resolve() in self.isolated:
                raise SourceError("is also a skill or a hidden folder, which every arm would see")
        self._survey.nodes |= reader.survey.nodes
        copies = SkillCopies(self._batch, known).in_workspace(given.digest)
        if copies:
            extent = self._survey.measure(
                tree := graft(self._batch, given.digest, dict.fromkeys(copies))
            )
            given = replace(given, digest=tree, files=extent.files, size=extent.size)
        notes = [
            f"{shown(inner)} is left out, because it holds a skill under test or answers"
            for inner in dict.fromkeys(reader.omitted + copies)
        ]
        notes += [
            f'the expected answer "{text.decode()}" can be read in {shown(inner)}'
            for text, inner in reader.scan.findings.found.items()
            if lookup(self._batch, given.digest, inner)
        ]
        if not given.files:
            notes.append("it has no files" + (f" at {workspace.rev}" if workspace.git else ""))
        self.warnings += [f"workspace {workspace.label}: {note}" for note in notes + reader.notes]
        self._inputs[key] = given

    def _within(self, path: Path) -> set[bytes]:
        here = path.resolve()
        return {os.fsencode(p.relative_to(here)) for p in self.isolated if p.is_relative_to(here)}
