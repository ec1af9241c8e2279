"""What a run will probably cost: from earlier calls in its ledger, or else from sizes.

It is advice. Nothing is decided or verified by it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal
from statistics import mean
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from governor.estimates.call_sizes import Uses, agent_uses, judge_uses
from governor.estimates.power import fewest_rounds
from governor.model.agent import Agent
from governor.model.calls import Call
from governor.model.codec import Struct
from governor.model.errors import EvidenceError, InputError
from governor.model.frozen import Frozen
from governor.model.plan import JUDGE, Plan
from governor.model.records import PlanRecord
from governor.model.results import Bounds
from governor.report.wording import dollars
from governor.seal.store import Objects
from governor.state.run import Run
from governor.state.schedule import planned_calls

INFO_KEY = "estimate"
_SAME_CASES, _OTHER_CASES = Decimal("1.25"), Decimal(2)


class Estimate(Struct, frozen=True):
    """Each range is from low to high, for the agent and the judge together. None is unknown."""

    calls: tuple[int, int]
    tokens: tuple[int, int] | None
    usd: tuple[Decimal, Decimal] | None
    basis: Literal["history", "size"]

    @property
    def amounts(self) -> str:
        parts = [] if self.usd is None else [_between(*map(dollars, self.usd))]
        parts += [_between(*(f"{n:,}" for n in self.tokens)) + " tokens"] if self.tokens else []
        parts.append(_between(*(f"{n:,}" for n in self.calls)) + " calls")
        if self.usd is None:
            unknown = "dollars" if self.tokens else "tokens and dollars"
            parts[-1] += f"; {unknown} unknown"
        return ", ".join(parts)

    def __str__(self) -> str:
        if self.basis == "history":
            return f"{self.amounts} (from earlier calls in this ledger)"
        return f"{self.amounts} (a guess from the sizes of the inputs)"


class _PerCall(NamedTuple):
    tokens: Bounds | None = None
    usd: Bounds | None = None


class Estimator:
    """`earlier` are the ledger's runs, oldest first. Their objects are in `store`, if not `objects`."""

    def __init__(
        self, objects: Objects, frozen: Frozen, earlier: Iterable[Run], store: Objects | None = None
    ) -> None:
        self._plan, self._roles = frozen.plan, list[_PerCall]()
        self._basis: Literal["history", "size"] = "size"
        runs = [run for run in earlier if not run.imported][::-1]
        for role in ("agent", JUDGE):
            if role not in self._plan.agents:
                self._roles.append(_PerCall())
                continue
            uses = _uses(objects, frozen, role)
            seen = next(_from_history(frozen, role, uses, runs, store or objects), None)
            self._roles.append(seen or _from_size(_agents(self._plan, role), uses))
            if seen and role != JUDGE:
                self._basis = "history"

    def whole_run(self, at_least: int = 1) -> Estimate:
        """From the fewest rounds that could decide to the most, within the plan's budget."""
        plan, budget = self._plan, self._plan.budget
        fewest = min(plan.repeats, max(at_least, fewest_rounds(plan)))
        low, high = _calls(plan, fewest), _calls(plan, plan.repeats)
        cheapest = self._estimate(high, high)
        share = Decimal(1)
        for limit, amounts in (
            (budget.max_calls, cheapest.calls),
            (budget.max_tokens, cheapest.tokens),
            (budget.max_usd, cheapest.usd),
        ):
            if limit is not None and amounts and amounts[0]:
                share = min(share, Decimal(limit) / amounts[0])
        high = [calls * share for calls in high]
        found = self._estimate(min(low, high, key=sum), high)
        tokens, usd = found.tokens, found.usd
        if tokens and (most := budget.max_tokens):
            tokens = min(tokens[0], most), min(tokens[1], most)
        if usd and budget.max_usd:
            usd = min(usd[0], budget.max_usd), min(usd[1], budget.max_usd)
        return replace(found, tokens=tokens, usd=usd)

    def more_rounds(self, rounds: int) -> Estimate:
        """For that many rounds after the first, whatever the plan's limits are."""
        first, second = _calls(self._plan, 1), _calls(self._plan, 2)
        calls = [rounds * (after - before) for before, after in zip(first, second, strict=True)]
        return self._estimate(calls, calls)

    def _estimate(self, fewest: Sequence[Decimal], most: Sequence[Decimal]) -> Estimate:
        def total(each: list[Bounds | None]) -> Bounds | None:
            low = high = Decimal(0)
            for own, few, many in zip(each, fewest, most, strict=True):
                if many and own is None:
                    return None
                low, high = (low + few * own[0], high + many * own[1]) if own else (low, high)
            return Context(2, ROUND_DOWN).plus(low), Context(2, ROUND_UP).plus(high)

        tokens = total([role.tokens for role in self._roles])
        return Estimate(
            (round(sum(fewest)), round(sum(most))),
            (math.floor(tokens[0]), math.ceil(tokens[1])) if tokens else None,
            total([role.usd for role in self._roles]),
            self._basis,
        )


