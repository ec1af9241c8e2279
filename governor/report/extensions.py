"""An extension in words, for its approver and for whoever reads the result."""

from collections.abc import Iterator

from governor.model.plan import Budget
from governor.model.records import ExtensionRecord
from governor.model.text import counted
from governor.report.wording import dollars, plain, two_rules
from governor.state.extension import extended, open_arms
from governor.state.run import Run


def extension_lines(before: Run, record: ExtensionRecord) -> Iterator[str]:
    """Yield what had been decided, and what the extension allows.

    `before` is the run as it stood when it was extended.
    """
    assert before.decision is not None
    old = before.plan
    new = extended(old, record)
    arms = before.decision.result.arms
    outcomes = ", ".join(f"{name}: {arm.decision} ({arm.reason})" for name, arm in arms.items())
    yield f"After {counted(before.whole_rounds, 'round')}, {old.rule} gave {outcomes}."
    changes = list(_changed_limits(old.budget, new.budget))
    if record.resumes:
        yield f"Resumed under higher limits: {', '.join(changes)}. Every row is kept."
    else:
        changes.insert(0, f"at most {counted(new.repeats, 'round')} (was {old.repeats:,})")
        arms_going_on = ", ".join(open_arms(before))
        yield f"Extended for {arms_going_on} to {', '.join(changes)}. Every row is kept."
    if record.reason:
        yield f"Reason given: {record.reason}"
    if new.rule != old.rule:
        _, alpha, _ = new.decision.sequential_terms
        yield two_rules(old.rule, new.rule, alpha)


def _changed_limits(old: Budget, new: Budget) -> Iterator[str]:
    for name in ("max_usd", "max_calls", "max_tokens", "max_seconds"):
        limits = getattr(new, name), getattr(old, name)
        if limits[0] != limits[1]:
            as_text = dollars if name == "max_usd" else plain
            after, before = ("unset" if limit is None else as_text(limit) for limit in limits)
            yield f"{name} {after} (was {before})"
