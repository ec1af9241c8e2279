"""An approval that names a `set` record pays only for calls within that record's limits."""

from collections import Counter
from collections.abc import Mapping

from governor.model.errors import EvidenceError
from governor.model.records import StartRecord
from governor.model.text import counted
from governor.state.approvals import missing_approval
from governor.state.run import Run
from governor.verifier.index import Index, Trace


def check_approvals(
    index: Index, traces: Mapping[str, Trace]
) -> tuple[list[EvidenceError], list[str]]:
    """The problems, and notes of calls outside the limits that another approval paid for."""
    binding = {record.seq: index.binding(record) for record in index.sets}
    problems, notes, paid_for = [], [], Counter[int]()
    for name, trace in traces.items():
        outside = []
        for part, start in trace.bound:
            under = index.set_before(name, trace, start.seq)
            sets = binding[under.seq] if under else frozenset()
            if not _is_approved(part, start, sets):
                problems.append(
                    f"{name}: {start.file}: it is outside the approved limits of its set"
                )
                break
            if under and not _is_approved(part, start, frozenset()):
                paid_for[under.seq] += 1
            if not any(approval.set in sets for approval in part.approvals):
                outside.append(start)
        if outside:
            calls = counted(len(outside), "call")
            notes.append(f"{name}: {calls} outside the set's approved limits, by another approval")
    for record in index.sets:
        head, most = index.heads[record.seq - 1], record.limits.max_calls
        made = sum(count for seq, count in paid_for.items() if head in binding[seq])
        if most is not None and made > most:
            problems.append(f"{made:,} calls rest on an approval of the set's max_calls = {most}")
    return [EvidenceError("approval", message) for message in dict.fromkeys(problems)], notes


def _is_approved(run: Run, start: StartRecord, sets: frozenset[str]) -> bool:
    agent = run.plan.judge if start.judge and run.plan.judge else run.plan.agent
    approvers = run.approvers_within(sets, before=start.seq)
    return missing_approval(run.plan, approvers, agent.traits.paid, start.time) is None
