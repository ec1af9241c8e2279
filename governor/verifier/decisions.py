"""Step 4.3: each early stop and each result follows from the sealed rows."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from governor.decision.evaluate import recompute, resolved_at, stopping_at
from governor.model.codec import as_json, decode
from governor.model.errors import EvidenceError
from governor.model.records import DecisionRecord
from governor.model.results import ArmResult, Result
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.verifier.experiment import Experiment

ADVICE = frozenset(
    [
        "flags",
        "cost_interval",
        "token_ratio",
        "time_ratio",
        "usd_ratio",
        "open_tags",
        "rounds_needed",
    ]
)
"""The fields of an arm's result that are not compared. Views work them out from the rows."""

_DECISION_FILE = re.compile(r"runs/[^/]+/decision(-[0-9]+)?/decision\.json", re.IGNORECASE)


class _ArmSummary(msgspec.Struct, frozen=True):
    decision: str
    reason: str
    pairs: int
    effect: float | None
    interval: tuple[float, float] | None
    cost_ratio: float | None
    scope: str | None


class _Summary(msgspec.Struct, frozen=True):
    """The fields of decision.json that every release writes. Its prose may change."""

    run_id: str
    rule: str
    arms: dict[str, _ArmSummary]


def check_results(parts: Iterable[Run]) -> Iterator[EvidenceError]:
    """Yield each stop or result, in these parts of a run, that the rows do not give."""
    for part in parts:
        yield from _check_stops(part)
        for record in part.results:
            difference = _first_difference(record.result, recompute(part, record, advice=False))
            if difference:
                yield EvidenceError("decision", f"{record.file}: the sealed rows give {difference}")


def _check_stops(run: Run) -> Iterator[EvidenceError]:
    close = run.close
    if close and close.reason == "controls":
        from governor.decision.controls import calibration_of

        calibration = calibration_of(run)
        if not (calibration and calibration.fault):
            yield EvidenceError("decision", f"{close.file}: the judge passed its controls")
    secret = run.revealed_secret
    if run.packets and is_judged_by_round(run.plan) and secret is None:
        return  # The verdicts cannot be read until the secret is revealed.
    for look in run.looks:
        if not set(look.stopped) <= set(stopping_at(run, look.look, secret)):
            yield EvidenceError("decision", f"{look.file}: an arm was unresolved at that look")
    if close and close.look and not resolved_at(run, close.look, secret):
        yield EvidenceError("decision", f"{close.file}: an arm was unresolved at that look")


def _first_difference(claimed: Result, actual: Result) -> str | None:
    if claimed.rule != actual.rule or claimed.arms.keys() != actual.arms.keys():
        return "another rule or other arms"
    for name, arm in actual.arms.items():
        for field in ArmResult.__struct_fields__:
            value = getattr(arm, field)
            claim = getattr(claimed.arms[name], field)
            if field not in ADVICE and claim != value:
                return f'arm "{name}" the {field} {value}, not {claim}'
    if claimed.hypotheses != actual.hypotheses:
        return "other outcomes for the hypotheses"
    return None


def check_decision_files(experiment: Experiment) -> Iterator[EvidenceError]:
    """Hold each decision.json to its record, because scripts read the file."""
    history = experiment.history
    expected = set()
    for part in (part for run in history.runs.values() for part in run.parts):
        if part.decision is None:
            continue
        path = f"{part.decision_folder}/decision.json"
        if path not in part.decision.derived:
            yield EvidenceError("decision", f"{part.decision.file}: it does not seal {path}")
            continue
        expected.add(path)
        if not _agrees(experiment, part.decision, path):
            yield EvidenceError("decision", f"{path}: not the decision in {part.decision.file}")
    for path, record in history.derived.items():
        if path not in expected and _DECISION_FILE.fullmatch(path):
            yield EvidenceError("decision", f"{path}: {record.file} is not that decision")


def _agrees(experiment: Experiment, record: DecisionRecord, path: str) -> bool:
    arms = {
        name: {field: getattr(arm, field) for field in _ArmSummary.__struct_fields__}
        for name, arm in record.result.arms.items()
    }
    summary = {"run_id": record.run, "rule": record.result.rule, "arms": arms}
    try:
        sealed = experiment.store.read(record.derived[path])
        return decode(sealed, _Summary) == decode(as_json(summary).encode(), _Summary)
    except EvidenceError as problem:
        return problem.kind != "limit"  # Step 2 names an object that is absent or altered.
    except ValueError:
        return False
