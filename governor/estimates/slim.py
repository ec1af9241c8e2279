"""The confirmation that is expected to follow a screening of `slim`."""

from msgspec.structs import replace

from governor.decision.slimming import confirming
from governor.model.plan import Plan
from governor.state.calls import planned_calls


def expected_confirmation(screening: Plan) -> Plan:
    """Return the confirmation's plan, were the screening to cut the last half of the sections."""
    assert screening.slim is not None
    sections = screening.slim.sections
    return confirming(screening, "", sections[len(sections) // 2 :], screening.budget)


def calls_of_both_runs(screening: Plan, rounds: int) -> int:
    """Count the calls of the screening, and of a confirmation with that many rounds."""
    confirmation = replace(expected_confirmation(screening), repeats=rounds)
    return sum(planned_calls(screening)) + sum(planned_calls(confirmation))
