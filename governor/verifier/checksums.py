"""Step 3.4: SHA256SUMS, as `sha256sum -c` reads it. It is unsigned, so it finds only accidents."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.model.layout import CHECKSUMS
from governor.seal.container import Container
from governor.seal.files import visible

_LINE = re.compile(r"([0-9a-f]{64}) [ *](?:\./)?([^\0\r\n]+)\r?\n")


def read_checksums(files: Container) -> dict[str, str]:
    """Return the digest that the list gives each path. Raises EvidenceError."""
    try:
        text = files.read(CHECKSUMS, limits.MANIFEST_BYTES).decode(errors="replace")
    except OSError as error:
        raise EvidenceError("checksum", f"{CHECKSUMS}: {error.strerror}") from None
    listed: dict[str, str] = {}
    position = 0
    while position < len(text):
        line = _LINE.match(text, position)
        if line is None or line[2] in listed:
            raise EvidenceError("checksum", f"{CHECKSUMS}: line {len(listed) + 1} is malformed")
        listed[line[2]] = line[1]
        position = line.end()
    return listed


def check_checksums(files: Container, required: Iterable[str] = ()) -> Iterator[EvidenceError]:
    """Yield a problem for each file that is not as listed, and each `required` one that is not."""
    try:
        listed = read_checksums(files)
    except EvidenceError as problem:
        yield problem
        return
    for path in required:
        if path not in listed and path != CHECKSUMS:
            yield EvidenceError("checksum", f"{path}: {CHECKSUMS} does not list it")
    for path, digest in listed.items():
        try:
            if sha256_of(files, path) != digest:
                yield EvidenceError("checksum", f"{path}: not as {CHECKSUMS} lists it")
        except OSError as error:
            may_get_lost = not visible([path.rpartition("/")[2]])  # A dot file, or litter.
            if not (may_get_lost and isinstance(error, FileNotFoundError)):
                message = f"{path}, which {CHECKSUMS} lists: {error.strerror}"
                yield EvidenceError("checksum", message)


def sha256_of(files: Container, path: str) -> str:
    """Return a file's SHA-256 in hex. Raises OSError."""
    file = files.open(path)
    if file.size > limits.OBJECT_BYTES + limits.MIB:
        raise OSError(0, "larger than any pack", path)
    state = hashlib.sha256()
    for chunk in file.chunks(0, file.size):
        state.update(chunk)
    return state.hexdigest()
