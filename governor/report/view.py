"""A decided run, with everything that its reports are drawn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from governor.decision.evaluate import recompute
from governor.decision.rows import Rows, decided_rows
from governor.model.records import Withheld
from governor.model.results import Result
from governor.report.assertions import Finding, findings_of
from governor.seal.store import Objects
from governor.state.fold import History
from governor.state.references import references
from governor.state.run import Run
from governor.state.schedule import Slot
from governor.verifier.experiment import Experiment
from governor.verifier.objects import withheld_kinds

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class View:
    """A run and the decision that counts, which may be about to be sealed.

    An export may lack objects, so ask `digest in objects` before reading one. `folder` is the
    experiment's folder or zip.
    """

    history: History
    run: Run
    objects: Objects
    result: Result
    secret: bytes | None
    folder: Path

    @classmethod
    def of(cls, experiment: Experiment, run: Run) -> "View":
        """Return the view of a stored decision.

        The result is computed again, because `verify` does not check the advice in a sealed one.
        """
        assert run.decision is not None
        return cls(
            history=experiment.history,
            run=run,
            objects=experiment.store,
            result=recompute(run, run.decision),
            secret=run.revealed_secret,
            folder=experiment.folder,
        )

    @cached_property
    def rows(self) -> Rows:
        """One row for each trial, with the verdicts that came before the reveal."""
        return decided_rows(self.run, self.secret)

    @cached_property
    def withheld(self) -> list[Withheld]:
        """The kinds of object that this copy of the evidence lacks.

        The experiment that an export was made from has the export's record too, but lacks nothing.
        """
        if self.history.export is None:
            return []
        kinds: set[Withheld] = set()
        for record in self.history.records:
            for reference in references(record):
                if reference.kinds and reference.digest not in self.objects:
                    kinds |= withheld_kinds(self.history, record, reference.kinds)
        return sorted(kinds)

    @property
    def can_be_extended(self) -> bool:
        """Whether `extend` can work on this copy: one that is unpacked, and withholds nothing."""
        return self.folder.is_dir() and not self.withheld

    @cached_property
    def _findings(self) -> dict[Slot, list[Finding]]:
        trials = self.run.trials.values()
        return {trial.slot: findings_of(trial, self.rows.reviews) for trial in trials}

    def findings(self, slot: Slot) -> list[Finding]:
        """Return how that trial met each assertion of its case."""
        return self._findings.get(slot, [])

    def part_of(self, arm: str) -> Run:
        """Return the run as it was when this arm was last decided."""
        return next(part for part in reversed(self.run.parts) if part.stopped.get(arm) != 0)

    @property
    def reveal(self) -> int | None:
        """The decision's place in the ledger, once it is sealed."""
        return self.run.decision.seq if self.run.decision else None

    def rounds(self, arm: str) -> int:
        """Return how many rounds of this arm were analysed. The baseline serves every comparison."""
        if arm in self.result.arms:
            return self.result.arms[arm].rounds
        return max(treatment.rounds for treatment in self.result.arms.values())

    def analysed_slots(self, arm: str) -> list[Slot]:
        """Return the arm's trials that the decision read, or the first round's if it read none."""
        by_case = self.rows.slots(arm, max(1, self.rounds(arm)))
        return [slot for slots in by_case.values() for slot in slots]


def once_per_view(function: Callable[[View], T]) -> Callable[[View], T]:
    """Cache a function of a view for as long as that view lives."""
    results: WeakKeyDictionary[View, T] = WeakKeyDictionary()

    @wraps(function)
    def cached(view: View) -> T:
        if view not in results:
            results[view] = function(view)
        return results[view]

    return cached
