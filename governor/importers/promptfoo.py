"""The JSON that `promptfoo eval --output` writes. Each provider with each prompt is an arm."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec import Struct, field

from governor.importers.names import Setup, aliases_of, arms_of, fingerprint, labels, setting
from governor.importers.protocol import (
    ReadResults,
    ResultFormat,
    Sample,
    Wanted,
    choose_score,
)
from governor.importers.source import ResultFiles
from governor.model.text import counted

_ERROR = 2
_BROKEN = ("Custom function threw error", "Python code execution failed")


class _Named(Struct, frozen=True):
    id: str | None = None
    label: str | None = None


class _Tokens(Struct, frozen=True):
    total: Decimal | None = None


class _Response(Struct, frozen=True, rename="camel"):
    token_usage: _Tokens | None = None
    cached: bool | None = None
    error: object = None


class _Grade(Struct, frozen=True, rename="camel"):
    reason: str | None = None
    metadata: dict[str, object] | None = None
    component_results: "list[_Grade | None] | None" = None

    @property
    def is_broken(self) -> bool:
        """promptfoo gives 0 where an assertion's code or its grader failed."""
        own = (self.metadata or {}).get("graderError") or (self.reason or "").startswith(_BROKEN)
        return bool(own) or any(part and part.is_broken for part in self.component_results or ())


class _Test(Struct, frozen=True):
    description: str | None = None
    vars: dict[str, object] | None = None
    assertions: list[object] | None = field(name="assert", default=None)


class _Result(Struct, frozen=True, rename="camel"):
    """`error` also holds the reason of an assertion that failed."""

    provider: _Named
    prompt: _Named
    prompt_idx: int | None = None
    test_idx: int | None = None
    test_case: _Test | None = None
    vars: dict[str, object] | None = None
    success: bool | None = None
    score: Decimal | None = None
    named_scores: dict[str, Decimal | None] | None = None
    error: object = None
    failure_reason: int | None = None
    grading_result: _Grade | None = None
    response: _Response | None = None
    cost: Decimal | None = None
    latency_ms: Decimal | None = None

    @property
    def failed_to_run(self) -> bool:
        ungraded = self.error and self.grading_result is None and not self.failure_reason
        return self.failure_reason == _ERROR or bool(
            ungraded or (self.response and self.response.error)
        )

    @property
    def scores(self) -> dict[str, Decimal | None]:
        """A test with no assertions passes in promptfoo, but measures nothing."""
        grade = self.grading_result
        if self.failed_to_run or (grade and (grade.is_broken or grade.reason == "No assertions")):
            return {}
        success = None if self.success is None else Decimal(self.success)
        return (self.named_scores or {}) | {"score": self.score, "success": success}

    @property
    def setup(self) -> Setup:
        return {
            "provider": self.provider.label or self.provider.id or "",
            "prompt": self.prompt.label or "",
            "column": setting("column", self.prompt_idx),
        }

    @property
    def test(self) -> tuple[str, str]:
        """Its name and what it asks, without the variables that promptfoo adds to each call."""
        test = self.test_case or _Test()
        given = (test.vars or self.vars or {}).items()
        own = {name: v for name, v in given if not name.startswith("__") and name != "sessionId"}
        name = test.description or " ".join(setting(*each) for each in own.items()) or "test"
        return name, fingerprint([own, test.assertions])


class _Summary(Struct, frozen=True):
    results: list[_Result]


class _Output(Struct, frozen=True):
    results: _Summary


def _knows(source: ResultFiles) -> bool:
    summary = source.keys.get("results")
    return isinstance(summary, dict) and isinstance(summary.get("results"), list)


def _read(source: ResultFiles, wanted: Wanted) -> ReadResults:
    results = source.load(source.path, _Output).results.results
    names = [name for result in results for name in result.scores]
    score, _ = choose_score(names, wanted, "score")
    setups = [result.setup for result in results]
    arms = arms_of(setups)
    warnings = []
    if cached := sum(bool(result.response and result.response.cached) for result in results):
        warnings.append(
            f"{counted(cached, 'result')} came from promptfoo's cache, at an unknown cost; "
            "run it with --no-cache"
        )
    aliases = aliases_of(arms, [[r.provider.id or "", *r.setup.values()] for r in results])
    return ReadResults(list(_samples(results, arms, score)), warnings, aliases)


def _samples(results: list[_Result], arms: list[str], score: str) -> Iterator[Sample]:
    """Each repeat of a test has an index of its own, which its arms share."""
    tests: dict[int, tuple[str, str]] = {}
    rows = [-at - 1 if each.test_idx is None else each.test_idx for at, each in enumerate(results)]
    for row, result in zip(rows, results, strict=True):
        tests.setdefault(row, result.test)
    cases = labels({test: test[0] for test in tests.values()})
    for at, (row, result, arm) in enumerate(zip(rows, results, arms, strict=True)):
        where, repeat = f"results[{at}]", None if result.test_idx is None else row + 1
        sample = Sample(where, cases[tests[row]], arm, repeat, result.scores.get(score))
        response = result.response or _Response()
        if result.failed_to_run or response.cached:
            yield sample
        else:
            yield sample._replace(
                tokens=(response.token_usage or _Tokens()).total,
                usd=result.cost,
                seconds=result.latency_ms and result.latency_ms / 1000,
            )


READER = ResultFormat("promptfoo", "promptfoo's JSON output", _knows, _read)
