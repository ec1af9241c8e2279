"""The text of the documents that no packet converted, as in a run that checks alone scored."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from governor.model.agent import Agent
from governor.model.errors import FaultError
from governor.model.review import ShownFile
from governor.packets.shown_files import Chosen, conversion_key
from governor.seal.store import Objects

if TYPE_CHECKING:
    from governor.agents.sandbox.bubblewrap import Sandbox

_SECONDS = 20


class DocumentText:
    """Runs governor's own converter, and nothing of the plan's. None starts after `_SECONDS`."""

    def __init__(self, objects: Objects, most_bytes: int) -> None:
        self._objects, self._most_bytes, self._spent = objects, most_bytes, 0.0
        self._read: dict[bytes, tuple[bytes | None, str]] = {}

    def added_to(self, copy: ShownFile, file: Chosen, limit: int) -> ShownFile:
        if (key := conversion_key(file)) not in self._read:
            self._read[key] = self._converted(file)
        text, problem = self._read[key]
        if text is None:
            return replace(copy, problem=f"{copy.problem} {problem}".strip())
        return replace(copy, text=text[:limit].decode(errors="ignore"), cut=len(text) > limit)

    @cached_property
    def _sandbox(self) -> "Sandbox":
        from governor.agents.sandbox.bubblewrap import Sandbox

        return Sandbox(Agent(), Path(), (), ())

    def _converted(self, file: Chosen) -> tuple[bytes | None, str]:
        from governor.trial.renditions import convert

        if self._spent > _SECONDS:
            return None, "Its text is not shown: this run has too many documents for one page."
        started = time.monotonic()
        try:
            parts = convert(self._objects, self._sandbox, file)
        except (FaultError, OSError):  # A decision must not fail for the sake of its page.
            return None, "Its text could not be read on the machine that wrote this report."
        finally:
            self._spent += time.monotonic() - started
        text, problem = parts.get("text"), parts.get("problem", b"")
        return text and text[: self._most_bytes + 1], problem.decode(errors="replace")