def estimate_in(record: PlanRecord) -> Estimate | None:
    """The one that was made when the plan was signed, if any."""
    try:
        return msgspec.convert(record.info.get(INFO_KEY), Estimate)
    except msgspec.ValidationError:
        return None


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _calls(plan: Plan, rounds: int) -> list[Decimal]:
    """The agent's and the judge's. The judge's controls are asked once, whatever the rounds."""
    none, one = (planned_calls(replace(plan, repeats=repeats)) for repeats in (0, 1))
    return [Decimal(once + rounds * (own - once)) for own, once in zip(one, none, strict=True)]


def _uses(objects: Objects, frozen: Frozen, role: str) -> list[Uses]:
    if role == JUDGE:
        return list(filter(None, [judge_uses(objects, frozen)]))
    return list((agent_uses(objects, frozen) or {}).values())


def _agents(plan: Plan, role: str) -> list[Agent]:
    """The judge, or each arm's agent."""
    if role == JUDGE:
        return [plan.judge] if plan.judge else []
    return [plan.agent_of(arm) for arm in plan.arms]


def _from_size(agents: list[Agent], uses: list[Uses]) -> _PerCall:
    if not uses:
        return _PerCall()
    ends = list(zip(*uses, strict=True))
    low, high = (mean(Decimal(use.tokens) for use in end) for end in ends)
    least, most = (
        _mean([a.usd(use, None) for a, use in zip(agents, end, strict=True)]) for end in ends
    )
    return _PerCall((low, high), None if least is None or most is None else (least, most))


def _from_history(
    frozen: Frozen, role: str, uses: list[Uses], runs: list[Run], store: Objects
) -> Iterator[_PerCall]:
    """From each run of the same models, scaled by how much larger its calls are now."""
    agent, now = frozen.plan.agents[role], {_model(a): a for a in _agents(frozen.plan, role)}
    for run in runs:
        was = set(map(_model, _agents(run.plan, role)))
        if was != now.keys() or not (calls := _counted(run, role)):
            continue
        tokens = _mean([Decimal(call.usage.tokens) for _, call in calls if call.usage])
        priced = (
            now.get(_model(by), by).usd(c.usage, None if c.at_list_price else c.usd)
            for by, c in calls
        )
        usd = _mean([each for each in priced if each is not None])
        if tokens is None and usd is None:
            continue
        with suppress(EvidenceError, InputError):  # An export may withhold what it was sent.
            before = _uses(store, run.frozen, role)
            added = _lightest(uses) - _lightest(before) if uses and before else 0
            growth = _growth(agent, tokens, added, _lightest(before)) if added else Decimal(1)
            slack = _SAME_CASES if run.plan.cases == frozen.plan.cases else _OTHER_CASES
            low, high = min(growth, Decimal(1)) / slack, max(growth, Decimal(1)) * slack
            yield _PerCall(*(None if n is None else (n * low, n * high) for n in (tokens, usd)))


def _growth(agent: Agent, tokens: Decimal | None, added: Decimal | int, before: Decimal) -> Decimal:
    """An agent with tools sends the added tokens with every request, and any other sends them once."""
    whole = before if agent.has_tools or not tokens else tokens
    return max(Decimal(0), 1 + added / max(whole, Decimal(1)))


def _lightest(uses: list[Uses]) -> Decimal:
    return mean(Decimal(use.light.tokens) for use in uses)


def _model(agent: Agent) -> object:
    return agent.kind, agent.model, agent.reasoning, agent.command


def _counted(run: Run, role: str) -> list[tuple[Agent, Call]]:
    """Safe to call while the run goes on. An agent's calls count only once a round of them is in."""
    if role == JUDGE:
        judge = run.plan.agents[JUDGE]
        return [(judge, call) for asked in list(run.judging.values()) for call in asked.counted]
    if any(trial.ending is None for trial in run.round(1)):
        return []
    return [
        (run.plan.agent_of(trial.slot.arm, stage), call)
        for trial in run.trials.values()
        for call, stage in zip(trial.counted, trial.stages, strict=False)
        if stage.is_call
    ]


def _mean(values: Sequence[Decimal | None]) -> Decimal | None:
    known = [value for value in values if value is not None]
    return mean(known) if known and len(known) == len(values) else None
