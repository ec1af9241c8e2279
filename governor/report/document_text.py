"""The text of the documents that no packet converted, as in a run that checks alone scored."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from governor.model.agent import Agent
from governor.model.errors import FaultError
from governor.model.packet import ShownFile
from governor.packets.shown_files import Chosen, conversion_key
from governor.seal.store import Objects

if TYPE_CHECKING:
    from governor.agents.sandbox.bubblewrap import Sandbox

_SECONDS = 20


class DocumentText:
    """Runs governor's own converter, and nothing of the plan's. None starts after `_SECONDS`."""

    def __init__(self, objects: Objects, most_bytes: int) -> None:
        self._objects, self._most_bytes, self._spent = objects, most_bytes, 0.0
        self._read: dict[bytes, dict[str, bytes]] = {}

    def added_to(self, copy: ShownFile, file: Chosen, limit: int) -> ShownFile:
        if (key := conversion_key(file)) not in self._read:
            self._read[key] = self._converted(file)
        parts = self._read[key]
        problem = f"{copy.problem} {parts.get('problem', b'').decode(errors='replace')}".strip()
        copy = replace(copy, problem=problem, broken=copy.broken or "broken" in parts)
        if "text" not in parts:
            return copy
        is_cut = len(parts["text"]) > limit or "cut" in parts
        return replace(copy, text=parts["text"][:limit].decode(errors="ignore"), cut=is_cut)

    @cached_property
    def _sandbox(self) -> "Sandbox":
        from governor.agents.sandbox.bubblewrap import Sandbox

        return Sandbox(Agent(), Path(), (), ())

    def _converted(self, file: Chosen) -> dict[str, bytes]:
        from governor.trial.renditions import convert

        if self._spent > _SECONDS:
            return {
                "problem": b"Its text is not shown: this run has too many documents for one page."
            }
        started = time.monotonic()
        try:
            parts = convert(self._objects, self._sandbox, file)
        except (FaultError, OSError):  # A decision must not fail for the sake of its page.
            return {"problem": b"Its text could not be read on the machine that wrote this report."}
        finally:
            self._spent += time.monotonic() - started
        parts.pop("strings", None)
        return {name: data[: self._most_bytes + 1] for name, data in parts.items()}
