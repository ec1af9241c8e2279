"""What a verdict file changes, and the words that tell its sender so."""

from collections.abc import Iterator
from typing import NamedTuple

from governor.model.review import Judgement, Verdict
from governor.model.text import counted
from governor.state.packets import Standing


class VerdictChanges(NamedTuple):
    """How a file differs from what its reviewer has sealed.

    `same` counts the verdicts that it repeats, and `omitted` those that it does not mention.
    """

    new: tuple[Judgement, ...]
    changed: tuple[Judgement, ...]
    withdrawn: tuple[str, ...]
    same: int
    omitted: int

    @property
    def corrected(self) -> int:
        """How many sealed verdicts the file changes or withdraws."""
        return len(self.changed) + len(self.withdrawn)


def changes_of(verdict: Verdict, standing: Standing, items: set[str]) -> VerdictChanges:
    """Compare a verdict file with the reviewer's sealed verdicts on the packet's `items`.

    To answer a withdrawn item again is a change.
    """
    differing = [given for given in verdict.items if standing.get(given.item) != given]
    mentioned = {given.item for given in verdict.items} | set(verdict.withdrawn)
    return VerdictChanges(
        new=tuple(given for given in differing if given.item not in standing),
        changed=tuple(given for given in differing if given.item in standing),
        withdrawn=tuple(item for item in verdict.withdrawn if standing.get(item)),
        same=len(verdict.items) - len(differing),
        omitted=sum(standing.get(item) is not None for item in items - mentioned),
    )


def describe_changes(changes: VerdictChanges, reviewer: str, *, has_reason: bool) -> Iterator[str]:
    """Yield what was sealed, in phrases. A sender who gives a reason means to correct something."""
    counts = {
        "verdict": len(changes.new),
        "correction": len(changes.changed),
        "withdrawal": len(changes.withdrawn),
    }
    sealed = " and ".join(counted(number, noun) for noun, number in counts.items() if number)
    yield f"sealed {sealed or 'nothing new'} by {reviewer}"
    if changes.same:
        yield f"it repeats {counted(changes.same, 'sealed verdict')}"
    if has_reason and not changes.corrected:
        yield "it corrects nothing"
    if has_reason and changes.omitted:
        yield (
            f"it leaves {counted(changes.omitted, 'earlier verdict')} standing: to take one back, "
            'list its item under "withdrawn"'
        )
