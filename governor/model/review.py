"""What a reviewer gives back."""

from decimal import Decimal
from typing import Annotated, Literal

from governor.model.codec import Digest, Struct, require_number
from governor.model.plan import ScoreKind
from governor.model.versions import SINCE_2

ReviewerKind = Literal["person", "model", "unstated"]


def asked_by(score: ScoreKind | None) -> Literal["preference", "rubric", "checklist"]:
    """Return what reviewers are asked for under this kind of score."""
    return score if score == "rubric" or score == "checklist" else "preference"


class Judgement(Struct, frozen=True):
    """One reviewer's answers on one item.

    `scores`, `flags` and `checklist` are keyed by output label.

    `winner` is a label, "tie", or a ranking such as "B>A=C". Once sealed it is always a ranking.
    `reasons` holds the judge's reason for each line of the checklist.
    """

    item: str
    winner: str | None = None
    scores: dict[str, dict[str, Decimal | None]] = {}
    flags: dict[str, tuple[str, ...]] = {}
    checklist: dict[str, dict[str, bool | None]] = {}
    baseline_guess: str | None = None
    material_improvement: bool | None = None
    supported_scope: str = ""
    correctable_hypothesis: str = ""
    notes: str = ""
    reasons: Annotated[dict[str, dict[str, str]], SINCE_2] = {}

    def __post_init__(self) -> None:
        for scores in self.scores.values():
            for name, value in scores.items():
                require_number(name, value)

    @property
    def ranks(self) -> dict[str, int]:
        """Each label's place, where 0 is best."""
        tiers = self.winner.split(">") if self.winner else []
        return {label: place for place, tier in enumerate(tiers) for label in tier.split("=")}


class Verdict(Struct, frozen=True):
    """A verdict file. `packet` is the digest of the packet.json that it answers.

    `withdrawn` lists the items whose earlier verdict the reviewer takes back.
    """

    packet: Digest
    items: tuple[Judgement, ...]
    reviewer: str = ""
    reviewer_kind: ReviewerKind = "unstated"
    withdrawn: tuple[str, ...] = ()
