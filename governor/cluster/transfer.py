"""Objects on their way between the coordinator and a worker, as a stream cut into pieces."""

import os
import struct
from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import IO

from governor.model.calls import Call, Scored
from governor.model.errors import EvidenceError
from governor.seal.batch import Batch
from governor.seal.digests import CHUNK, PREFIX
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, Survey, read_node
from governor.state.references import KEPT, Reference, of_call, of_scored
from governor.trial.jobs import CallJob, CheckerJob, Job

_HEADER = struct.Struct(">32sQ")


def inputs_of(job: Job) -> list[Reference]:
    trees, answer = [job.place.tree, job.place.commit, job.place.git, *job.place.peers], None
    if isinstance(job, CallJob):
        trees.append(job.tools)
    elif isinstance(job, CheckerJob):
        trees, answer = [*trees, job.hidden], job.answer
    else:
        trees, answer = [*trees, job.before, *job.hidden], job.answer
    return [Reference(tree, True) for tree in trees if tree] + (
        [Reference(answer)] if answer else []
    )


def outputs_of(result: Call | Scored) -> list[Reference]:
    named = of_call(result, KEPT) if isinstance(result, Call) else of_scored(result)
    return [Reference(each.digest, each.is_tree) for each in named]


def lacking(
    objects: Objects, roots: Iterable[Reference], held: Container[Reference]
) -> set[Reference]:
    """All that the roots reach, but for what the other side holds. It holds trees whole."""
    found: set[Reference] = set()
    pending = list(roots)
    while pending:
        if (each := pending.pop()) not in held and each not in found:
            found.add(each)
            entries = read_node(objects, each.digest).values() if each.is_tree else ()
            pending += (
                Reference(e.digest, e.kind == FOLDER) for e in entries if e.kind in (FILE, FOLDER)
            )
    return found


def pieces(objects: Objects, wanted: Iterable[Reference]) -> Iterator[bytes]:
    """Every piece but the last is CHUNK bytes long, so a shorter one ends the stream."""
    buffer = bytearray()
    for digest in sorted({each.digest for each in wanted}):
        buffer += _HEADER.pack(bytes.fromhex(digest.removeprefix(PREFIX)), objects.size(digest))
        for chunk in objects.chunks(digest):
            buffer += chunk
            yield from _full(buffer)
    yield from _full(buffer)
    yield bytes(buffer)


def is_last(piece: bytes) -> bool:
    return len(piece) < CHUNK


def unpack(batch: Batch, stream: IO[bytes], only: Container[str] | None = None) -> None:
    """Each object is stored under the digest of the bytes that arrived, and that must be its name."""
    stream.seek(0)
    while header := stream.read(_HEADER.size):
        name, size = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        if only is not None and PREFIX + name.hex() not in only:
            stream.seek(size, os.SEEK_CUR)
            continue
        chunks = (stream.read(min(CHUNK, size - at)) for at in range(0, size, CHUNK))
        if batch.put_stream(takewhile(bool, chunks)) != (PREFIX + name.hex(), size):
            raise EvidenceError("corrupt-object", f"object {PREFIX}{name.hex()} arrived altered")


def require_whole(objects: Objects, roots: Iterable[Reference]) -> None:
    """What `verify` will ask of these objects, asked before any record names them."""
    survey = Survey(objects)
    for root in roots:
        if root.is_tree:
            survey.measure(root.digest)
        else:
            objects.member(root.digest)
    for digest, size in survey.blobs:
        if objects.size(digest) != size:
            raise EvidenceError("malformed", f"a tree gives object {digest} the wrong size")


def _full(buffer: bytearray) -> Iterator[bytes]:
    while len(buffer) >= CHUNK:
        yield bytes(buffer[:CHUNK])
        del buffer[:CHUNK]
