"""Digests, and the keyed BLAKE3 from which every order, id and seed derives."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from blake3 import blake3

T = TypeVar("T")

PREFIX = "blake3:"
CHUNK = 4 << 20


def hasher() -> blake3:
    """Return a hasher for large inputs, which spreads each chunk over the cores."""
    return blake3(max_threads=blake3.AUTO)


def digest_of(data: bytes) -> str:
    """Return the digest that names these bytes."""
    return PREFIX + blake3(data).hexdigest()


def digest_of_stream(chunks: Iterable[bytes]) -> str:
    """Return the digest of all the chunks together."""
    state = hasher()
    for chunk in chunks:
        state.update(chunk)
    return PREFIX + state.hexdigest()


def digest_of_file(path: str | bytes | Path) -> str:
    """Return the digest of a file of any size."""
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size <= CHUNK:
            return digest_of(file.readall())
        return digest_of_stream(iter(lambda: file.read(CHUNK), b""))


def head_of(manifest: bytes) -> str:
    """Return a manifest's head. It is SHA-256, as outside verifiers of in-toto know no BLAKE3."""
    return "sha256:" + hashlib.sha256(manifest).hexdigest()


def key_of(*parts: object) -> bytes:
    """Derive a public 32-byte key from the parts."""
    return derive(bytes(32), *parts)


def derive(key: bytes, *parts: object, length: int = 32) -> bytes:
    """Return the keyed BLAKE3 of the parts' text, joined by NUL bytes."""
    return blake3("\0".join(map(str, parts)).encode(), key=key).digest(length)


def shuffled(items: Iterable[T], key: bytes, *context: object) -> list[T]:
    """Return the items in an order fixed by the key, the context and each item's text."""
    return sorted(items, key=lambda item: derive(key, *context, item))
