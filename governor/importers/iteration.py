"""An iteration folder of skill-creator: EVAL/ARM/grading.json, or EVAL/ARM/run-N/grading.json."""

import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from msgspec import Struct

from governor.analysis.exact import decimal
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

_RUN = re.compile(r"run-(\d{1,6})")
_ITERATION = re.compile(r"iteration-\d+")
_ROUNDING = Decimal("0.01")


class Expectation(Struct, frozen=True):
    passed: bool | None = None


class Summary(Struct, frozen=True):
    pass_rate: Decimal | None = None
    passed: int | None = None
    total: int | None = None
    failed: int | None = None

    def score(self, expectations: list[Expectation]) -> Decimal | None:
        """The counts give the rate unrounded. For a run with no grades, the tool writes 0 of 0."""
        rate, verdicts = self.pass_rate, [each.passed for each in expectations]
        if None in verdicts:
            return None
        total = self.total
        if total is None and self.passed is not None and self.failed is not None:
            total = self.passed + self.failed
        if total and self.passed is not None:
            exact = decimal(Fraction(self.passed, total))
            is_rounded = rate is None or (rate.is_finite() and abs(rate - exact) <= _ROUNDING)
            return exact if is_rounded else rate
        if rate or (rate is not None and total is None):
            return rate
        return decimal(Fraction(verdicts.count(True), len(verdicts))) if verdicts else None


def miscounts(graded: Iterable[tuple[Decimal | None, list[Expectation]]]) -> list[str]:
    """A warning, where the model that graded a run added its own verdicts up wrongly."""
    wrong = sum(
        abs(score - own) > _ROUNDING
        for score, expectations in graded
        if score is not None and score.is_finite()
        if (own := Summary().score(expectations)) is not None
    )
    said = f"in {counted(wrong, 'run')} the pass rate differs from the share of expectations passed"
    return [f"{said}; the pass rate is used, as skill-creator uses it"] if wrong else []


class _Timing(Struct, frozen=True):
    total_tokens: Decimal | None = None
    duration_ms: Decimal | None = None
    executor_duration_seconds: Decimal | None = None
    total_duration_seconds: Decimal | None = None

    @property
    def seconds(self) -> Decimal | None:
        """The total may include the grader's time."""
        own = self.executor_duration_seconds or (self.duration_ms and self.duration_ms / 1000)
        return own or self.total_duration_seconds


class _Metrics(Struct, frozen=True):
    output_chars: Decimal | None = None


class _Grading(Struct, frozen=True):
    summary: Summary | None = None
    expectations: list[Expectation] = []
    assertion_results: list[Expectation] = []
    assertions: object = None
    timing: _Timing | None = None
    execution_metrics: _Metrics | None = None

    @property
    def verdicts(self) -> list[Expectation]:
        """A model writes this file, and may name the list as the evals file does."""
        listed = self.assertions if isinstance(self.assertions, list) else []
        said = (each.get("passed") if isinstance(each, dict) else None for each in listed)
        known = [Expectation(passed) for passed in said if isinstance(passed, bool)]
        return (
            self.expectations
            or self.assertion_results
            or (known if len(known) == len(listed) else [])
        )


def output_sizes(source: ResultFiles) -> set[tuple[str, Decimal]]:
    """Each arm with the characters of output in each of its runs."""
    return {
        (_arm(file.parent).name, metrics.output_chars)
        for file in _gradings(source)
        if (metrics := source.load(file, _Grading).execution_metrics) and metrics.output_chars
    }


def _gradings(source: ResultFiles) -> list[Path]:
    """In one iteration, or in each of a workspace's."""
    tops = ("", "runs/", "iteration-*/")
    return source.find(*(f"{top}*/*/{run}grading.json" for top in tops for run in ("", "run-*/")))


def _arm(run: Path) -> Path:
    return run.parent if _RUN.fullmatch(run.name) else run


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    choose_score(["pass_rate"], wanted)
    graded = dict.fromkeys(_arm(file.parent) for file in _gradings(source))
    tops = list(dict.fromkeys(arm.parent.parent for arm in graded))
    if len(tops) > 1:
        kind = "iterations" if _ITERATION.fullmatch(tops[-1].name) else "sets of evals"
        raise ValueError(f"it holds {len(tops)} {kind}; import one, such as {tops[-1]}")
    names = dict.fromkeys(arm.name for arm in graded)
    evals = [folder for folder in source.find("*", "*/*") if folder.parent == tops[0]]
    cases = labels({folder.name: folder.name for folder in evals})
    runs = [
        _sample(source, run, cases[folder.name], number)
        for folder in evals
        for name in names
        if (folder / name).is_dir()
        for number, run in _runs(folder / name)
    ]
    warnings = miscounts((sample.score, verdicts) for sample, verdicts in runs)
    return ReadResults([sample for sample, _ in runs], warnings)


def _runs(arm: Path) -> list[tuple[int, Path]]:
    runs = [(int(found[1]), run) for run in arm.iterdir() if (found := _RUN.fullmatch(run.name))]
    return sorted(runs) or [(1, arm)]


def _sample(
    source: ResultFiles, run: Path, case: str, number: int
) -> tuple[Sample, list[Expectation]]:
    """A run that was never graded is still a trial."""
    grading, timing = _Grading(), _Timing()
    if (file := run / "grading.json").is_file():
        grading = source.load(file, _Grading)
    if (file := run / "timing.json").is_file():
        timing = source.load(file, _Timing)
    copied = grading.timing or _Timing()
    return Sample(
        source.name_of(run),
        case,
        _arm(run).name,
        number,
        (grading.summary or Summary()).score(grading.verdicts),
        tokens=timing.total_tokens or copied.total_tokens,
        seconds=timing.seconds or copied.seconds,
    ), grading.verdicts


READER = ResultFormat(
    "skill-creator",
    "an iteration folder of skill-creator",
    lambda source: bool(_gradings(source)),
    _read,
)
