"""Whether an unresolved run is worth going on with, for how many rounds, and at what cost."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from decimal import ROUND_UP, Context, Decimal
from typing import NamedTuple

from msgspec.structs import replace

from governor.analysis.pairs import Pair, flat
from governor.analysis.rules import RULES
from governor.analysis.rules.sequential_1 import FEWEST_PAIRS, Terms, default_rounds
from governor.decision.soundness import soundness_faults
from governor.estimates.cost import Estimate, Estimator
from governor.estimates.projection import MOST_PAIRS, Projection, project
from governor.model import limits
from governor.model.errors import EvidenceError, InputError
from governor.model.plan import Plan
from governor.model.records import DecisionRecord, ExtensionRecord
from governor.model.text import counted
from governor.plans.extension import More, exhausted
from governor.report.view import View
from governor.report.wording import has_gaps
from governor.seal.store import Objects
from governor.state.controls import controls_of
from governor.state.extension import extended, obstacle_to_extending, open_arms
from governor.state.run import Run
from governor.state.schedule import planned_calls

_SLACK = Decimal("1.25")
_TOO_EARLY = ("never-activated", "all-zero")
_FROM_GAPS = ("too-uncertain", "no-scores", "all-zero", "cost-unknown", "reviewer-absent")


class Further(NamedTuple):
    """`flags` are for `extend`. Where it would refuse, `repeats` and `estimate` are a new run's."""

    arms: tuple[str, ...]
    words: str
    flags: tuple[str, ...]
    repeats: int
    estimate: Estimate | None


class Outlook(NamedTuple):
    """`hopeless` are the arms that the largest sensible extension would probably leave open."""

    obstacle: str | None
    further: Further | None = None
    hopeless: tuple[str, ...] = ()


def outlook(view: View) -> Outlook:
    run = copy(view.run)
    run.decision = run.decision or DecisionRecord(run=run.id, result=view.result)
    obstacle = obstacle_to_extending(run)
    if (expires := run.plan.approval.expires) and datetime.now(UTC) > expires:
        obstacle = obstacle or "its approval has expired"
    if any(soundness_faults(run)):
        return Outlook("its measurement was unsound")
    if run.imported or RULES[run.plan.rule].screen or run.plan.generalizes or not open_arms(run):
        return Outlook(obstacle)
    plan = extended(run.plan, _same(run))
    needs, hopeless = {}, []
    for name in open_arms(run):
        if need := _need(view, plan, name):
            needs[name] = need
        elif view.result.arms[name].reason == "too-uncertain":
            hopeless.append(name)
    if not needs:
        return Outlook(obstacle, None, tuple(hopeless))
    need = Projection(
        max(each.likely for each in needs.values()),
        max(each.enough for each in needs.values()),
        min(each.chance for each in needs.values()),
    )
    read = _rounds_read(run)
    if obstacle is None:
        further = _extension(view, run, plan, tuple(needs), need)
    else:
        own = (view.result.arms[name].rounds_needed or 0 for name in needs)
        repeats = max(run.plan.repeats, read + need.enough, *own)
        cost = _cost(view.objects, run, run.plan, repeats, repeats)
        further = Further(tuple(needs), "", (), repeats, cost)
    return Outlook(obstacle, further, tuple(hopeless))


def extension_estimate(view: View, record: ExtensionRecord) -> Estimate | None:
    """From the rounds that would probably decide to the most allowed, within the new limits."""
    run = view.run
    plan, spent = _going(run, extended(run.plan, record)), run.spending
    most = max(1, plan.repeats - _rounds_read(run))
    needs = [_need(view, plan, name) for name in open_arms(run)]
    likely = max(need.likely if need else most for need in needs) if _looks(plan) else most
    if (found := _cost(view.objects, run, plan, min(likely, most), most)) is None:
        return None
    budget, (low, high) = plan.budget, (Decimal(1), Decimal(1))
    for limit, used, amounts in (
        (budget.max_calls, spent.calls, found.calls),
        (budget.max_tokens, spent.tokens.charged, found.tokens),
        (budget.max_usd, spent.usd.charged, found.usd),
    ):
        if limit is not None and amounts and amounts[0]:
            left = max(Decimal(0), Decimal(limit - used))
            low, high = min(low, left / amounts[0]), min(high, left / amounts[1])

    def whole(ends: tuple[int, int]) -> tuple[int, int]:
        first, second = sorted((round(ends[0] * low), round(ends[1] * high)))
        return first, second

    usd = sorted((found.usd[0] * low, found.usd[1] * high)) if found.usd else None
    return Estimate(
        whole(found.calls),
        whole(found.tokens) if found.tokens else None,
        (usd[0], usd[1]) if usd else None,
        found.basis,
    )


def _same(run: Run) -> ExtensionRecord:
    return ExtensionRecord(repeats=run.plan.repeats, budget=run.plan.budget, commitment="")


def _looks(plan: Plan) -> bool:
    return bool(plan.decision.stop_early) and not plan.people_score


def _going(run: Run, plan: Plan) -> Plan:
    """The plan without the arms that get no more trials."""
    names = {plan.decision.baseline, *open_arms(run)}
    return replace(plan, arms={name: arm for name, arm in plan.arms.items() if name in names})


def _rounds_read(run: Run) -> int:
    assert run.decision is not None
    arms = run.decision.result.arms
    return min(run.whole_rounds, max(arms[name].rounds for name in open_arms(run)))


