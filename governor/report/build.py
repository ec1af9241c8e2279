"""The report from top to bottom."""

from collections.abc import Iterator
from functools import lru_cache

from governor.analysis.rules import RULES
from governor.model.text import counted, one_line
from governor.report.circumstances import circumstances
from governor.report.document import Bar, Block, Document, Lines, Plot, ReportSection
from governor.report.paths import pathless
from governor.report.sections import blinding, cases, counts, provenance, review
from governor.report.sections.analysis import study_tables
from governor.report.sections.changes import changes
from governor.report.sections.custody import custody
from governor.report.sections.decision import rulings
from governor.report.sections.terms import terms
from governor.report.sections.versions import versions
from governor.report.slim import EXPLORATORY, slimming
from governor.report.view import View
from governor.report.wording import confidence, error_rate, plain, scored_pairs
from governor.verifier.trust_basis import belief_in, trust_line

_SCREEN = (
    "PROVISIONAL SCREEN by screen/1. One pair names a candidate and proves nothing: "
    "the same two arms often swap places on a second try."
)


@lru_cache(maxsize=1)  # A decision is written as HTML and as Markdown, from one view.
def document(view: View) -> Document:
    run, plan, grid = view.run, view.run.plan, cases.grid(view)
    screen = RULES[view.result.rule].screen
    every = (
        ReportSection("slim", "Slimming", list(slimming(view))),
        ReportSection("decision", "Decision", list(rulings(view))),
        ReportSection("change", "What to change", list(changes(view, grid))),
        ReportSection("cases", "Cases", [grid]),
        ReportSection("arms", "Arms", list(versions(view))),
        ReportSection("strength", "Strength of the evidence", [Lines(list(_strength(view)))]),
        ReportSection("effects", "Effects", [] if screen else list(_effects(view))),
        ReportSection("study", "Study", study_tables(view)),
        ReportSection("cost", "Cost", list(counts.cost(view))),
        ReportSection("activation", "Activation", list(counts.activation(view))),
        ReportSection("failures", "Failures", list(counts.failures(view))),
        ReportSection("review", "Review", list(review.results(view))),
        ReportSection("blinding", "Blinding and agreement", list(blinding.blinding(view))),
        ReportSection("extensions", "Extensions", list(provenance.extensions(view))),
        ReportSection("posthoc", "Post-hoc analyses", list(provenance.posthoc(view))),
        ReportSection("history", "History of runs", list(provenance.history(view))),
        ReportSection("proof", "What is and is not proved", list(provenance.proof(view))),
    )
    sections = [section for section in every if section.blocks]
    facts = [
        f"run {run.id}",
        f"{run.record.time:%Y-%m-%d}",
        "imported" if run.imported else one_line(pathless(plan.agents_label), 100),
        counted(len(plan.cases), "case"),
        counted(run.sealed, "trial"),
        *filter(None, [counts.spent_in_all(view)]),
    ]
    return Document(
        title=one_line(plan.name),
        facts=facts,
        claim=one_line(plan.claim),
        warning=_SCREEN if screen else EXPLORATORY if plan.screens_sections else "",
        trust=trust_line({run.id: belief_in(run)}),
        custody=list(custody(view)),
        sections=[*sections, ReportSection("terms", "Terms", [terms(sections)])],
        footer=f"{'Imported' if run.imported else 'Plan registered'} as {run.head}. "
        "This report is a view of the evidence; governor verify checks the evidence itself.",
    )


def _strength(view: View) -> Iterator[str]:
    run, plan = view.run, view.run.plan
    if RULES[view.result.rule].screen:
        yield "Provisional, from one case done once in each arm. It has no error rate."
    else:
        sizes = {name: scored_pairs(arm) for name, arm in view.result.arms.items()}
        pairs = ", ".join(f"{size} for {name}" for name, size in sizes.items())
        if len(alike := set(sizes.values())) == 1:
            pairs = f"{alike.pop()} per arm" if len(sizes) > 1 else alike.pop()
        yield (
            f"Provisional, by the rule {view.result.rule}, from {pairs}, on "
            f"{counted(len(plan.scored_cases), 'case')}. {error_rate(plan)}"
        )
    if not run.imported:
        yield "The cases, the margin and the rule were frozen before this run's first trial."
    if earlier := provenance.seen_earlier(view, run):
        yield (
            f"Results of {counted(len(earlier), 'earlier run')} were known by then. Error rates "
            "are per run, and do not allow for trying again."
        )
    yield from circumstances(run)
    if run.posthocs:
        yield "Post-hoc analyses stand beside this decision, below. They do not change it."


def _effects(view: View) -> Iterator[Block]:
    plan, bars = view.run.plan, []
    by_round = RULES[view.result.rule].by_round
    beyond = plan.generalizes and not by_round
    for name, arm in view.result.arms.items():
        if not beyond:
            bars.append(Bar(name, "on these cases", arm.effect, arm.interval, True))
        if not by_round:
            bars.append(Bar(name, "on new cases like them", arm.effect, arm.new_cases, beyond))
    notes = [
        f'Points of score gained over "{plan.decision.baseline}". The margin, '
        f"{plain(plan.decision.margin * 100)} points, is the least gain that counts as a benefit."
    ]
    notes += [
        f"The interval {'on new cases' if beyond else 'on these cases'} decides. {confidence(plan)}"
    ]
    if not by_round and any(view.rounds(arm) < plan.repeats for arm in plan.arms):
        notes[-1] += " An early decision widens it."
    yield Plot(bars, plan.decision.margin, notes)
