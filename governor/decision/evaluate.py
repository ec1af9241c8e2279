"""From a run's state to its result: the one computation that `decide` and `verify` share."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial

import msgspec

from governor.analysis.estimate import Design, Interval, Ratio, cost_ratio
from governor.analysis.exact import decimal
from governor.analysis.pairs import ONE, ZERO, flat
from governor.analysis.rules import RULES
from governor.analysis.rules.protocol import Ruling
from governor.decision.blinding import revealed
from governor.decision.observed import ObservedArm
from governor.decision.reviews import Reviews
from governor.decision.rows import NOT_RUN, Rows, rows_of
from governor.decision.soundness import Soundness
from governor.model.plan import Plan
from governor.model.records import CorrectionRecord, DecisionRecord, PosthocRecord, Rescore
from governor.model.results import Amendment, ArmResult, Bounds, Result, Tally
from governor.state.run import Run
from governor.state.schedule import planned_looks

_NO_CHANGE = Amendment()


def recompute(run: Run, record: DecisionRecord | PosthocRecord) -> Result:
    """What this record's result must be, from the records before it."""
    secret = revealed(run)
    if isinstance(record, DecisionRecord):
        return evaluate(run, secret, record.hypothesis, before=record.seq)
    return evaluate(run, secret, record.hypothesis, record.amendment, record.rescore, record.seq)


def amended(plan: Plan, amendment: Amendment) -> Plan:
    changed = {
        name: value
        for name in ("margin", "max_cost_ratio", "cost")
        if (value := getattr(amendment, name)) is not None
    }
    return msgspec.structs.replace(plan, decision=msgspec.structs.replace(plan.decision, **changed))


def evaluate(
    run: Run,
    secret: bytes | None,
    hypothesis: str | None = None,
    amendment: Amendment = _NO_CHANGE,
    rescore: Rescore | None = None,
    before: int | None = None,
) -> Result:
    plan = amended(run.plan, amendment)

    def rows_with(corrections: bool) -> Rows:
        reviews = Reviews(run, secret, before, corrections)
        return replace(rows_of(run, reviews, amendment.prices, rescore), plan=plan)

    rows, others = rows_with(corrections=True), {}
    if any(row.interrupted for row in rows.by_slot.values()):
        kept = {slot: NOT_RUN if row.interrupted else row for slot, row in rows.by_slot.items()}
        others["without_interrupted"] = replace(rows, by_slot=kept)
    if any(isinstance(verdict, CorrectionRecord) for verdict in run.verdicts):
        others["without_corrections"] = rows_with(corrections=False)

    carried = None  # What an earlier part settled stays as it was.
    if (past := run.settled_part) and past.decision:
        stated = hypothesis or past.decision.hypothesis
        carried = evaluate(past, revealed(past), stated, amendment, rescore, past.decision.seq)
    posthoc = run.decision is not None and (before is None or before > run.decision.seq)
    soundness, arms = Soundness(run, posthoc), {}
    for arm in plan.treatments:
        if carried and run.stopped.get(arm) == 0:
            arms[arm] = carried.arms[arm]
            continue
        looks = _looks_taken(run, rows.reviews, run.stopped.get(arm, run.rounds))
        rule = partial(_arm, arm=arm, looks=looks, hypothesis=hypothesis)
        result = soundness.result(rows, arm, rule)
        choices = {name: soundness.result(t, arm, rule).decision for name, t in others.items()}
        differing = {name: choice for name, choice in choices.items() if choice != result.decision}
        arms[arm] = msgspec.structs.replace(result, **differing)
    return Result(plan.rule, arms, carried.hypotheses if carried else soundness.hypotheses(rows))


def stopping_at(run: Run, look: int, secret: bytes | None = None) -> list[str]:
    """The arms that were still going, and that need no more once that many rounds are in."""
    rows, soundness = rows_of(run, Reviews(run, secret)), Soundness(run)
    looks = _looks_taken(run, rows.reviews, look)
    going = (arm for arm in run.plan.treatments if run.stopped.get(arm, look) >= look)
    return [
        arm
        for arm in going
        if looks[-1:] == [look]
        and all(_ruling(each, arm, looks, None).stops for each in soundness.readings(rows, arm))
    ]


def resolved_at(run: Run, look: int, secret: bytes | None = None) -> bool:
    """Whether no arm needs more once that many rounds are in."""
    return set(run.plan.treatments) <= {*stopping_at(run, look, secret), *run.stopped}


