"""Step 4.4, first part: builds each starting tree again from the frozen inputs."""

from collections.abc import Iterator

from governor.decision.starts import StartingTree, starting_tree_of
from governor.model.errors import EvidenceError
from governor.seal.memory import Memory
from governor.seal.store import Objects
from governor.state.run import Run
from governor.verifier.coverage import Coverage, Gap, unless_withheld


def check_starting_trees(store: Objects, run: Run, coverage: Coverage) -> Iterator[EvidenceError]:
    """Yield a problem for each starting tree that is not the one that the inputs give."""
    built: dict[StartingTree, str | Gap] = {}
    for case in run.plan.cases:
        for arm in run.plan.arms:
            sealed = run.frozen.start(case.id, arm)  # It must be named, even if it is withheld.
            memory = Memory(store)
            start = starting_tree_of(memory, run.frozen, case, arm)
            if start not in built:
                built[start] = unless_withheld(start.build, memory)
            tree = built[start]
            coverage.count("starting tree", tree if isinstance(tree, Gap) else None)
            if not isinstance(tree, Gap) and tree != sealed:
                message = f"its inputs give {case.id}/{arm} another starting tree"
                yield EvidenceError("contradiction", f"{run.record.file}: {message}")
