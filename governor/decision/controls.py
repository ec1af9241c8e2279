"""The controls as the judge sees them, and whether it told them apart."""

import re
from fractions import Fraction
from typing import NamedTuple

from governor.model.review import Judgement
from governor.state.controls import Control, controls_of
from governor.state.run import Run

_MOST_PASSED = Fraction(1, 4)
_CLEAR_GAP = Fraction(1, 2)
# A line that forbids something, or that is about manner alone, is rightly met by any short sentence.
_MET_BY_ANYTHING = re.compile(
    r"n['’]t\b|\b(no|not|never|none|nothing|neither|nor|cannot|without|free of|only|instead"
    r"|avoid\w*|omit\w*|refrain\w*|exclud\w*|lack\w*|absent|zero|un(changed|touched|modified)|intact"
    r"|at most|under|fewer|less than|shorter|short|brief\w*|concise\w*|terse|one sentence"
    r"|single sentence|tone|polite\w*|professional\w*|neutral|grammat\w*|english|plain"
    r"|nicht|kein\w*|ohne|pas|sans|aucun\w*|sin|não|sem|non|senza|niet|geen|не|без)\b"
    r"|不|没有|未|无|避免|ない|ません|않|없",
    re.IGNORECASE,
)


class Graded(NamedTuple):
    """Of `asked` lines or comparisons, how many the judge gave to that output."""

    passed: int = 0
    asked: int = 0

    @property
    def share(self) -> Fraction:
        return Fraction(self.passed, self.asked or 1)


class Calibration(NamedTuple):
    """How the judge graded its controls, less the checklist lines that any answer may meet.

    `lenient` is set where the unrelated answer may have met only such lines, in unknown words.
    """

    planned: int
    answered: int
    unrelated: Graded
    expected: Graded
    lenient: bool = False

    @property
    def fault(self) -> str | None:
        """A code for why the judge cannot be trusted, or None if it can."""
        unrelated, expected = self.unrelated, self.expected
        if 2 * self.answered <= self.planned:
            return "unreadable" if self.planned else None
        gap = expected.share - unrelated.share
        too_many = unrelated.share == 1 if self.lenient else unrelated.share > _MOST_PASSED
        if too_many and (not expected.asked or gap < _CLEAR_GAP):
            return "passes-unrelated"
        return "fails-expected" if expected.asked and gap <= 0 else None


def graded_controls(run: Run) -> list[tuple[Control, Judgement]]:
    said = {judgement.item: judgement for record in run.controls for judgement in record.items}
    return [(each, said[each.subject]) for each in controls_of(run.plan) if each.subject in said]


def is_telling(line: str) -> bool:
    """Whether an unrelated answer should fail this line of a checklist."""
    return not _MET_BY_ANYTHING.search(line)


def calibration_of(run: Run) -> Calibration | None:
    """None where the plan has no controls, or some are still to be asked."""
    planned, graded = len(controls_of(run.plan)), graded_controls(run)
    if not planned or run.unasked_controls:
        return None
    marks: dict[str, list[bool]] = {"unrelated": [], "expected": []}
    asked, met = set[str](), set[str]()
    for control, judgement in graded:
        if len(control.shows) == 1:
            lines, said = control.case.questions, judgement.checklist.get("A", {})
            telling = [number for number, line in lines.items() if is_telling(line.text)]
            marks[control.shows[0]] += [bool(said.get(number)) for number in telling]
            if control.shows == ("unrelated",):
                asked |= {line.text for line in lines.values()}
                met |= {lines[number].text for number in telling if said.get(number)}
        else:
            first, second = (_standing(judgement, label) for label in "AB")
            marks[control.shows[0]].append(first > second)
            marks[control.shows[1]].append(second > first)
    unrelated, expected = (Graded(sum(own), len(own)) for own in marks.values())
    lenient = len(met) == 1 or 4 * sum(map(_is_not_english, asked)) > len(asked)
    return Calibration(planned, len(graded), unrelated, expected, lenient)


def _is_not_english(line: str) -> bool:
    return any(sign.isalpha() and not sign.isascii() for sign in line)


def _standing(judgement: Judgement, label: str) -> Fraction:
    if judgement.winner:
        return -Fraction(judgement.ranks.get(label, 0))
    return sum((Fraction(m or 0) for m in judgement.scores.get(label, {}).values()), Fraction(0))
