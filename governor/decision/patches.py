"""The patch of one file: how it is written, and how it is applied."""

import io
import re
from typing import Literal

from governor.model import limits
from governor.seal.store import Objects
from governor.seal.tree import FILE, LINK, Entry

NOT_COMPARED = b"\\ not text, or too large to compare\n"
NO_NEWLINE = b"\\ No newline at end of file\n"
_HUNK = re.compile(rb"@@ -(\d{1,15})(?:,(\d{1,15}))? \+(\d{1,15})(?:,(\d{1,15}))? @@\n")


def change_of(old: Entry | None, new: Entry | None) -> Literal["added", "changed", "removed"]:
    """Return what became of a path that had the old entry and has the new one."""
    if old and new:
        return "changed"
    return "added" if new else "removed"


def patch_header(path: str, old: Entry | None, new: Entry | None) -> bytes:
    """Return the lines of a patch that come before its hunks."""
    name = path.replace("\n", "\\n")
    header = f"--- a/{name}\n" if old else "--- /dev/null\n"
    header += f"+++ b/{name}\n" if new else "+++ /dev/null\n"
    if old and new and old.mode != new.mode:
        header += f"\\ mode {old.mode:o} became {new.mode:o}\n"
    return header.encode()


def content_of(objects: Objects, entry: Entry | None) -> bytes:
    """Return what a patch compares: a file's bytes, a line about a link, or else nothing."""
    if entry and entry.kind == FILE:
        return objects.read(entry.digest, limits.PACKET_BYTES)
    if entry and entry.kind == LINK:
        return b"link to " + entry.target + b"\n"
    return b""


def lines_of(content: bytes) -> list[bytes]:
    """Split after each line feed, and nowhere else."""
    return io.BytesIO(content).readlines()


def apply_hunks(hunks: bytes, content: bytes) -> bytes:
    """Return the content with the hunks applied. Raise ValueError unless they fit exactly."""
    old = lines_of(content)
    new: list[bytes] = []
    position = 0
    for header, body in _split(hunks):
        before = [line[1:] for line in body if not line.startswith(b"+")]
        after = [line[1:] for line in body if not line.startswith(b"-")]
        start = _start(header[1], header[2], len(before))
        if not position <= start <= len(old) or old[start : start + len(before)] != before:
            raise ValueError("a hunk does not fit the file before the trial")
        new += old[position:start]
        if _start(header[3], header[4], len(after)) != len(new):
            raise ValueError("a hunk gives the wrong line")
        new += after
        position = start + len(before)
    return b"".join(new + old[position:])


def _split(hunks: bytes) -> list[tuple[re.Match[bytes], list[bytes]]]:
    """Return each hunk's header, and its lines with their signs."""
    found: list[tuple[re.Match[bytes], list[bytes]]] = []
    body: list[bytes] = []
    for line in lines_of(hunks):
        if found and line.startswith((b" ", b"-", b"+")) and line.endswith(b"\n"):
            body.append(line)
        elif line == NO_NEWLINE and body and body[-1].endswith(b"\n"):
            body[-1] = body[-1][:-1]
        elif header := _HUNK.fullmatch(line):
            body = []
            found.append((header, body))
        else:
            raise ValueError("a line belongs to no hunk")
    return found


def _start(first: bytes, count: bytes | None, lines: int) -> int:
    """Return the index at which one side of a hunk starts. An empty side names the line before."""
    if int(count or 1) != lines:
        raise ValueError("a hunk miscounts its lines")
    return int(first) - 1 if lines else int(first)
