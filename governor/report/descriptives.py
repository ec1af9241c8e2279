"""What a run's rows show beside its decision. None of it decides, and `verify` checks none of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from governor.analysis.exact import decimal, mean
from governor.analysis.proportions import wilson
from governor.decision.measures import SCORE, reader_for
from governor.model.results import Bounds
from governor.report.view import View, once_per_view
from governor.state.schedule import Slot

_Values = list[Fraction | None]
_ValuesByCase = dict[str, _Values]


@dataclass(frozen=True)
class Average:
    """A mean. `passes` and Wilson's 95% `interval` are set where every score is 0 or 1."""

    mean: Decimal | None
    known: int
    missing: int
    passes: int | None = None
    interval: Bounds | None = None


@dataclass(frozen=True)
class Stability:
    """Of the `cases` with two known results or more, those whose results `changed`."""

    cases: int
    changed: tuple[str, ...]


@dataclass(frozen=True)
class Trap:
    """How an arm did on a trap. It is `handled` if every repeat passed.

    That is None where no repeat failed, but some are missing.
    """

    passes: int
    trials: int
    handled: bool | None


@dataclass(frozen=True)
class Activation:
    """How often an arm's agent loaded the skill, on the cases of one kind."""

    arm: str
    should_trigger: bool
    loaded: int
    known: int
    missing: int


@dataclass(frozen=True)
class Description:
    """A run's descriptive figures. The innermost keys are arms."""

    rounds: int
    scores: dict[str, Average]
    cases: dict[str, dict[str, Average]]
    measures: dict[str, dict[str, Average]]
    stability: dict[str, Stability]
    traps: dict[str, dict[str, Trap]]
    activation: tuple[Activation, ...]


@once_per_view
def describe(view: View) -> Description:
    """Describe the rounds that each arm's decision read.

    A preference gives no arm a score of its own. Stability is then that of the preference.
    """
    plan = view.run.plan
    if plan.decision.score == "preference":
        results = {arm: _preferences(view, arm) for arm in plan.treatments}
        scores = {}
    else:
        results = {arm: _scores(view, arm) for arm in plan.arms}
        scores = results
    pooled = {arm: _pooled(by_case) for arm, by_case in scores.items()}
    are_passes = all(map(_are_passes, pooled.values()))
    cases = {}
    traps = {}
    for case in plan.scored_cases:
        if scores:
            cases[case.id] = {arm: _average(scores[arm][case.id], are_passes) for arm in scores}
        if case.trap:
            traps[case.id] = {arm: _trap(view, case.id, arm) for arm in plan.arms}
    return Description(
        rounds=view.rounds(plan.decision.baseline),
        scores={arm: _average(values, are_passes) for arm, values in pooled.items()},
        cases=cases,
        measures=dict(_measures(view)),
        stability={arm: _stability(results[arm]) for arm in results if view.rounds(arm) > 1},
        traps=traps,
        activation=_activation(view),
    )


def _scores(view: View, arm: str) -> _ValuesByCase:
    by_case = view.rows.of_arm(arm, view.rounds(arm))
    return {case: [row.score for row in rows] for case, rows in by_case.items()}


def _preferences(view: View, arm: str) -> _ValuesByCase:
    by_case = view.rows.scores(arm, view.rounds(arm))
    return {case: [pair.treatment for pair in pairs] for case, pairs in by_case.items()}


def _pooled(by_case: _ValuesByCase) -> _Values:
    return [value for values in by_case.values() for value in values]


def _are_passes(values: _Values) -> bool:
    return all(value is None or value.denominator == 1 for value in values)


def _average(values: Sequence[Fraction | None], are_passes: bool = False) -> Average:
    known = [value for value in values if value is not None]
    missing = len(values) - len(known)
    if not known:
        return Average(None, 0, missing)
    if are_passes:
        return _pass_rate(sum(map(bool, known)), len(known), missing)
    return Average(decimal(mean(known)), len(known), missing)


@lru_cache(maxsize=1024)
def _pass_rate(passes: int, known: int, missing: int) -> Average:
    low, high = map(decimal, wilson(passes, known))
    return Average(decimal(Fraction(passes, known)), known, missing, passes, (low, high))


def _measures(view: View) -> Iterator[tuple[str, dict[str, Average]]]:
    plan = view.run.plan
    tested = (name for hypothesis in plan.hypotheses for name in hypothesis.measures)
    for name in dict.fromkeys((*plan.measures, *tested)):
        if name == SCORE:
            continue
        reader = reader_for(view.rows, name)
        averages = {}
        for arm in plan.arms:
            values: _Values = []
            for case in reader.cases:
                values += reader.values(case, arm, view.rows.rounds_of(case.id, view.rounds(arm)))
            averages[arm] = _average(values)
        yield name, averages


def _stability(results: _ValuesByCase) -> Stability:
    repeated = 0
    changed = []
    for case, values in results.items():
        known = [value for value in values if value is not None]
        if len(known) > 1:
            repeated += 1
            if known.count(known[0]) < len(known):
                changed.append(case)
    return Stability(repeated, tuple(changed))


def _trap(view: View, case: str, arm: str) -> Trap:
    """Count the rounds in which the arm passed the case.

    A pass is a full score or, under a preference, passing the case's checks.
    """
    rounds = view.rounds(arm)
    rows = [view.rows.row(Slot(case, arm, repeat)) for repeat in range(1, rounds + 1)]
    if view.run.plan.decision.score == "preference":
        values = [row.checks for row in rows]
    else:
        values = [row.score for row in rows]
    passes = values.count(Fraction(1))
    missing = values.count(None)
    if passes + missing < rounds:
        return Trap(passes, rounds, handled=False)
    return Trap(passes, rounds, handled=None if missing or not rounds else True)


def _activation(view: View) -> tuple[Activation, ...]:
    """Empty where no trial said whether it loaded the skill."""
    plan = view.run.plan
    loads: defaultdict[tuple[str, bool], Counter[bool | None]] = defaultdict(Counter)
    for trial in view.run.trials.values():
        arm = trial.slot.arm
        is_analysed = trial.ending is not None and trial.slot.repeat <= view.rounds(arm)
        if plan.arms[arm].activates and is_analysed:
            loads[arm, trial.case.should_trigger is not False][trial.loaded] += 1
    activation = []
    for arm in plan.arms:
        for should_trigger in (True, False):
            seen = loads[arm, should_trigger]
            if seen:
                known = seen[True] + seen[False]
                activation.append(Activation(arm, should_trigger, seen[True], known, seen[None]))
    if plan.agent.has_tools and any(each.known for each in activation):
        return tuple(activation)
    return ()
