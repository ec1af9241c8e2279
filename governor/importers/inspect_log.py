"""Reads Inspect's logs, as .eval or .json. A log has one task and one model, so it is one arm."""

import io
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import dropwhile
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from governor.formats.convert import convert
from governor.importers.names import (
    Setup,
    aliases_of,
    fingerprint,
    name_arms,
    setting,
    unique_labels,
)
from governor.importers.protocol import (
    LETTERS,
    ReadResults,
    ResultFormat,
    Sample,
    Wanted,
    choose_score,
    total_of,
)
from governor.importers.source import ResultFiles, decode
from governor.model import limits
from governor.model.text import counted, one_line
from governor.seal.user_files import read_bytes

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_WORDS = {"yes": Decimal(1), "true": Decimal(1), "no": Decimal(0), "false": Decimal(0)}
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_EVAL_KEY = re.compile(rb'"eval"\s*:\s*\{')


class _Usage(Struct, frozen=True):
    total_tokens: Decimal | None = None
    total_cost: Decimal | None = None


class _Event(Struct, frozen=True):
    event: str = ""
    type: object = None
    cache: object = None
    output: object = None


class _Output(Struct, frozen=True):
    usage: _Usage | None = None


class _Score(Struct, frozen=True):
    value: object = None


class _Sample(Struct, frozen=True):
    id: int | str
    epoch: int = 1
    input: object = None
    scores: dict[str, _Score] | None = None
    model_usage: dict[str, _Usage] = {}
    working_time: Decimal | None = None
    total_time: Decimal | None = None
    error: object = None
    invalidation: object = None
    events: list[_Event] = []


class _Dataset(Struct, frozen=True):
    sample_ids: list[int | str] | None = None


class _Config(Struct, frozen=True):
    epochs: int | None = None


class _Eval(Struct, frozen=True):
    task: str
    model: str
    task_id: str = ""
    created: str = ""
    task_args: dict[str, object] = {}
    solver: str | None = None
    model_generate_config: dict[str, object] = {}
    tags: list[str] | None = None
    metadata: dict[str, object] | None = None
    dataset: _Dataset = _Dataset()
    config: _Config = _Config()


class _Plan(Struct, frozen=True):
    steps: list[object] = []
    config: dict[str, object] = {}


class _Header(Struct, frozen=True):
    eval: _Eval
    status: str = "started"
    plan: _Plan = _Plan()
    samples: list[_Sample] | None = None


class _Outcome(NamedTuple):
    """What is kept of a sample. `prompt` is a fingerprint of its input."""

    prompt: str | None = None
    values: dict[str, object] = {}
    tokens: Decimal | None = None
    usd: Decimal | None = None
    seconds: Decimal | None = None


_Outcomes = dict[tuple[str, int], _Outcome]  # By sample id and epoch.


class _Log(NamedTuple):
    file: Path
    eval: _Eval
    plan: _Plan
    samples: _Outcomes

    @property
    def identity(self) -> object:
        """What a log shares with its retry, which also holds the samples that it did not rerun."""
        return self.eval.task_id or self.file, self.eval.task, self.eval.model

    def setup(self, *, with_task: bool) -> Setup:
        arguments = self.eval.task_args | self.eval.model_generate_config | self.plan.config
        metadata = self.eval.metadata or {}
        return {
            "model": self.eval.model,
            "task": self.eval.task if with_task else "",
            "solver": self.eval.solver or "",
            **{f"given {name}": setting(name, value) for name, value in arguments.items()},
            "steps": setting("solver", self.plan.steps),
            "tags": "+".join(sorted(self.eval.tags or ())),
            **{f"note {name}": setting(name, value) for name, value in metadata.items()},
        }

    def other_names(self) -> list[str]:
        return [self.file.stem, self.file.parent.name, *self.setup(with_task=True).values()]


