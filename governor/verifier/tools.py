"""Step 4.4, for an agent that is a command: its frozen tools are the files that it names."""

import os
from collections.abc import Iterator

from governor.decision.starts import entry_of
from governor.model.errors import EvidenceError
from governor.seal.memory import Memory
from governor.seal.store import Objects
from governor.seal.tree import EMPTY, graft
from governor.state.run import Run


def check_tools(store: Objects, run: Run) -> Iterator[EvidenceError]:
    """Hold the frozen files of each agent that is a command to the words of that command."""
    for role, agent in run.plan.agents.items():
        if not agent.traits.runs_command:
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
