"""Shortens a long text in its middle, since an answer's conclusion comes last."""

from governor.seal.store import Objects


def both_ends(objects: Objects, digest: str, limit: int) -> str:
    """Return the object as text: all of it, or else about `limit` bytes from its two ends."""
    size = objects.size(digest)
    if size <= limit:
        return objects.read(digest, limit).decode(errors="replace")
    half = limit // 2
    start = b""
    end = b""
    for chunk in objects.chunks(digest):
        start += chunk[: half - len(start)]
        end = (end + chunk[-half:])[-half:]
    return _joined(start, end, size)


def shortened(text: str, limit: int) -> str:
    """Return all of the text, or else about `limit` bytes from its two ends."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return text
    half = limit // 2
    return _joined(data[:half], data[-half:], len(data))


def _joined(start: bytes, end: bytes, size: int) -> str:
    return f"{_decoded(start)}\n[cut: {size:,} bytes in all]\n{_decoded(end)}"


def _decoded(part: bytes) -> str:
    """Decode a part of a text, and drop what remains of a character that was cut."""
    return part.decode(errors="replace").strip("\ufffd")
