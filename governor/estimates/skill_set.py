"""What is said of a set before it spends: one estimate, and each kind of warning once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal

from governor.estimates.cost import Estimate
from governor.model.results import Bounds
from governor.model.skill_set import Limits
from governor.model.text import counted
from governor.report.wording import dollars, some
from governor.state.spending import Spending

_PARTICULARS = re.compile(r'"[^"]*"|\S*[/\d]\S*')


def combined(estimates: Sequence[tuple[Estimate, int]], spending: Spending) -> Estimate:
    """Each run's estimate, less the calls that it has made, and within what the budget has left."""

    def total(unit: str) -> Bounds | None:
        ends = [Decimal(0), Decimal(0)]
        for estimate, made in estimates:
            if (amounts := getattr(estimate, unit)) is None:
                return None
            for end, calls in enumerate(estimate.calls):
                ends[end] += Decimal(amounts[end]) * max(0, calls - made) / max(1, calls)
        return ends[0], ends[1]

    calls, tokens, usd = total("calls") or (Decimal(0), Decimal(0)), total("tokens"), total("usd")
    most_calls, meter = calls[1], spending.usd
    if spending.max_calls is not None:
        most_calls = min(most_calls, Decimal(max(0, spending.max_calls - spending.calls)))
    room = None if meter.limit is None else Decimal(max(0, meter.limit - meter.charged))
    if room is not None and usd and usd[0]:
        most_calls = min(most_calls, room * calls[0] / usd[0])
    shares = [min(Decimal(1), most_calls / end) if end else end for end in calls]

    def within(ends: Bounds) -> Bounds:
        low, high = (end * share for end, share in zip(ends, shares, strict=True))
        return Context(2, ROUND_DOWN).plus(low), Context(2, ROUND_UP).plus(high)

    tokens, usd = tokens and within(tokens), usd and within(usd)
    if usd and room is not None:
        if tokens and all(usd):  # No more tokens than the dollars could buy at the cheaper mix.
            most = Context(2, ROUND_UP).plus(room * max(tokens[0] / usd[0], tokens[1] / usd[1]))
            tokens = min(tokens[0], most), min(tokens[1], most)
        usd = min(usd[0], room), min(usd[1], room)
    is_seen = bool(estimates) and all(estimate.basis == "history" for estimate, _ in estimates)
    return Estimate(
        (round(min(calls[0], most_calls)), round(most_calls)),
        (int(tokens[0]), int(tokens[1])) if tokens else None,
        usd,
        "history" if is_seen else "size",
    )


def limit_line(limits: Limits, spent_calls: int = 0) -> str:
    most = [dollars(limits.max_usd)] if limits.max_usd else []
    most += [counted(limits.max_calls, "call")] if limits.max_calls else []
    if not most:
        return "The set has no limit; --max-usd or --max-calls gives it one."
    earlier = f", counting its {counted(spent_calls, 'call')} so far" if spent_calls else ""
    return f"The whole set stops at {' or '.join(most)}{earlier}."


def folded(warnings: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Warnings that differ only in names, numbers and paths share a line, with the first's words."""
    kinds: dict[str, dict[str, list[str]]] = {}
    for name, lines in warnings.items():
        for line in lines:
            kind = _PARTICULARS.sub("", re.sub(rf"\b{re.escape(name)}\b", "", line))
            kinds.setdefault(kind, {}).setdefault(line, []).append(name)
    for alike in kinds.values():
        (line, names), *others = alike.items()
        more = list(dict.fromkeys(name for _, own in others for name in own))
        yield f"{some(names)}: {line}" + (
            f" (and {len(others):,} like it, in {some(more)})" if more else ""
        )