def _need(view: View, plan: Plan, name: str) -> Projection | None:
    """A `chance` of 0 marks a need that too few pairs were in to project."""
    arm, cases = view.result.arms[name], len(plan.scored_cases)
    rounds = min(arm.rounds, view.run.whole_rounds)
    room = limits.TRIALS // (len(plan.cases) * len(plan.arms)) - plan.repeats
    if room < 1 or not cases:
        return None
    if arm.reason in _TOO_EARLY and rounds * cases < FEWEST_PAIRS:
        more = math.ceil(FEWEST_PAIRS / cases) - rounds
        return Projection(more, more, 0)
    if arm.reason == "no-look" or _was_cut_short(view, name):
        planned = plan.repeats if RULES[view.run.plan.rule].by_round else default_rounds(cases)
        total = max(planned, math.ceil(FEWEST_PAIRS / cases), rounds + 1)
        return Projection(1, total - rounds, 0)
    if arm.reason != "too-uncertain":
        return None
    scores = flat(view.rows.scores(name, rounds))
    unit = arm.cost_unit or next(iter(plan.decision.cost_units), None)
    costs = flat(view.rows.costs(name, rounds, unit)) if unit else [Pair(None, None)] * len(scores)
    room = min(room, max(2, MOST_PAIRS // cases))
    return project(Terms.of(plan.decision), scores, costs, cases, room)


def _was_cut_short(view: View, name: str) -> bool:
    """Whether an `interval/1` run ended with too little in to project from. An extension makes
    the calls that it left out.
    """
    run, arm = view.run, view.result.arms[name]
    is_cut = run.close is not None and run.close.reason == "budget" and has_gaps(arm)
    if is_cut and arm.reason in ("cost-unknown", "saving-unknown"):
        return True
    if RULES[run.plan.rule].by_round or arm.reason not in _FROM_GAPS:
        return False
    unjudged = run.plan.judge and arm.missing and exhausted(run, More())
    return not run.whole_rounds or bool(unjudged)


def _extension(
    view: View, run: Run, plan: Plan, arms: tuple[str, ...], need: Projection
) -> Further:
    read, going = _rounds_read(run), _going(run, plan)
    added = read + need.enough - plan.repeats
    most = need.enough if _looks(plan) else max(need.enough, plan.repeats - read)
    likely = need.likely if _looks(plan) else most
    estimate = _cost(view.objects, run, going, likely, most)
    flags = tuple(_budget_flags(run, going, most, estimate))
    if estimate and estimate.usd and "--max-usd" in flags:
        limit, (low, high) = Decimal(flags[flags.index("--max-usd") + 1]), estimate.usd
        estimate = replace(estimate, usd=(min(low, limit), min(high, limit)))
    if added > 0 or not flags or not _looks(plan):
        flags = ("--rounds", str(max(1, added)), *flags)
    rounds = counted(most, "more round")
    if not need.chance:
        words = f"It is too early to tell how many rounds it needs. This allows {rounds}."
    elif likely < most:
        words = (
            f"It will probably take about {counted(likely, 'more round')}. This allows {most:,}, "
            "and stops at the first that decides."
        )
    elif need.chance < 0.8:
        words = f"This allows {rounds}."
    else:
        words = f"If later pairs are like these, {rounds} will probably decide it."
    if 0 < need.chance < 0.8:
        words += f" The chance of an answer is only about {round(need.chance, 1):.0%}."
    return Further(arms, words, flags, read + most, estimate)


def _cost(objects: Objects, run: Run, plan: Plan, fewest: int, most: int) -> Estimate | None:
    """None for an export that withholds what the agent was sent."""
    with suppress(EvidenceError, InputError):
        estimator = Estimator(objects, replace(run.frozen, plan=plan), [run])
        low, high = estimator.more_rounds(fewest), estimator.more_rounds(most)
        return Estimate(
            (low.calls[0], high.calls[1]),
            (low.tokens[0], high.tokens[1]) if low.tokens and high.tokens else None,
            (low.usd[0], high.usd[1]) if low.usd and high.usd else None,
            high.basis,
        )
    return None


def _budget_flags(run: Run, plan: Plan, rounds: int, estimate: Estimate | None) -> Iterator[str]:
    """For each limit that would stop those rounds, what they need at the run's rate so far."""
    budget, spent = plan.budget, run.spending
    calls = sum(planned_calls(replace(plan, repeats=rounds)))
    calls -= sum(run.has_asked(control.subject) for control in controls_of(plan))
    if run.plan.judge and not RULES[run.plan.rule].by_round:  # It may owe verdicts on old rounds.
        calls += max(0, planned_calls(run.plan)[1] - len(run.judging))
    if budget.max_calls is not None and budget.max_calls - spent.calls < calls:
        yield from ("--max-calls", str(calls))
    usd, tokens = (estimate.usd, estimate.tokens) if estimate else (None, None)
    for flag, limit, used, reserve, ends in (
        ("--max-usd", budget.max_usd, spent.usd.charged, spent.usd.reserve, usd),
        ("--max-tokens", budget.max_tokens, spent.tokens.charged, spent.tokens.reserve, tokens),
        ("--max-seconds", budget.max_seconds, spent.elapsed, 0, None),
    ):
        if limit is None:
            continue
        need = Decimal(used) / max(1, spent.calls) * calls * _SLACK + reserve
        if ends and estimate:
            need = max(need, Decimal(ends[1] if estimate.basis == "history" else ends[0]))
        if limit - used <= need:
            amount = Context(2, ROUND_UP).plus(need or Decimal(limit))
            yield from (flag, str(math.ceil(amount)) if flag != "--max-usd" else f"{amount:f}")
