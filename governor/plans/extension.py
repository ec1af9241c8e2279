"""Turns "so much more" into an extension's most rounds and limits."""

import dataclasses
from decimal import ROUND_DOWN, Decimal

from msgspec.structs import replace

from governor.analysis.rules.sequential_1 import default_rounds
from governor.formats.convert import convert
from governor.model import limits
from governor.model.codec import Positive, Struct, require_number
from governor.model.errors import InputError
from governor.model.plan import Budget, Plan
from governor.model.records import ExtensionRecord
from governor.plans.price_list import without_list_prices
from governor.plans.validate import check_plan
from governor.state.calls import planned_calls
from governor.state.extension import extended
from governor.state.run import Run
from governor.state.spending import Meter


class More(Struct, frozen=True):
    """How much more an extension allows. None leaves that limit as it is."""

    rounds: Positive | None = None
    max_usd: Decimal | None = None
    max_calls: Positive | None = None
    max_tokens: Positive | None = None
    max_seconds: Decimal | None = None

    def __post_init__(self) -> None:
        require_number("max_usd", self.max_usd, above=True)
        require_number("max_seconds", self.max_seconds, above=True)

    @staticmethod
    def of(**given: object) -> "More":
        """Parse the flags of `extend`. Raise InputError for a value that is no amount."""
        if isinstance(given.get("max_usd"), str):
            given["max_usd"] = str(given["max_usd"]).strip().removeprefix("$")
        try:
            return convert(given, More)
        except ValueError as error:
            raise InputError(str(error)) from None

    def require_some(self) -> None:
        """Raise InputError unless it asks for more of something."""
        if self == More():
            raise InputError("say how much more: --rounds N, --max-usd N or --max-calls N")


def extension_of(run: Run, more: More) -> ExtensionRecord:
    """Return the extension that allows so much more, or raise InputError.

    Its run, its features and its commitment are filled in when it is sealed.
    """
    plan = run.plan
    record = ExtensionRecord(repeats=_most_rounds(run, more), budget=plan.budget, commitment="")
    try:
        record = replace(record, budget=_budget(run, more, extended(plan, record)))
        check_plan(_as_written(extended(plan, record)))
    except ValueError as error:
        raise InputError(f"run {run.id} cannot be extended so: {error}") from None
    flags = _missing_flags(run, more)
    if flags:
        raise InputError(
            f"run {run.id} has used up its budget, so no call could start; add {' and '.join(flags)}"
        )
    return record


def _most_rounds(run: Run, more: More) -> int:
    """Return the rounds that the run may have in all, once it is extended."""
    plan = run.plan
    if more.rounds is not None:
        return plan.repeats + more.rounds
    room = limits.TRIALS // (len(plan.cases) * len(plan.arms))
    further = default_rounds(len(plan.scored_cases))
    return max(plan.repeats, min(room, run.whole_rounds + further))


def _as_written(plan: Plan) -> Plan:
    """Return the plan without the list prices that signing added, or the hypotheses, which are settled."""
    return replace(without_list_prices(plan), hypotheses=())


def _missing_flags(run: Run, more: More) -> list[str]:
    """Return a flag for each limit that admits no further call, and that `more` does not raise."""
    budget = run.plan.budget
    spent = run.spending
    full = {
        "max_usd": not spent.usd.admits(0),
        "max_tokens": not spent.tokens.admits(0),
        "max_calls": budget.max_calls is not None and spent.calls >= budget.max_calls,
        "max_seconds": budget.max_seconds is not None and spent.elapsed >= budget.max_seconds,
    }
    missing = (name for name, is_full in full.items() if is_full and getattr(more, name) is None)
    return [f"--{name.replace('_', '-')} N" for name in missing]


def _budget(run: Run, more: More, plan: Plan) -> Budget:
    """Return the budget in which each raised limit is what was spent, and so much more."""
    budget = plan.budget
    spent = run.spending
    calls = max(1, sum(planned_calls(plan)) - spent.calls)
    if more.max_calls is not None:
        budget = replace(budget, max_calls=spent.calls + more.max_calls)
    if more.max_seconds is not None:
        budget = replace(budget, max_seconds=spent.elapsed + more.max_seconds)
    if more.max_usd is not None:
        share = (more.max_usd / calls).quantize(Decimal("1e-9"), ROUND_DOWN)
        reserve = share if budget.reserve_usd is None else min(budget.reserve_usd, more.max_usd)
        limit = Decimal(_charged(spent.usd, reserve)) + more.max_usd
        budget = replace(budget, max_usd=limit, reserve_usd=reserve)
    if more.max_tokens is not None:
        held = more.max_tokens // calls if budget.reserve_tokens is None else budget.reserve_tokens
        held = min(held, more.max_tokens)
        most = int(_charged(spent.tokens, held)) + more.max_tokens
        budget = replace(budget, max_tokens=most, reserve_tokens=held)
    return budget


def _charged(meter: Meter, reserve: Decimal | int) -> Decimal | int:
    """Return what the calls so far are charged, under this reserve."""
    return dataclasses.replace(meter, reserve=reserve).charged
