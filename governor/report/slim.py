"""The result of `slim` in words: each section's worth, and what was confirmed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from governor.analysis.exact import decimal
from governor.decision.slimming import Obstacle, Screened, lines_of, screened
from governor.estimates.call_sizes import BYTES_A_TOKEN
from governor.model.slim import FULL, SLIM
from governor.model.text import counted, one_line
from governor.report.costs import costs_by_arm, screening_of
from governor.report.document import Block, Lines, Table
from governor.report.view import View, once_per_view
from governor.report.wording import plain, points
from governor.seal.store import Objects
from governor.state.run import Run

EXPLORATORY = (
    "EXPLORATORY. This run is only a screening of the skill's sections. It tries many variants "
    "once, so no decision on a variant is a recommendation."
)
_NOTHING = "Nothing is recommended."
_OBSTACLES: dict[Obstacle, str] = {
    "unsound": "The screening's measurement was unsound; its report says why.",
    "unfinished": "The screening stopped before every variant had run.",
    "never-activated": "The agent never loaded the skill; --force-load tests its content.",
    "no-scores": "No variant scored above 0, so these cases tell nothing.",
    "all-kept": "Every section seems to earn its tokens, so there is no slimmer skill to confirm.",
    "no-budget": "The screening used up the budget, and left none for a confirmation.",
}


@dataclass(frozen=True)
class SectionWorth:
    """One section of a SKILL.md, and what the screening found of it.

    `tokens` is a guess from its size. `worth` is exploratory, and None if it was not measured.
    """

    heading: str
    line: int
    tokens: int
    worth: Decimal | None
    kept: bool


def is_confirmed(view: View) -> bool:
    """Return whether this run confirmed a slim skill."""
    return SLIM in view.result.arms and view.result.arms[SLIM].decision == "keep"


@once_per_view
def sections_in(view: View) -> tuple[list[SectionWorth], Obstacle | None]:
    """Return the skill's sections, and what forbids a confirmation. Either run's view will do."""
    screening = screening_of(view)
    if screening is None:
        screening = view.run
        found = screened(screening, view.secret)
    else:
        found = screened(screening, screening.revealed_secret)
    return _worths(view.objects, screening, found), found.obstacle


def tokens_saved(view: View) -> int | None:
    """Return the mean saving of a confirmation's trial, over the pairs that reported tokens."""
    tokens = costs_by_arm(view)[SLIM].get("tokens")
    return round(tokens.baseline - tokens.treatment) if tokens else None


def slim_blocks(view: View) -> Iterator[Block]:
    """Yield the sections and what came of them, if this is a run of `slim`."""
    if view.run.plan.slim is None:
        return
    sections, obstacle = sections_in(view)
    if any(section.worth is not None for section in sections):
        yield _table(sections, view.run.plan.decision.margin)
    if obstacle:
        yield Lines([f"{_OBSTACLES[obstacle]} {_NOTHING}"], "No confirmation")
    elif SLIM not in view.result.arms:
        yield Lines([f"Only a confirmation can tell whether the cut is safe. {_NOTHING}"])
    elif is_confirmed(view):
        yield Lines(list(_savings(view, sections)), "Confirmed on fresh trials")
    else:
        doubt = "The slim skill was not shown to do as well as the full one."
        yield Lines([f"{doubt} {_NOTHING}"], "Not confirmed")


def advice(view: View) -> str | None:
    """Return the next step after `slim`, or None where that of any audit is right."""
    if view.run.plan.slim is None:
        return None
    if SLIM not in view.result.arms:
        return "This run is only a screening. Go by its confirmation, if `governor slim` made one."
    if is_confirmed(view):
        sections, _ = sections_in(view)
        cut = (f'"{each.heading}" (line {each.line})' for each in sections if not each.kept)
        return one_line(f"Read these sections, then delete them from SKILL.md: {', '.join(cut)}.")
    if view.result.arms[SLIM].reason == "harms":
        return "Keep the skill as it is: it does worse without those sections."
    return None


def _worths(objects: Objects, screening: Run, found: Screened) -> list[SectionWorth]:
    assert screening.plan.slim is not None
    lines = lines_of(objects, screening.frozen.skills(FULL)[0])
    worths = []
    for section, worth in zip(screening.plan.slim.sections, found.worths, strict=True):
        size = sum(map(len, lines[section.first - 1 : section.last]))
        worths.append(
            SectionWorth(
                heading=section.heading,
                line=section.first,
                tokens=round(size / BYTES_A_TOKEN),
                worth=None if worth is None else decimal(worth),
                kept=section not in found.cut,
            )
        )
    return worths


def _table(sections: Sequence[SectionWorth], margin: Decimal) -> Table:
    rows = []
    for section in sections:
        verdict = "keep" if section.kept else "cut"
        tokens = f"{section.tokens:,}"
        rows.append((section.heading, section.line, tokens, points(section.worth), verdict))
    notes = [
        "Worth is the points of score with a section over those without it, in one round. It has "
        f"no error rate. A section stays at {plain(margin * 50)} or more. Tokens are a guess from "
        "its size.",
    ]
    if not all(section.kept for section in sections):
        notes.append(
            "A section that no case exercises looks worthless, whatever it does for real work."
        )
    header = ("section", "line", "tokens", "worth", "screening")
    return Table(header, rows, "Sections (exploratory)", notes, is_whole=True)


def _savings(view: View, sections: Sequence[SectionWorth]) -> Iterator[str]:
    cut = sum(section.tokens for section in sections if not section.kept)
    yield f"The slim skill is about {counted(cut, 'token')} shorter, on each use."
    saved = tokens_saved(view)
    if saved is not None:
        direction = "fewer" if saved >= 0 else "more"
        yield f"As measured, a trial took {abs(saved):,} tokens {direction} on average."
