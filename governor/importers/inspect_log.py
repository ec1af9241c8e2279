"""Inspect's logs, as .eval or as .json. A log has one task and one model, so arms take several."""

import io
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from governor.formats.convert import convert
from governor.importers.names import Setup, aliases_of, arms_of, fingerprint, labels, setting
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
from governor.seal.files import read_bytes

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_WORDS = {"yes": Decimal(1), "true": Decimal(1), "no": Decimal(0), "false": Decimal(0)}
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_OPENING = re.compile(rb'"eval"\s*:\s*\{')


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


class _Ended(NamedTuple):
    """What is kept of a sample."""

    prompt: str | None = None
    values: dict[str, object] = {}
    costs: tuple[Decimal | None, Decimal | None, Decimal | None] = (None, None, None)


class _Log(NamedTuple):
    file: Path
    eval: _Eval
    plan: _Plan
    samples: dict[tuple[str, int], _Ended]

    @property
    def identity(self) -> object:
        """A retry has the same, and holds the samples that it did not run again."""
        return self.eval.task_id or self.file, self.eval.task, self.eval.model

    def setup(self, with_task: bool) -> Setup:
        own = self.eval
        given = own.task_args | own.model_generate_config | self.plan.config
        return {
            "model": own.model,
            "task": own.task if with_task else "",
            "solver": own.solver or "",
            **{f"given {name}": setting(name, value) for name, value in given.items()},
            "steps": setting("solver", self.plan.steps),
            "tags": "+".join(sorted(own.tags or ())),
            **{
                f"note {name}": setting(name, value) for name, value in (own.metadata or {}).items()
            },
        }


def _files(source: ResultFiles) -> list[Path]:
    if not source.is_folder:
        is_log = source.path.suffix.lower() == ".eval" or isinstance(source.keys.get("eval"), dict)
        return [source.path] if is_log else []
    found = source.find("*.eval", "*/*.eval", "*.json", "*/*.json")
    files = [file for file in found if file.is_file()]
    logs = [file for file in files if file.suffix == ".eval" or _opens(file)]
    if logs and (empty := next((file for file in files if not file.stat().st_size), None)):
        raise ValueError(f"{source.name_of(empty)} is empty, and may be a lost log; move it away")
    return logs


def _opens(file: Path) -> bool:
    """A folder of logs holds other JSON too. Its listings repeat the logs' headers."""
    is_listing = file.name in ("logs.json", "listing.json")
    return not is_listing and bool(_OPENING.search(read_bytes(file, limits.LOG_BYTES)))


def _log(source: ResultFiles, file: Path) -> _Log:
    if file.suffix.lower() == ".eval":
        header, samples = _unpacked(source.data(file), source.name_of(file))
    else:
        header = source.load(file, _Header)
        samples = {(str(each.id), each.epoch): _ended(each) for each in header.samples or ()}
    if header.status == "success" and not samples:
        raise ValueError(f"{source.name_of(file)} has no samples; run it without --no-log-samples")
    if header.status != "success":
        ids, epochs = header.eval.dataset.sample_ids or (), header.eval.config.epochs or 1
        if len(ids) * epochs > limits.TRIALS:
            raise ValueError(
                f"{source.name_of(file)} is over the limit of {limits.TRIALS:,} trials"
            )
        samples = {(str(id), n + 1): _Ended() for id in ids for n in range(epochs)} | samples
    return _Log(file, header.eval, header.plan, samples)


