"""What `slim` adds to the plans of its two runs."""

from itertools import pairwise

from governor.model.codec import Positive, Struct

FULL = "full"
SLIM = "slim"
MOST_SECTIONS = 23


class Section(Struct, frozen=True):
    """A heading and what stands under it: the lines `first` to `last` of SKILL.md, from 1."""

    heading: str
    first: Positive
    last: Positive

    @property
    def lines(self) -> tuple[int, int]:
        return self.first, self.last


class Slim(Struct, frozen=True):
    """The skill's sections, and the confirmation's most rounds. Only it names a `screening`."""

    sections: tuple[Section, ...]
    repeats: Positive
    screening: str | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.sections) <= MOST_SECTIONS:
            raise ValueError(f"slim takes 2 to {MOST_SECTIONS} sections")
        is_ordered = all(one.last < other.first for one, other in pairwise(self.sections))
        if not is_ordered or any(each.last < each.first for each in self.sections):
            raise ValueError("the sections overlap, or are out of order")


def skill_place(run_id: str, name: str | None) -> str:
    """Return where a confirmation's slim skill is written, in the experiment's folder."""
    return f"runs/{run_id}/skill/{name}"
