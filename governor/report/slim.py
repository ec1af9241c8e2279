"""The two runs of `slim` in words: what they will do, each section's worth, and what was confirmed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from governor.analysis.exact import decimal, mean
from governor.analysis.pairs import flat
from governor.decision.blinding import revealed
from governor.decision.slimming import Obstacle, Screened, lines_of, screened
from governor.estimates.call_sizes import BYTES_A_TOKEN
from governor.model.slim import FULL, SLIM
from governor.model.text import counted
from governor.report.document import Block, Lines, Table
from governor.report.view import View
from governor.report.wording import explanation, plain, points, scored_pairs, span
from governor.seal.store import Objects
from governor.state.run import Run

EXPLORATORY = (
    "EXPLORATORY. This run only screens the skill's sections. It tries many variants once, so no "
    "decision on a variant is a recommendation."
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
    """`tokens` is a guess from its size. `worth` is exploratory, and None if it was not measured."""

    heading: str
    line: int
    tokens: int
    worth: Decimal | None
    kept: bool


def worths_of(objects: Objects, screening: Run, found: Screened) -> list[SectionWorth]:
    assert screening.plan.slim is not None
    lines = lines_of(objects, screening.frozen.skills(FULL)[0])
    return [
        SectionWorth(
            section.heading,
            section.first,
            round(sum(map(len, lines[section.first - 1 : section.last])) / BYTES_A_TOKEN),
            None if worth is None else decimal(worth),
            section not in found.cut,
        )
        for section, worth in zip(screening.plan.slim.sections, found.worths, strict=True)
    ]


def is_confirmed(view: View) -> bool:
    return SLIM in view.result.arms and view.result.arms[SLIM].decision == "keep"


def sections_in(view: View) -> tuple[list[SectionWorth], Obstacle | None]:
    """For a view of either run."""
    assert view.run.plan.slim is not None
    screening = view.history.runs[view.run.plan.slim.screening or view.run.id]
    found = screened(screening, view.secret if screening is view.run else revealed(screening))
    return worths_of(view.objects, screening, found), found.obstacle


def slimming(view: View) -> Iterator[Block]:
    """Nothing for a run that is not one of `slim`."""
    if view.run.plan.slim is None:
        return
    sections, obstacle = sections_in(view)
    if any(each.worth is not None for each in sections):
        yield _table(sections, view.run.plan.decision.margin)
    if obstacle:
        yield Lines([f"{_OBSTACLES[obstacle]} {_NOTHING}"], "No confirmation")
    elif SLIM not in view.result.arms:
        yield Lines([f"Only the confirmation can tell whether the cut is safe. {_NOTHING}"], "Next")
    elif is_confirmed(view):
        yield Lines(list(_confirmed(view, sections)), "Confirmed on fresh trials")
    else:
        why = explanation(view.run.plan, view.result.arms[SLIM])
        yield Lines([f"The slim skill against the full one: {why} {_NOTHING}"], "Not confirmed")


def _table(sections: Sequence[SectionWorth], margin: Decimal) -> Table:
    notes = [
        "Worth is the points of score with a section over those without it, in one round. It has "
        f"no error rate. A section stays at {plain(margin * 50)} or more. Tokens are a guess from "
        "its size.",
    ]
    if cut := [f'"{each.heading}"' for each in sections if not each.kept]:
        notes.append(
            "A section that no case exercises looks worthless, whatever it does for real work. "
            f"Read those that would be cut: {', '.join(cut)}."
        )
    return Table(
        ("section", "line", "tokens", "worth", "screening"),
        [
            (s.heading, s.line, f"{s.tokens:,}", points(s.worth), "keep" if s.kept else "cut")
            for s in sections
        ],
        "Sections (exploratory)",
        notes,
    )


def _confirmed(view: View, sections: Sequence[SectionWorth]) -> Iterator[str]:
    arm, margin = view.result.arms[SLIM], plain(view.run.plan.decision.margin * 100)
    yield (
        f"On these cases, the slim skill loses less than {margin} points against the full one: "
        f"{span(arm.interval)} points, in {scored_pairs(arm)}."
    )
    cut = sum(each.tokens for each in sections if not each.kept)
    yield f"It is about {counted(cut, 'token')} shorter, on each use."
    if (saved := tokens_saved(view)) is not None:
        way = "fewer" if saved >= 0 else "more"
        yield f"As measured, a trial took {abs(saved):,} tokens {way} on average."


def tokens_saved(view: View) -> int | None:
    """For a view of the confirmation: the mean over the pairs that reported their tokens."""
    pairs = flat(view.rows.costs(SLIM, view.result.arms[SLIM].rounds, "tokens"))
    saved: list[Fraction] = [b - t for b, t in pairs if b is not None and t is not None]
    return round(mean(saved)) if saved else None


def advice(view: View) -> str | None:
    """The next step. None where an audit's is right: for an unresolved confirmation too."""
    if view.run.plan.slim is None:
        return None
    if is_confirmed(view):
        return f"Read what was cut, then use the SKILL.md under runs/{view.run.id}/skill."
    if SLIM in view.result.arms:
        is_worse = view.result.arms[SLIM].reason == "harms"
        return (
            "Keep the skill as it is: it does worse without those sections." if is_worse else None
        )
    return "This run only screens sections. Go by its confirmation, if `governor slim` made one."
