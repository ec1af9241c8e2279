"""The rules of the feature `blinding/1`: which records list it, and what they must then hold."""

from governor.model import records as r
from governor.state.features import BLINDING
from governor.state.run import Run


def require_blinding(run: Run, record: r.Record) -> None:
    """Raise ValueError if a record lacks what the run's plan promised, or uses it unlisted."""
    match record:
        case r.PlanRecord():
            has_field = record.judge_template is not None
            is_needed = run.plan.judge is not None
        case r.PacketRecord():
            has_field = record.sources is not None
            is_needed = True
        case r.ControlRecord() | r.VerdictRecord():
            has_field = record.reply_span is not None
            is_needed = record.call is not None and bool(record.items)
        case _:
            return
    if has_field and not (is_needed and BLINDING in record.features):
        raise ValueError(f"it has a field of {BLINDING} that it may not have, or does not list it")
    if is_needed and not has_field and BLINDING in (*run.record.features, *record.features):
        raise ValueError(f"it lacks the field that {BLINDING} requires")