def _log_files(source: ResultFiles) -> list[Path]:
    if not source.is_folder:
        is_eval = source.path.suffix.lower() == ".eval"
        is_log = is_eval or isinstance(source.top_level.get("eval"), dict)
        return [source.path] if is_log else []
    found = source.find("*.eval", "*/*.eval", "*.json", "*/*.json")
    files = [file for file in found if file.is_file()]
    logs = [file for file in files if file.suffix == ".eval" or _is_json_log(file)]
    if not logs:
        return []
    for file in files:
        if not file.stat().st_size:
            name = source.name_of(file)
            raise ValueError(f"{name} is empty, and may be a lost log; move it away")
    return logs


def _is_json_log(file: Path) -> bool:
    if file.name in ("logs.json", "listing.json"):  # These repeat the logs' headers.
        return False
    return bool(_EVAL_KEY.search(read_bytes(file, limits.LOG_BYTES)))


def _read_log(source: ResultFiles, file: Path) -> _Log:
    name = source.name_of(file)
    if file.suffix.lower() == ".eval":
        header, samples = _unpack_eval(source.data(file), name)
    else:
        header = source.load(file, _Header)
        samples = _outcomes(header.samples or ())
    if header.status == "success" and not samples:
        raise ValueError(f"{name} has no samples; run it without --no-log-samples")
    if header.status != "success":  # The samples that never ended are trials without a score.
        ids = header.eval.dataset.sample_ids or ()
        epochs = header.eval.config.epochs or 1
        if len(ids) * epochs > limits.TRIALS:
            raise ValueError(f"{name} is over the limit of {limits.TRIALS:,} trials")
        planned = {(str(id), n): _Outcome() for id in ids for n in range(1, epochs + 1)}
        samples = planned | samples
    return _Log(file, header.eval, header.plan, samples)