def _unpacked(data: bytes, name: str) -> tuple[_Header, dict[tuple[str, int], _Ended]]:
    """A log that was cut off has no header.json. Of two members with one name, the later holds."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            most = max(sizes.values(), default=0)
            if most > limits.LOG_BYTES or sum(sizes.values()) > limits.OBJECT_BYTES:
                raise ValueError(f"{name} unpacks to over the limit of {limits.LOG_BYTES:,} bytes")
            first = "header.json" if "header.json" in sizes else "_journal/start.json"
            samples = (
                decode(archive.read(member), _Sample, f"{name}, {member}")
                for member in sizes
                if member.startswith("samples/") and member.endswith(".json")
            )
            header = decode(archive.read(first), _Header, f"{name}, {first}")
            return header, {(str(each.id), each.epoch): _ended(each) for each in samples}
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, KeyError, RuntimeError) as error:
        raise ValueError(f"{name} is not a whole log of Inspect: {error}") from None


def _ended(sample: _Sample) -> _Ended:
    """Inspect's usage includes a grading model's, which is no cost of the arm's."""
    asked = sample.input
    if isinstance(asked, list):  # Each message has an id of its own in every run.
        asked = [each.get("content") for each in asked if isinstance(each, dict)][-1:]
    if sample.error or sample.invalidation:
        return _Ended(fingerprint(asked))
    values = dict(_values(sample.scores or {}))
    calls = [event for event in sample.events if event.event == "model"]
    late = dropwhile(lambda event: event.type != "scorer", sample.events)
    grading = [event for event in late if event.event == "model"]
    if any(event.cache == "read" for event in calls[: len(calls) - len(grading)]):
        return _Ended(fingerprint(asked), values)
    paid = [
        convert(event.output or {}, _Output).usage for event in grading if event.cache != "read"
    ]
    used, graded = sample.model_usage.values(), [usage for usage in paid if usage]
    tokens, usd = total_of(u.total_tokens for u in used), total_of(u.total_cost for u in used)
    costs = (
        tokens and tokens - sum(usage.total_tokens or 0 for usage in graded),
        usd and usd - sum(usage.total_cost or 0 for usage in graded),
        sample.working_time or sample.total_time,
    )
    return _Ended(fingerprint(asked), values, costs)


def _values(scores: dict[str, _Score]) -> Iterator[tuple[str, object]]:
    for name, score in scores.items():
        if isinstance(score.value, dict):
            yield from ((f"{name}.{key}", value) for key, value in score.value.items())
        elif score.value is not None:
            yield name, score.value


def _score(value: object, where: str) -> Decimal | None:
    if value is None:
        return None
    if isinstance(value, int | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(value)
    with suppress(KeyError):
        return LETTERS[str(value)] if str(value) in LETTERS else _WORDS[str(value).lower()]
    raise ValueError(f'{where}: score "{one_line(str(value), 40)}" is not C, P, I, N or a number')


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    every = sorted(
        (_log(source, file) for file in _files(source)), key=lambda log: log.eval.created
    )
    logs = list({log.identity: log for log in every}.values())
    if len(logs) == 1:
        raise ValueError("one log of Inspect is one arm; import a folder with a log of each arm")
    names = (name for log in logs for ended in log.samples.values() for name in ended.values)
    score, warnings = choose_score(names, wanted)
    if retried := len(every) - len(logs):
        warnings.append(f"passed over: {counted(retried, 'log')} that a later retry replaces")
    by_task = _tasks_are_suites(logs)
    suites = [log.eval.task if by_task else "" for log in logs]
    setups = [log.setup(with_task=not by_task) for log in logs]
    if len(set(arms := arms_of(setups, suites))) == 1:
        arms = arms_of([{"file": source.name_of(log.file).rpartition(".")[0]} for log in logs])
        warnings.append("the logs have the same settings, so each file is an arm")
    keys = [(suite, id) for log, suite in zip(logs, suites, strict=True) for id, _ in log.samples]
    cases = labels({key: " ".join(key) for key in keys})
    samples, prompts = [], defaultdict[str, set[str | None]](set)
    for log, suite, arm in zip(logs, suites, arms, strict=True):
        for (id, epoch), ended in sorted(log.samples.items(), key=lambda item: item[0][1]):
            where, case = (
                f"{source.name_of(log.file)}, sample {id}, epoch {epoch}",
                cases[suite, id],
            )
            value = _score(ended.values.get(score), where)
            samples.append(Sample(where, case, arm, None, value, *ended.costs))
            prompts[case].add(ended.prompt)
    if differ := sum(len(own - {None}) > 1 for own in prompts.values()):
        warnings.append(
            f"the input of {counted(differ, 'sample')} differs between logs; they are paired by id"
        )
    known_as = [[log.file.stem, log.file.parent.name, *log.setup(True).values()] for log in logs]
    return ReadResults(samples, warnings, aliases_of(arms, known_as))


def _tasks_are_suites(logs: list[_Log]) -> bool:
    """Whether tasks hold different cases, each run in several ways. If not, they are arms."""
    ways, asking = defaultdict[str, set[str]](set), defaultdict[object, set[str]](set)
    for log in logs:
        ways[log.eval.task].add(fingerprint(log.setup(False)))
        for (id, _), ended in log.samples.items():
            if ended.prompt:
                asking[id, ended.prompt].add(log.eval.task)
    shared = any(len(tasks) > 1 for tasks in asking.values())
    return len(ways) > 1 and not shared and any(len(own) > 1 for own in ways.values())


READER = ResultFormat(
    "inspect",
    "a folder of Inspect's .eval or .json logs",
    lambda source: bool(_files(source)),
    _read,
)
