"""Step 4.4, first part: builds the tools and each starting tree again from the frozen inputs."""

import os
from collections.abc import Iterator

from governor.decision.starts import StartingTree, entry_of, starting_tree_of
from governor.model.errors import EvidenceError
from governor.seal.memory import Memory
from governor.seal.store import Objects
from governor.seal.tree import EMPTY, graft
from governor.state.run import Run
from governor.verifier.coverage import Coverage, Gap, unless_withheld


def check_tools(store: Objects, run: Run) -> Iterator[EvidenceError]:
    """Hold the frozen files of each agent that is a command to the words of that command."""
    for role, agent in run.plan.agents.items():
        if agent.kind != "command":
            continue
        tree = run.frozen.input("tools", role).digest
        places = run.frozen.tool_places(role)
        is_named = set(agent.files) <= places.keys() <= {*agent.command, *agent.files}
        entries = {
            os.fsencode(place): entry_of(run.frozen.input("tools", f"{role}:{word}"))
            for word, place in places.items()
        }
        has_places = all(set(place.split(b"/")) - {b"", b"."} for place in entries)
        if not (is_named and has_places and graft(Memory(store), EMPTY, entries) == tree):
            message = f"the frozen tools of {role} are not the files of its command"
            yield EvidenceError("contradiction", f"{run.record.file}: {message}")


def check_starting_trees(store: Objects, run: Run, coverage: Coverage) -> Iterator[EvidenceError]:
    """Yield a problem for each starting tree that is not the one that the inputs give."""
    built: dict[StartingTree, str | Gap] = {}
    for case in run.plan.cases:
        for arm in run.plan.arms:
            memory = Memory(store)
            start = starting_tree_of(memory, run.frozen, case, arm)
            if start not in built:
                built[start] = unless_withheld(start.build, memory)
            tree = built[start]
            coverage.count("starting tree", tree if isinstance(tree, Gap) else None)
            if not isinstance(tree, Gap) and tree != run.frozen.start(case.id, arm):
                message = f"its inputs give {case.id}/{arm} another starting tree"
                yield EvidenceError("contradiction", f"{run.record.file}: {message}")
