"""The tables that describe a run: scores by case, measures, stability, traps and activation."""

from collections.abc import Iterator, Sequence

from governor.analysis.rules import RULES
from governor.model.messages import some
from governor.model.plan import Plan
from governor.model.text import counted
from governor.report.descriptives import Activation, Average, Description, Trap, describe
from governor.report.document import Block, Lines, Table
from governor.report.sections.hypotheses import hypothesis_tables
from governor.report.view import View
from governor.report.wording import rate, significant

_LISTED_CASES = 10


def study_blocks(view: View) -> Iterator[Block]:
    """Yield those of the tables that this run has rows for."""
    plan = view.run.plan
    yield from hypothesis_tables(plan, view.result.hypotheses)
    description = describe(view)
    if not description.rounds:
        return
    tables = [
        _measures(plan, description),
        _stability(plan, description),
        _traps(plan, description),
    ]
    if not RULES[plan.rule].screen:
        tables.insert(0, _scores(plan, description))
    yield from (table for table in tables if table.rows)


def activation_blocks(view: View) -> Iterator[Block]:
    """Yield how often the agent loaded the skill, if an arm has one to load."""
    plan = view.run.plan
    if view.run.imported or not any(arm.activates for arm in plan.arms.values()):
        return
    activation = describe(view).activation
    if not plan.agent.has_tools:
        yield Lines(["Not measured: the model got the skill as its system prompt in every trial."])
    elif activation:
        yield _activation(plan, activation)
    else:
        yield Lines(["Unknown: no trial reported whether the agent loaded the skill."])


def _activation(plan: Plan, activation: Sequence[Activation]) -> Table:
    rows = []
    for each in activation:
        arm = f"{each.arm} (forced to load)" if plan.arms[each.arm].force_load else each.arm
        cases = "should trigger" if each.should_trigger else "should not trigger"
        rows.append((arm, cases, rate(each.loaded, each.known), f"{each.missing:,}"))
    notes = ["A trial that crashed before it loaded the skill is unknown, and is not a miss."]
    if all(each.should_trigger for each in activation):
        notes.append("No case has should_trigger = false, so needless loading was not tested.")
    return Table(("arm", "cases that", "loaded the skill", "unknown"), rows, notes=notes)


def _average(average: Average) -> str:
    if average.mean is None:
        return "unknown"
    text = significant(average.mean)
    if average.interval:
        low, high = average.interval
        text = f"{average.passes}/{average.known} ({low * 100:.0f}–{high * 100:.0f}%)"
    return f"{text}, {average.missing:,} missing" if average.missing else text


def _scores(plan: Plan, description: Description) -> Table:
    averages = list(description.cases.items())
    if len(averages) > 1:
        averages.insert(0, ("all cases", description.scores))
    rows = [(name, *map(_average, arms.values())) for name, arms in averages]
    are_passes = any(average.interval for average in description.scores.values())
    what = "Passes, with Wilson's 95% interval," if are_passes else "Mean scores from 0 to 1,"
    note = f"{what} over {counted(description.rounds, 'round')}."
    return Table(("case", *plan.arms), rows, "Scores by case", [note])


def _measures(plan: Plan, description: Description) -> Table:
    rows = [(name, *map(_average, arms.values())) for name, arms in description.measures.items()]
    return Table(("mean per trial", *plan.arms), rows, "Measures")


def _stability(plan: Plan, description: Description) -> Table:
    rows = []
    for arm, stability in description.stability.items():
        if stability.cases:
            changed = len(stability.changed)
            count = f"{changed:,} of {stability.cases:,} ({changed / stability.cases:.0%})"
            rows.append((arm, count, some(stability.changed, most=_LISTED_CASES)))
    what = "preference" if plan.decision.score == "preference" else "score"
    return Table(("arm", f"cases whose {what} changed between repeats", "which"), rows, "Stability")


def _traps(plan: Plan, description: Description) -> Table:
    traps = description.traps
    names = {case.id: case.trap or "" for case in plan.cases}
    rows = [(names[case], case, *map(_trap, arms.values())) for case, arms in traps.items()]
    counts = []
    for arm in plan.arms:
        handled = sum(bool(arms[arm].handled) for arms in traps.values())
        counts.append(f"{arm} {handled} of {len(traps)}")
    note = f"Handled, which takes a pass in every repeat: {', '.join(counts)}."
    return Table(("trap", "case", *plan.arms), rows, "Traps", [note])


def _trap(trap: Trap) -> str:
    passes = f"({trap.passes}/{trap.trials})"
    if trap.handled is None:
        return f"unknown {passes}"
    return f"handled {passes}" if trap.handled else f"missed {passes}"
