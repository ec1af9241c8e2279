"""skill-creator's benchmark.json, which lists an iteration's runs."""

from collections import Counter
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from governor.importers.iteration import READER as ITERATION
from governor.importers.iteration import Expectation, Summary, miscounts, output_sizes
from governor.importers.names import labels
from governor.importers.protocol import (
    ReadResults,
    ResultFormat,
    Sample,
    Wanted,
    choose_score,
)
from governor.importers.source import ResultFiles
from governor.model.text import counted


class _Result(Summary, frozen=True):
    tokens: Decimal | None = None
    time_seconds: Decimal | None = None


class _Run(Struct, frozen=True):
    eval_id: int | str
    configuration: str
    result: _Result | None
    run_number: int | None = None
    eval_name: str | None = None
    expectations: list[Expectation] = []


class _Benchmark(Struct, frozen=True):
    runs: list[_Run] = []


def _file(source: ResultFiles) -> Path:
    return source.path / "benchmark.json" if source.is_folder else source.path


def _knows(source: ResultFiles) -> bool:
    """A folder's own runs say more than their summary does."""
    if source.is_folder:
        return _file(source).is_file() and not ITERATION.knows(source)
    return "runs" in source.keys or "run_summary" in source.keys


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    """Where it read no tokens, the tool writes the characters of output in their place."""
    choose_score(["pass_rate"], wanted)
    if not (runs := source.load(_file(source), _Benchmark).runs):
        raise ValueError(
            "it lists no runs, and means cannot be paired; import its iteration folder"
        )
    keys = _case_keys(runs)
    cases = labels({key: key for key in keys})
    is_beside_runs = _file(source).name == "benchmark.json"
    sizes = output_sizes(ResultFiles(_file(source).parent)) if is_beside_runs else set()
    samples, miscounted = [], 0
    for at, run in enumerate(runs):
        result = run.result or _Result()
        is_size = (run.configuration, result.tokens) in sizes
        miscounted += is_size
        samples.append(
            Sample(
                f"runs[{at}]",
                cases[keys[at]],
                run.configuration,
                run.run_number,
                result.score(run.expectations),
                tokens=None if is_size else result.tokens,
                seconds=result.time_seconds,
            )
        )
    warning = "benchmark.json leaves out ungraded runs, and may give characters of output as tokens"
    if miscounted:
        warning = f"in {counted(miscounted, 'run')} the tokens are characters of output, so unknown"
    wrong = miscounts((s.score, run.expectations) for s, run in zip(samples, runs, strict=True))
    return ReadResults(samples, [f"{warning}; the iteration folder is the better source", *wrong])


def _case_keys(runs: list[_Run]) -> list[str]:
    """An eval's id, and its name too where one arm has that id under two names."""
    named = {(str(run.eval_id), run.configuration, run.eval_name) for run in runs if run.eval_name}
    shared = {id for (id, _), count in Counter(each[:2] for each in named).items() if count > 1}
    return [
        f"{run.eval_id} {run.eval_name or ''}" if str(run.eval_id) in shared else str(run.eval_id)
        for run in runs
    ]


READER = ResultFormat("skill-creator", "skill-creator's benchmark.json", _knows, _read)
