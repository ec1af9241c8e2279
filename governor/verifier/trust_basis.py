"""Says whom a reader must believe that a run was the only one, and went as its records say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from governor.model.text import one_line
from governor.state.run import Run
from governor.verifier.identity import TrustList
from governor.verifier.result import LONGEST_LINE


@dataclass(frozen=True)
class TrustBasis:
    """Who ran a run, and the words that follow "You must believe"."""

    runner: Literal["independent", "author"]
    text: str


class Seen(NamedTuple):
    """What the reader's own witness has.

    `held` numbers the records whose heads it has, and `anchored` those that a git anchor follows.
    `rivals` counts the started runs of this name that the evidence lacks.
    """

    held: tuple[int, ...] = ()
    anchored: frozenset[int] = frozenset()
    rivals: int = 0


def trust_basis_of(run: Run, trusted: TrustList = None, seen: Seen | None = None) -> TrustBasis:
    """Return whom the reader must believe, given their list of keys and their witness."""
    seen = seen or Seen()
    keys = {run.operator}.union(*(part.approvers for part in run.parts))
    if keys == {run.record.signer} and run.plan.approval.witness is None and not seen.held:
        return TrustBasis("author", "the author alone")
    from governor.verifier.other_parties import basis_with_others

    return basis_with_others(run, trusted, seen)


def trust_line(bases: Mapping[str, TrustBasis]) -> str:
    """Say in one line whom the reader must believe. Where runs differ in that, they are named."""
    runs_by_text: dict[str, list[str]] = {}
    for run_id, basis in bases.items():
        runs_by_text.setdefault(basis.text, []).append(run_id)
    sentences = []
    for text, run_ids in runs_by_text.items():
        subject = f"For {', '.join(run_ids)} you" if len(runs_by_text) > 1 else "You"
        sentences.append(f"{subject} must believe {text}.")
    return one_line(" ".join(sentences), LONGEST_LINE)
