"""Harbor's job folders: each trial has a folder with config.json and, once it ends, result.json."""

from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import Struct

from governor.importers.names import Setup, aliases_of, arms_of, fingerprint, labels, setting
from governor.importers.protocol import (
    ReadResults,
    ResultFormat,
    Sample,
    Wanted,
    choose_score,
    total_of,
)
from governor.importers.source import ResultFiles
from governor.model.text import counted


class _Agent(Struct, frozen=True):
    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    skills: list[str] = []
    mcp_servers: list[object] = []
    kwargs: dict[str, object] = {}


class _Task(Struct, frozen=True):
    path: str | None = None
    name: str | None = None
    source: str | None = None


class _Config(Struct, frozen=True):
    """A job's config.json has no `task`."""

    task: _Task | None = None
    agent: _Agent = _Agent()
    extra_instruction_paths: list[str] = []
    extra_instructions: list[str] = []


class _Usage(Struct, frozen=True):
    """The input includes cached tokens."""

    n_input_tokens: Decimal | None = None
    n_output_tokens: Decimal | None = None
    cost_usd: Decimal | None = None


class _Span(Struct, frozen=True):
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def seconds(self) -> Decimal | None:
        if self.started_at is None or self.finished_at is None:
            return None
        return round(Decimal(self.finished_at.timestamp() - self.started_at.timestamp()), 3)


class _Rewards(Struct, frozen=True):
    rewards: dict[str, Decimal | None] | None = None


class _Failure(Struct, frozen=True):
    exception_type: str = ""


class _Step(Struct, frozen=True):
    agent_result: _Usage | None = None
    agent_execution: _Span | None = None
    exception_info: _Failure | None = None


class _Result(_Step, frozen=True):
    task_name: str | None = None
    task_checksum: str | None = None
    config: _Config | None = None
    verifier_result: _Rewards | None = None
    reward_valid: bool | None = None
    step_results: list[_Step] | None = None
    started_at: str | None = None

    @property
    def rewards(self) -> dict[str, Decimal | None]:
        """Harbor may grade after a fault. Before it marked those, only a timeout was surely none."""
        steps = (self, *(self.step_results or ()))
        failures = {step.exception_info.exception_type for step in steps if step.exception_info}
        valid = (
            failures <= {"AgentTimeoutError"} if self.reward_valid is None else self.reward_valid
        )
        return (self.verifier_result.rewards or {}) if valid and self.verifier_result else {}


class _Trial(NamedTuple):
    folder: Path
    config: _Config
    task: _Task
    result: _Result

    @property
    def case(self) -> str:
        return self.task.name or PurePosixPath(self.task.path or self.result.task_name or "").name

    @property
    def setup(self) -> Setup:
        agent = self.config.agent
        extra = [*self.config.extra_instruction_paths, *self.config.extra_instructions]
        skills = "+".join(sorted(PurePosixPath(skill).name for skill in agent.skills))
        return {
            "agent": agent.name or agent.import_path or "",
            "model": agent.model_name or "",
            "skills": skills or "without_skill",
            "skill paths": setting("skills", sorted(agent.skills)),
            "mcp": setting("mcp", agent.mcp_servers),
            "instructions": setting("instructions", extra),
            **{f"kwarg {name}": setting(name, value) for name, value in agent.kwargs.items()},
        }


def _trials(source: ResultFiles) -> list[_Trial]:
    """Of one job, or of each job in a folder, in the order in which they began."""
    files = source.find(
        *(f"{up}/{name}.json" for up in ("*", "*/*") for name in ("config", "result"))
    )
    trials: dict[Path, _Trial] = {}
    for folder in sorted({file.parent for file in files}):
        if folder.parent in trials:
            continue
        ended, begun = folder / "result.json", folder / "config.json"
        has_ended = ended.is_file() and (source.data(ended).strip() or not begun.is_file())
        result = source.load(ended, _Result) if has_ended else _Result()
        config = result.config or (source.load(begun, _Config) if begun.is_file() else _Config())
        if config.task:
            trials[folder] = _Trial(folder, config, config.task, result)
    return sorted(trials.values(), key=lambda t: (not t.result.started_at, t.result.started_at))


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    trials = _trials(source)
    score, warnings = choose_score((n for t in trials for n in t.result.rewards), wanted, "reward")
    setups = [trial.setup for trial in trials]
    if (
        len(set(map(fingerprint, setups))) == 1
    ):  # Then the jobs differ in their copies of the tasks.
        setups = [{"job": trial.folder.parent.name} for trial in trials]
    arms = arms_of(setups)
    keys = _case_keys(trials, arms)
    cases = labels({key: key[0] for key in keys})
    samples = [
        _sample(source.name_of(trial.folder), cases[key], arm, trial.result, score)
        for trial, key, arm in zip(trials, keys, arms, strict=True)
    ]
    versions = {(key, t.result.task_checksum) for key, t in zip(keys, trials, strict=True)}
    if changed := sum(n > 1 for n in Counter(key for key, known in versions if known).values()):
        warnings.append(
            f"the files of {counted(changed, 'task')} differ between trials; they are paired by name"
        )
    names = [[trial.folder.parent.name, *trial.setup.values()] for trial in trials]
    return ReadResults(samples, warnings, aliases_of(arms, names))


def _case_keys(trials: list[_Trial], arms: list[str]) -> list[tuple[str, ...]]:
    """A task's name, and its dataset too where one arm ran that name from two datasets."""
    sources: dict[tuple[str, str], set[str | None]] = {}
    for trial, arm in zip(trials, arms, strict=True):
        sources.setdefault((trial.case, arm), set()).add(trial.task.source)
    shared = {case for (case, _), own in sources.items() if len(own) > 1}
    return [(t.case, t.task.source or "") if t.case in shared else (t.case,) for t in trials]


def _sample(where: str, case: str, arm: str, result: _Result, score: str) -> Sample:
    if (reward := result.rewards.get(score)) is None:
        return Sample(where, case, arm, None)
    steps = [result] if result.agent_result else result.step_results or [result]
    used = [step.agent_result or _Usage() for step in steps]
    return Sample(
        where,
        case,
        arm,
        None,
        reward,
        total_of(count for own in used for count in (own.n_input_tokens, own.n_output_tokens)),
        total_of(own.cost_usd for own in used),
        total_of((step.agent_execution or _Span()).seconds for step in steps),
    )


READER = ResultFormat(
    "harbor",
    "a job folder of Harbor, or a folder of jobs",
    lambda source: bool(_trials(source)),
    _read,
)
