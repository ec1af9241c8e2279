"""Each arm's effect against the margin, and how strong the evidence for it is."""

from collections.abc import Iterator
from decimal import Decimal

from governor.analysis.rules import RULES
from governor.model.text import counted
from governor.report.circumstances import routine_notes
from governor.report.document import Bar, Block, Lines, Plot
from governor.report.sections.provenance import runs_seen_before
from governor.report.view import View
from governor.report.wording import confidence, error_rate, plain, scored_pairs


def effect_blocks(view: View) -> Iterator[Block]:
    """Yield the plot of the effects. A screen has no interval to draw."""
    plan = view.run.plan
    rule = RULES[view.result.rule]
    if rule.screen:
        return
    new_cases_decide = plan.generalizes and not rule.by_round
    bars = []
    for name, arm in view.result.arms.items():
        if not new_cases_decide:
            bars.append(Bar(name, "on these cases", arm.effect, arm.interval, decides=True))
        if not rule.by_round:
            label = "on new cases like them"
            bars.append(Bar(name, label, arm.effect, arm.new_cases, decides=new_cases_decide))

    margins = _margins(view)
    notes = [f'Points of score gained over "{plan.decision.baseline}".']
    notes += map(_meaning_of, margins)
    cases = "new cases" if new_cases_decide else "these cases"
    notes.append(f"The interval on {cases} decides. {confidence(plan)}")
    if not rule.by_round and any(view.rounds(arm) < plan.repeats for arm in plan.arms):
        notes.append("An early decision widens it.")
    yield Plot(bars, margins, [" ".join(notes)])


def strength_blocks(view: View) -> Iterator[Block]:
    """Yield what the decision rests on, and how often its rule is wrong."""
    run = view.run
    lines = [_basis(view)]
    if not run.imported:
        lines.append(
            "The cases, the margin and the rule were frozen before this run's first trial."
        )
    earlier = runs_seen_before(view, run)
    if earlier:
        lines.append(
            f"Results of {counted(len(earlier), 'earlier run')} were known by then. Error rates "
            "are per run, and do not allow for trying again."
        )
    lines += routine_notes(run)
    if run.posthocs:
        lines.append("Post-hoc analyses follow below. They do not change this decision.")
    yield Lines(lines)


def _margins(view: View) -> list[Decimal]:
    """Return the effects at which the plot draws a margin.

    A gain is held against plus the margin, and a claim to be no worse against minus it.
    """
    rule = view.run.plan.decision
    if rule.goal in ("not-worse", "cheaper"):
        return [-rule.margin]
    if any(arm.reason == "as-good-and-cheaper" for arm in view.result.arms.values()):
        return [-rule.margin, rule.margin]
    return [rule.margin]


def _meaning_of(margin: Decimal) -> str:
    size = plain(abs(margin) * 100)
    if margin < 0:
        return f"An arm counts as no worse once a loss of {size} points, the margin, is ruled out."
    return f"The margin, {size} points, is the least gain that counts as a benefit."


def _basis(view: View) -> str:
    plan = view.run.plan
    if RULES[view.result.rule].screen:
        return "Provisional, from one case done once in each arm. It has no error rate."
    sizes = {name: scored_pairs(arm) for name, arm in view.result.arms.items()}
    first, *others = sizes.values()
    if not others:
        pairs = first
    elif all(size == first for size in others):
        pairs = f"{first} per arm"
    else:
        pairs = ", ".join(f"{size} for {name}" for name, size in sizes.items())
    cases = counted(len(plan.scored_cases), "case")
    return (
        f"Provisional, by the rule {view.result.rule}, from {pairs}, on {cases}. {error_rate(plan)}"
    )