def _unpack_eval(data: bytes, name: str) -> tuple[_Header, _Outcomes]:
    """Return the header and the samples in a .eval zip. Of two equal names, the later one counts."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            largest = max(sizes.values(), default=0)
            if largest > limits.LOG_BYTES or sum(sizes.values()) > limits.OBJECT_BYTES:
                raise ValueError(f"{name} unpacks to over the limit of {limits.LOG_BYTES:,} bytes")
            # A log that was cut off has no header.json.
            start = "header.json" if "header.json" in sizes else "_journal/start.json"
            header = decode(archive.read(start), _Header, f"{name}, {start}")
            samples = (
                decode(archive.read(member), _Sample, f"{name}, {member}")
                for member in sizes
                if member.startswith("samples/") and member.endswith(".json")
            )
            return header, _outcomes(samples)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, KeyError, RuntimeError) as error:
        raise ValueError(f"{name} is not a whole log of Inspect: {error}") from None


def _outcomes(samples: Iterable[_Sample]) -> _Outcomes:
    return {(str(sample.id), sample.epoch): _outcome(sample) for sample in samples}


def _outcome(sample: _Sample) -> _Outcome:
    asked = sample.input
    if isinstance(asked, list):  # Only the content is compared: a message's id differs in each run.
        contents = [message.get("content") for message in asked if isinstance(message, dict)]
        asked = contents[-1:]
    prompt = fingerprint(asked)
    if sample.error or sample.invalidation:
        return _Outcome(prompt)
    values = dict(_flat_scores(sample.scores or {}))

    calls = [event for event in sample.events if event.event == "model"]
    scoring = dropwhile(lambda event: event.type != "scorer", sample.events)
    grader_calls = [event for event in scoring if event.event == "model"]
    solver_calls = calls[: len(calls) - len(grader_calls)]
    if any(call.cache == "read" for call in solver_calls):  # What it would have cost is unknown.
        return _Outcome(prompt, values)

    # Inspect's usage includes the grading model's, which is not a cost of the arm.
    tokens = total_of(usage.total_tokens for usage in sample.model_usage.values())
    usd = total_of(usage.total_cost for usage in sample.model_usage.values())
    grading = _paid_usage(grader_calls)
    if tokens:
        tokens -= sum(usage.total_tokens or 0 for usage in grading)
    if usd:
        usd -= sum(usage.total_cost or 0 for usage in grading)
    seconds = sample.working_time or sample.total_time
    return _Outcome(prompt, values, tokens=tokens, usd=usd, seconds=seconds)


def _paid_usage(calls: list[_Event]) -> list[_Usage]:
    outputs = [convert(call.output or {}, _Output) for call in calls if call.cache != "read"]
    return [output.usage for output in outputs if output.usage]


def _flat_scores(scores: dict[str, _Score]) -> Iterator[tuple[str, object]]:
    """Yield each score by name. One with several values gives SCORER.KEY for each."""
    for name, score in scores.items():
        if isinstance(score.value, dict):
            for key, value in score.value.items():
                yield f"{name}.{key}", value
        elif score.value is not None:
            yield name, score.value


def _as_score(value: object, where: str) -> Decimal | None:
    if value is None:
        return None
    if isinstance(value, int | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(value)
    text = str(value)
    if text in LETTERS:
        return LETTERS[text]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    raise ValueError(f'{where}: score "{one_line(text, 40)}" is not C, P, I, N or a number')


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    every_log = [_read_log(source, file) for file in _log_files(source)]
    every_log.sort(key=lambda log: log.eval.created)
    latest = {log.identity: log for log in every_log}
    logs = list(latest.values())
    if len(logs) == 1:
        raise ValueError("one log of Inspect is one arm; import a folder with a log of each arm")
    outcomes = [outcome for log in logs for outcome in log.samples.values()]
    score, warnings = choose_score((name for each in outcomes for name in each.values), wanted)
    retried = len(every_log) - len(logs)
    if retried:
        warnings.append(f"passed over: {counted(retried, 'log')} that a later retry replaces")

    by_task = _tasks_are_suites(logs)
    suites = [log.eval.task if by_task else "" for log in logs]
    arms = name_arms([log.setup(with_task=not by_task) for log in logs], suites)
    if len(set(arms)) == 1:
        arms = name_arms([{"file": source.name_of(log.file).rpartition(".")[0]} for log in logs])
        warnings.append("the logs have the same settings, so each file is an arm")
    keys = [(suite, id) for log, suite in zip(logs, suites, strict=True) for id, _ in log.samples]
    cases = unique_labels({key: " ".join(key) for key in keys})

    samples = []
    prompts: dict[str, set[str]] = defaultdict(set)
    for log, suite, arm in zip(logs, suites, arms, strict=True):
        for id, epoch in sorted(log.samples, key=itemgetter(1)):
            outcome = log.samples[id, epoch]
            where = f"{source.name_of(log.file)}, sample {id}, epoch {epoch}"
            sample = Sample(
                where=where,
                case=cases[suite, id],
                arm=arm,
                repeat=None,
                score=_as_score(outcome.values.get(score), where),
                tokens=outcome.tokens,
                usd=outcome.usd,
                seconds=outcome.seconds,
            )
            samples.append(sample)
            if outcome.prompt:
                prompts[sample.case].add(outcome.prompt)
    changed = sum(len(versions) > 1 for versions in prompts.values())
    if changed:
        warnings.append(
            f"the input of {counted(changed, 'sample')} differs between logs; they are paired by id"
        )
    return ReadResults(samples, warnings, aliases_of(arms, [log.other_names() for log in logs]))


def _tasks_are_suites(logs: list[_Log]) -> bool:
    """Return whether the tasks hold different cases, each run in several ways, or else are arms."""
    setups_by_task: dict[str, set[str]] = defaultdict(set)
    tasks_by_sample: dict[tuple[str, str], set[str]] = defaultdict(set)
    for log in logs:
        setups_by_task[log.eval.task].add(fingerprint(log.setup(with_task=False)))
        for (id, _), outcome in log.samples.items():
            if outcome.prompt:
                tasks_by_sample[id, outcome.prompt].add(log.eval.task)
    tasks_overlap = any(len(tasks) > 1 for tasks in tasks_by_sample.values())
    setups_vary = any(len(setups) > 1 for setups in setups_by_task.values())
    return len(setups_by_task) > 1 and setups_vary and not tasks_overlap


READER = ResultFormat(
    name="inspect",
    description="a folder of Inspect's .eval or .json logs",
    recognises=lambda source: bool(_log_files(source)),
    read=_read,
)
