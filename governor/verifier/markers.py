"""Tells whether redaction explains a sealed text. To be listed under `redacted` is not enough."""

import re
from collections.abc import Iterable

from governor.model.plan import Plan

_MARKER = re.compile(rb"\[REDACTED:[^\[\]]{1,1000}\]")
_LONGEST_MARKER = 1024
_SHORTEST_SECRET = 8


def has_secrets(plan: Plan) -> bool:
    """Return whether the plan's runner can have known a value to redact: a secret, or a login."""
    agents = plan.agents.values()
    return any(agent.secrets or agent.traits.takes_login for agent in agents)


def has_marker(chunks: Iterable[bytes]) -> bool:
    """Return whether these bytes hold a marker of redaction."""
    tail = b""
    for chunk in chunks:
        window = tail + chunk
        if _MARKER.search(window):
            return True
        tail = window[-_LONGEST_MARKER:]
    return False


def is_redaction_of(sealed: bytes, original: bytes) -> bool:
    """Return whether the two are the same but for markers, each in the place of a secret."""
    first, *rest = _MARKER.split(sealed)
    if not rest or not original.startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        position = original.find(piece, position + _SHORTEST_SECRET)
        if position < 0:
            return False
        position += len(piece)
    return original.endswith(rest[-1], position + _SHORTEST_SECRET)
