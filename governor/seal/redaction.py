"""Replaces known secret values in streams of any length."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping

SHORTEST = 8  # A shorter value would match ordinary text.


class Replacer:
    """Replaces fixed byte strings, also across chunk boundaries. `hits` counts the matches."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._pairs = sorted(replacements.items(), key=lambda pair: -len(pair[0]))
        self.hits = 0

    def stream(self, chunks: Iterable[bytes]) -> Iterable[bytes]:
        for old, new in self._pairs:
            chunks = self._one(chunks, old, new)
        return chunks

    def apply(self, data: bytes) -> bytes:
        return b"".join(self.stream([data]))

    def text(self, text: str) -> str:
        return self.apply(text.encode(errors="backslashreplace")).decode(errors="replace")

    def _one(self, chunks: Iterable[bytes], old: bytes, new: bytes) -> Iterator[bytes]:
        held = b""
        for chunk in chunks:
            *pieces, last = (held + chunk).split(old)
            self.hits += len(pieces)
            cut = max(0, len(last) - len(old) + 1)
            held = last[cut:]
            yield new.join([*pieces, last[:cut]])
        yield held


def markers(secrets: Mapping[str, str]) -> dict[bytes, bytes]:
    """Each secret's value with its marker, which is safe inside a JSON string.

    Agents' streams are JSON, so a value is also sought as JSON's two common spellings have it.
    """
    found: dict[bytes, bytes] = {}
    for name, value in secrets.items():
        spellings = {
            name: value,
            f"{name}:json": json.dumps(value, ensure_ascii=False)[1:-1],
            f"{name}:ascii": json.dumps(value)[1:-1],
        }
        if len(os.fsencode(value)) >= SHORTEST:
            for label, text in reversed(spellings.items()):
                found[os.fsencode(text)] = f"[REDACTED:{label}]".encode()
    return found
