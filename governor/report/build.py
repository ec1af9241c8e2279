"""Builds a run's document: the brief one for the terminal's summary, and the whole one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from governor.analysis.rules import RULES
from governor.model.text import counted, one_line
from governor.report.circumstances import run_cautions
from governor.report.costs import spent_line
from governor.report.document import (
    Block,
    Cautions,
    Document,
    Lines,
    ReportSection,
)
from governor.report.edit import edit_blocks
from governor.report.next_step import Place
from governor.report.paths import pathless
from governor.report.posthoc import posthoc_blocks
from governor.report.sections import blinding, cases, cost, failures, provenance, review, study
from governor.report.sections.arms import arm_blocks
from governor.report.sections.changes import change_blocks
from governor.report.sections.custody import custody
from governor.report.sections.decision import arm_outcomes, decision_blocks
from governor.report.sections.effects import effect_blocks, strength_blocks
from governor.report.sections.hypotheses import hypothesis_outcomes
from governor.report.sections.terms import terms_section
from governor.report.slim import EXPLORATORY, slim_blocks
from governor.report.view import View, once_per_view
from governor.verifier.trust_basis import trust_basis_of, trust_line

_SCREEN = (
    "PROVISIONAL SCREEN by screen/1. One pair names a candidate and proves nothing: "
    "the same two arms often swap places on a second try."
)


def brief_document(view: View, place: Place | None = None) -> Document:
    """Return the decision with its cautions and next steps. `place` is how commands name the run."""
    run = view.run
    title = one_line(run.plan.name)
    sections = _opening(view, _brief_decision(view, place or Place(run.id)))
    sections.append(ReportSection("posthoc", "Post-hoc analyses", list(posthoc_blocks(view))))
    return Document(
        name=f"{run.plan.name}.{run.id}",
        title=title,
        heading=f"{title}, run {run.id}: provisional decision by {view.result.rule}",
        is_brief=True,
        sections=_with_content(sections),
        outcomes=[*arm_outcomes(view), *hypothesis_outcomes(run.plan, view.result.hypotheses)],
        spent=spent_line(view),
        time=run.record.time,
        warning=EXPLORATORY if run.plan.screens_sections else "",
    )


def whole_document(view: View, place: Place | None = None) -> Document:
    """Return the whole report. `place` is how commands name the run."""
    if place is None:
        return _portable_document(view)
    run = view.run
    brief = brief_document(view, place)
    decision = list(decision_blocks(view, place, with_trends=True))
    sections = _with_content([*_opening(view, decision), *_details(view)])
    origin = "Imported" if run.imported else "Plan registered"
    return replace(
        brief,
        is_brief=False,
        sections=[*sections, terms_section(sections)],
        facts=_facts(view),
        claim=one_line(run.plan.claim),
        warning=_SCREEN if RULES[view.result.rule].screen else brief.warning,
        trust=trust_line({run.id: trust_basis_of(run)}),
        custody=list(custody(view)),
        footer=f"{origin} as {run.head}. This report is a view of the evidence; "
        "governor verify checks the evidence itself.",
    )


@once_per_view
def _portable_document(view: View) -> Document:
    """Return the document for a file, whose commands run in the experiment's folder."""
    return whole_document(view, Place(view.run.id))


def _opening(view: View, decision: Sequence[Block]) -> list[ReportSection]:
    return [
        ReportSection("edit", "The edit", list(edit_blocks(view))),
        ReportSection("slim", "Slimming", list(slim_blocks(view))),
        ReportSection("decision", "Decision", decision),
    ]


def _brief_decision(view: View, place: Place) -> list[Block]:
    if view.run.plan.screens_sections:  # Its many variants are no recommendation.
        return [Cautions(run_cautions(view))]
    statuses = [f"Hypothesis {each.id}: {each.status}." for each in view.result.hypotheses]
    return [*decision_blocks(view, place, with_trends=False), Lines(statuses)]


def _details(view: View) -> Iterator[ReportSection]:
    grid = cases.grid(view)
    sections = (
        ("change", "What to change", change_blocks(view, grid)),
        ("cases", "Cases", [grid]),
        ("arms", "Arms", arm_blocks(view)),
        ("strength", "Strength of the evidence", strength_blocks(view)),
        ("effects", "Effects", effect_blocks(view)),
        ("study", "Study", study.study_blocks(view)),
        ("cost", "Cost", cost.cost_blocks(view)),
        ("activation", "Activation", study.activation_blocks(view)),
        ("failures", "Failures", failures.failure_blocks(view)),
        ("review", "Review", review.review_blocks(view)),
        ("blinding", "Blinding and agreement", blinding.blinding(view)),
        ("extensions", "Extensions", provenance.extension_blocks(view)),
        ("posthoc", "Post-hoc analyses", posthoc_blocks(view)),
        ("history", "History of runs", provenance.history_blocks(view)),
        ("proof", "What is and is not proved", provenance.proof_blocks(view)),
    )
    for address, title, blocks in sections:
        yield ReportSection(address, title, list(blocks))


def _with_content(sections: Sequence[ReportSection]) -> list[ReportSection]:
    return [section for section in sections if section.blocks]


def _facts(view: View) -> list[str]:
    run = view.run
    return [
        f"run {run.id}",
        f"{run.record.time:%Y-%m-%d}",
        "imported" if run.imported else one_line(pathless(run.plan.agents_label), 100),
        counted(len(run.plan.cases), "case"),
        counted(run.sealed, "trial"),
    ]