def _looks_taken(run: Run, reviews: Reviews, last: int) -> list[int]:
    """A look needs whole rounds. Only a rule that does not go by round ends on an unfinished one."""
    if RULES[run.plan.rule].by_round:
        last = min(last, run.whole_rounds, reviews.judged_rounds)
    before = min(last, run.whole_rounds + 1)
    earlier = [look for look in planned_looks(run.plan) if run.first_look <= look < before]
    return [*earlier, last] if last else []


def _ruling(rows: Rows, arm: str, looks: list[int], hypothesis: str | None) -> Ruling:
    return RULES[rows.plan.rule].decide(rows.plan, ObservedArm(rows, arm), looks, hypothesis)


def _arm(rows: Rows, arm: str, looks: list[int], hypothesis: str | None) -> ArmResult:
    ruling = _ruling(rows, arm, looks, hypothesis)
    rounds, cost, cap = ruling.rounds, ruling.cost, ruling.cap
    pairs = flat(rows.scores(arm, rounds))
    tokens, seconds = (
        cost_ratio(rows.costs(arm, rounds, unit), Design(rounds)) for unit in ("tokens", "seconds")
    )
    earns_cap = RULES[rows.plan.rule].earns_cap
    unit = ruling.cost_unit if earns_cap else None
    usd = cost if unit == "usd" else None
    if earns_cap and usd is None:
        usd = cost_ratio(rows.costs(arm, rounds, "usd"), Design(rounds))
    spread = cost and cost.spread and Interval(cost.value / cost.spread, cost.value * cost.spread)
    slots = [slot for own in rows.slots(arm, rounds).values() for slot in own]
    checks = [check for slot in slots for row in rows.sides(slot) for check in row.scored.checks]
    flags = {
        "borderline-cost": spread and spread.low < cap < spread.high,
        "cost-filled": cost and cost.filled,
        "tokens-over-cap": tokens and tokens.value > cap,
        "time-over-cap": seconds and seconds.value > cap,
        "identical-repeats": rounds > 1 and _repeats_identical(rows, arm, rounds),
        "broken-checks": any(check.passed is None for check in checks),
        "protected-files-edited": any(check.tampered for check in checks),
        "check-altered-files": any(check.altered for check in checks),
    }
    return ArmResult(
        decision=ruling.decision,
        reason=ruling.reason,
        pairs=len(pairs),
        rounds=rounds,
        missing=sum(not pair.complete for pair in pairs),
        baseline=_tally([pair.baseline for pair in pairs]),
        treatment=_tally([pair.treatment for pair in pairs]),
        effect=None if ruling.effect is None else decimal(ruling.effect),
        interval=clipped(ruling.interval),
        new_cases=clipped(ruling.new_cases),
        cost_ratio=_value(cost),
        cost_interval=(decimal(spread.low), decimal(spread.high)) if spread else None,
        token_ratio=_value(tokens),
        time_ratio=_value(seconds),
        scope=ruling.scope,
        scope_cost_ratio=_value(ruling.scope_cost),
        hypothesis=ruling.hypothesis if ruling.decision == "revise" else None,
        open_tags=tuple(ruling.open_tags),
        rounds_needed=ruling.rounds_needed,
        flags=tuple(name for name, raised in flags.items() if raised),
        e_values={name: decimal(e) for name, e in (ruling.e_values or {}).items()} or None,
        cap=decimal(cap) if earns_cap else None,
        cost_unit=unit,
        usd_ratio=_value(usd),
    )


def _repeats_identical(rows: Rows, arm: str, rounds: int) -> bool:
    by_case = rows.slots(arm, rounds).values()
    outputs = [{tuple(row.output for row in rows.sides(slot)) for slot in own} for own in by_case]
    return bool(outputs) and all(len(seen) == 1 and None not in seen.pop() for seen in outputs)


def _tally(scores: list[Fraction | None]) -> Tally:
    known = [score for score in scores if score is not None]
    return Tally(decimal(sum(known, ZERO)), len(known))


def clipped(interval: Interval | None) -> Bounds | None:
    if interval is None:
        return None
    return decimal(max(interval.low, -ONE)), decimal(min(interval.high, ONE))


def _value(ratio: Ratio | None) -> Decimal | None:
    return None if ratio is None else decimal(ratio.value)
