"""Refuses a plan whose decision, measures or hypotheses could not be computed."""

from governor.analysis.rules import RULES
from governor.decision.hypotheses import groups_of, is_paired
from governor.decision.measures import SCORE
from governor.model.plan import INTERVAL, SCREEN, Plan
from governor.model.study import TELEMETRY, Hypothesis, Measure
from governor.model.text import require_inside, require_label
from governor.model.typed_words import nearest

_KEYS_OF_SOURCE = {
    "check": ("check", "key"),
    "junit": ("check", "file"),
    "review": ("key",),
    "telemetry": ("key",),
}


def check_rule(plan: Plan) -> None:
    """Refuse a plan that asks of its rule what the rule cannot do. Raises ValueError."""
    decision = plan.decision
    named = decision.rule
    if named is not None and named not in RULES:
        raise ValueError(f'there is no rule "{named}"; {nearest(named, list(RULES))}')
    if named is not None and RULES[named].is_fixed_size and plan.pairs == 1:
        raise ValueError(f"{named} cannot decide one pair; use {SCREEN}")
    if named not in (None, plan.rule):
        raise ValueError(f"{named} cannot decide more than one pair; use {INTERVAL}")
    if not decision.sequential:
        return
    if decision.narrow_to or decision.generalize:
        key = "narrow_to" if decision.narrow_to else "generalize"
        raise ValueError(f'{plan.rule} cannot be used with {key}; use rule = "{INTERVAL}"')
    if plan.hypotheses and decision.stop_early:
        raise ValueError(
            f"hypotheses need a fixed number of rounds: under {plan.rule}, set stop_early = false"
        )
    if not plan.scored_cases:
        raise ValueError(f"{plan.rule} needs a scored case")
    if decision.goal == "cheaper" and decision.cost == "none":
        raise ValueError('the goal "cheaper" needs a cost, and cost is "none"')


def check_decidable(plan: Plan, imported: bool = False) -> None:
    """Refuse a plan whose intervals, measures or hypotheses would lack data. Raises ValueError.

    Rows that are `imported` bring their measures as columns, with no check behind them.
    """
    _check_enough_cases(plan)
    for name, measure in plan.measures.items():
        require_label("measure", name)
        try:
            _check_measure(plan, name, measure, imported)
        except ValueError as error:
            raise ValueError(f'measure "{name}": {error}') from None
    for hypothesis in plan.hypotheses:
        try:
            _check_hypothesis(plan, hypothesis, imported)
        except ValueError as error:
            raise ValueError(f'hypothesis "{hypothesis.id}": {error}') from None


def _check_enough_cases(plan: Plan) -> None:
    """Refuse a plan whose decision would need an interval with no degrees of freedom."""
    cases = len(plan.scored_cases)
    least = 2 if plan.generalizes else 1
    remedy = "add a case" if plan.decision.generalize else "add a case, or set repeats to 2 or more"
    if RULES[plan.rule].is_fixed_size and 0 < cases < least:
        raise ValueError(f"one case gives no interval to decide with: {remedy}")
    tags = plan.tags
    for tag in plan.decision.narrow_to:
        if tag not in tags:
            raise ValueError(f'narrow_to: no case has the tag "{tag}"; {nearest(tag, list(tags))}')
        if cases == 1:  # A plan's first case may carry a tag meant for more. `prepare` warns.
            continue
        tagged = len(tags[tag])
        if tagged == cases:
            raise ValueError(f'narrow_to: every case has the tag "{tag}", so it narrows nothing')
        if min(tagged, cases - tagged) < least:
            raise ValueError(f'narrow_to: "{tag}" leaves one case on a side: {remedy}')


def _check_measure(plan: Plan, name: str, measure: Measure, imported: bool) -> None:
    is_telemetry = measure.source == "telemetry"
    if name in (SCORE, *TELEMETRY) and not (is_telemetry and measure.key == name):
        raise ValueError("that name is built in; choose another")
    if imported and not is_telemetry:
        return
    for key in ("check", "key", "file"):
        is_needed = key in _KEYS_OF_SOURCE[measure.source]
        if bool(getattr(measure, key)) != is_needed:
            verb = "needs" if is_needed else "takes no"
            raise ValueError(f'source = "{measure.source}" {verb} {key}')
    if measure.check:
        checks = (check for case in plan.scored_cases for check in case.checks)
        names = [check.name for check in checks if check.name and check.run]
        _require_among("named `run` check", measure.check, names)
        if measure.file:
            require_inside("the file", measure.file)
    elif is_telemetry:
        _require_among("telemetry", measure.key, list(TELEMETRY))
    else:
        _require_among("dimension, flag or checklist tag", measure.key, _review_keys(plan))


def _review_keys(plan: Plan) -> list[str]:
    """Return what a measure can take from the reviewers' verdicts."""
    if plan.review is None:
        raise ValueError("the plan has no review")
    keys = [*plan.review.dimensions, *plan.review.flags]
    for case in plan.scored_cases:
        for question in case.questions.values():
            keys += question.tags
    return keys


def _check_hypothesis(plan: Plan, hypothesis: Hypothesis, imported: bool) -> None:
    baseline = plan.decision.baseline
    versus = hypothesis.versus or baseline
    for arm in (hypothesis.arm, versus):
        _require_among("arm", arm, list(plan.arms))
    if hypothesis.arm == versus:
        raise ValueError(f'it compares "{versus}" with itself; set versus')
    for name in hypothesis.measures:
        _require_among("measure", name, [SCORE, *TELEMETRY, *plan.measures])
    for tag in hypothesis.tags:
        _require_among("tag", tag, list(plan.tags))
    if is_paired(plan, hypothesis) and (versus != baseline or not hypothesis.stratified):
        raise ValueError("a preference is tested against the baseline, pair by pair")
    groups = [{case.id for case in group} for group in groups_of(plan, hypothesis, imported)]
    if not all(groups):
        raise ValueError(f"none of its cases has {' and '.join(hypothesis.measures)}")
    if len(groups) > 1 and groups[0] & groups[1]:
        raise ValueError(f'case "{min(groups[0] & groups[1])}" has both its tags')


def _require_among(what: str, name: str | None, known: list[str]) -> None:
    if name not in known:
        raise ValueError(f'there is no {what} "{name}"; {nearest(name or "", sorted(set(known)))}')
