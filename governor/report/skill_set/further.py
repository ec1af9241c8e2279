"""Works out the `extend` that goes on with a set, asking only for the limits that ran short."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from governor.estimates.amounts import HEADROOM, allowances, rounded, rounded_up
from governor.state.calls import planned_calls
from governor.state.run import Run
from governor.state.spending import Spending


@dataclass(frozen=True)
class Further:
    """The flags of an `extend`. It is of one `skill` where a limit of that skill's own ran short."""

    flags: tuple[str, ...]
    skill: str | None = None


@dataclass(frozen=True)
class Needs:
    """What one skill needs to go on. `own_limits` has as much again of each that ran short."""

    rounds: int
    calls_in_round: Decimal
    own_limits: dict[str, Decimal]

    @classmethod
    def of(cls, run: Run) -> "Needs":
        """Return the needs of a skill's run."""
        calls = Decimal(sum(planned_calls(run.plan))) / run.plan.repeats
        own_limits = _short_limits(run.spending, calls) if run.decision else {}
        return cls(run.plan.repeats, calls, own_limits)


def further_for(skills: Mapping[str, Needs], spending: Spending) -> Further | None:
    """Return how to go on with these skills, given what their set has spent of its budget."""
    if not skills:
        return None
    shared = _short_limits(spending, max(needs.calls_in_round for needs in skills.values()))
    movable = [needs for needs in skills.values() if needs.own_limits.keys() <= shared.keys()]
    if not movable:
        name = min(skills)
        return Further(_flags(shared | skills[name].own_limits), name)
    rounds = max(needs.rounds for needs in movable)
    return Further(_flags(shared or {"--rounds": Decimal(rounds)}))


def _short_limits(spending: Spending, calls: Decimal) -> dict[str, Decimal]:
    """Return as much again, by its flag, of each limit that has no room for so many calls."""
    short = {}
    for allowance in allowances(spending.budget, spending):
        needed = allowance.charged * calls / max(1, spending.calls) + allowance.reserve
        if allowance.left < needed or not allowance.left:
            again = rounded(allowance.limit) if allowance.unit == "usd" else allowance.limit
            least = rounded_up(needed * HEADROOM)
            if allowance.unit != "usd":
                least = least.to_integral_value()
            short[f"--max-{allowance.unit}"] = max(again, least)
    seconds = spending.budget.max_seconds
    if seconds is not None and spending.elapsed >= seconds:
        short["--max-seconds"] = seconds
    return short


def _flags(amounts: Mapping[str, Decimal]) -> tuple[str, ...]:
    words = []
    for flag, amount in amounts.items():
        words += [flag, f"{amount.normalize():f}"]
    return tuple(words)
