"""What is said of `slim` before it spends."""

from collections.abc import Iterator

from msgspec.structs import replace

from governor.decision.slimming import confirming
from governor.model.plan import Plan
from governor.model.text import counted
from governor.report.sequential import rounds_to_show
from governor.report.wording import dollars, plain
from governor.state.schedule import planned_calls


def expected_confirmation(screening: Plan) -> Plan:
    """As if the screening had cut the last half of the sections, and spent nothing."""
    assert screening.slim is not None
    sections = screening.slim.sections
    return confirming(screening, "", sections[len(sections) // 2 :], screening.budget)


def calls_for(screening: Plan, rounds: int) -> int:
    """Of both runs, where the confirmation takes that many rounds."""
    second = replace(expected_confirmation(screening), repeats=rounds)
    return sum(planned_calls(screening)) + sum(planned_calls(second))


def procedure_lines(plan: Plan) -> Iterator[str]:
    if (slim := plan.slim) is None:
        return
    if slim.screening:
        yield f"It confirms, on fresh trials, the slim skill that run {slim.screening} chose."
        return
    named = "; ".join(f"{each.heading} (line {each.first})" for each in slim.sections)
    yield f"It screens {len(slim.sections)} sections: {named}."
    yield (
        f"A section stays if the variants with it average {plain(plan.decision.margin * 50)} points "
        "or more over those without. One confirmation then compares the slim skill with the full "
        f"one on fresh trials: the same cases, agent and rule, for {counted(slim.repeats, 'round')} "
        "at most. The limits cover both runs."
    )


def limit_line(screening: Plan) -> str:
    budget = screening.budget
    most = [dollars(budget.max_usd)] if budget.max_usd else []
    most += [counted(budget.max_tokens, "token")] if budget.max_tokens else []
    most += [counted(budget.max_calls, "call")] if budget.max_calls else []
    return f"Together they stop at {' or '.join(most)}." if most else "No limit is set."


def coarseness(screening: Plan) -> Iterator[str]:
    """Warnings for a suite or a budget that will probably confirm nothing."""
    assert screening.slim is not None
    rule, most = screening.decision, screening.budget.max_calls
    lead = "this suite is too coarse to afford a confirmation"
    lines = (len(case.checks) + len(case.checklist) for case in screening.scored_cases)
    if rule.score == "all" or (rule.score != "rubric" and max(lines) < 2):
        yield (
            f"{lead}, unless its answers hardly vary: each trial only passes or fails. Give each "
            'case several assertions, scored by their share (score = "mean")'
        )
    ties = rounds_to_show(expected_confirmation(screening), 0, -float(rule.margin))
    if ties is None:
        yield f"{lead} at this margin; widen --margin"
    elif ties > screening.slim.repeats or (most is not None and calls_for(screening, ties) > most):
        yield (
            f"these limits are too low to afford a confirmation: a slim skill that always ties needs "
            f"{counted(ties, 'round')}, and {calls_for(screening, ties):,} calls with the screening; "
            "raise --repeats or --max-calls, or widen --margin"
        )
