"""An export's SHA256SUMS, as `sha256sum -c` reads it. It is unsigned, so it finds only accidents."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.seal.files import inside, open_regular, read_regular

CHECKSUMS = "SHA256SUMS"

_LINE = re.compile(r"([0-9a-f]{64})  ([ -~]+)\n")


def checksums(folder: Path) -> bytes:
    """The list of every file in the folder."""
    paths = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return "".join(f"{_sha256(folder, path)}  {path}\n" for path in sorted(paths)).encode()


def check_checksums(folder: Path) -> Iterator[EvidenceError]:
    seen: set[str] = set()
    try:
        text = read_regular(folder / CHECKSUMS, limits.MANIFEST_BYTES).decode(errors="replace")
    except OSError as error:
        yield EvidenceError("checksum", f"{CHECKSUMS}: {error.strerror}")
        return
    at = 0
    while at < len(text):
        if not (line := _LINE.match(text, at)) or line[2] in seen:
            yield EvidenceError("checksum", f"{CHECKSUMS}: line {len(seen) + 1} is malformed")
            return
        digest, path, at = line[1], line[2], line.end()
        seen.add(path)
        try:
            if _sha256(folder, path) != digest:
                yield EvidenceError("checksum", f"{path}: not as {CHECKSUMS} lists it")
        except OSError as error:
            yield EvidenceError("checksum", f"{path}, which {CHECKSUMS} lists: {error.strerror}")


def _sha256(folder: Path, path: str) -> str:
    with open_regular(inside(folder, path)) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
