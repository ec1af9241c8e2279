"""Step 2: every pack is whole, and every object that the ledger names is there or was withheld."""

from dataclasses import dataclass, field

from governor.model.errors import EvidenceError
from governor.model.records import Record, Withheld
from governor.seal.store import Store
from governor.seal.tree import Survey
from governor.state.fold import History
from governor.state.references import Kinds, Reference, references
from governor.verifier.experiment import Experiment


@dataclass
class StoreCheck:
    """The problems of step 2, and the kinds of which an export withheld something."""

    problems: list[EvidenceError]
    withheld: set[Withheld] = field(default_factory=set)


def withheld_kinds(history: History, record: Record, kinds: Kinds) -> Kinds:
    """Return those of the kinds that the last export withheld, if it came after the record."""
    export = history.export
    if export is None or export.seq <= record.seq:
        return frozenset()
    return kinds.intersection(export.withheld)


def check_objects(experiment: Experiment) -> StoreCheck:
    """Hash every pack, and look for every object that a record names."""
    store = experiment.store
    history = experiment.history
    found = StoreCheck(store.check())  # Step 2.1.
    named = [(record, ref) for record in history.records for ref in references(record)]
    # What must be there goes first, so that an excused tree never vouches for a shared part.
    named.sort(key=lambda pair: bool(withheld_kinds(history, pair[0], pair[1].kinds)))
    survey = Survey(store)
    seen: set[str] = set()
    for record, reference in named:  # Step 2.2.
        for problem in _problems_of(reference, store, survey, seen):
            excused = withheld_kinds(history, record, reference.kinds)
            if problem.kind == "missing-object" and excused:
                found.withheld |= excused
            elif problem.kind != "corrupt-object":  # Step 2.1 has named that one, and its pack.
                found.problems.append(EvidenceError(problem.kind, f"{record.file}: {problem}"))
    return found


def _problems_of(
    reference: Reference, store: Store, survey: Survey, seen: set[str]
) -> list[EvidenceError]:
    """Check an object, or all that a tree reaches. What is in `seen` is not reported again."""
    problems: list[EvidenceError] = []
    try:
        if reference.is_tree:
            survey.measure(reference.digest)
        elif reference.digest not in seen:
            seen.add(reference.digest)
            store.member(reference.digest)
    except EvidenceError as problem:
        problems.append(problem)
    while survey.blobs:
        digest, size = survey.blobs.pop()
        try:
            if store.size(digest) != size:
                wrong_size = f"a tree gives object {digest} the wrong size"
                problems.append(EvidenceError("malformed", wrong_size))
        except EvidenceError as problem:
            if digest not in seen:
                problems.append(problem)
        seen.add(digest)
    return problems
