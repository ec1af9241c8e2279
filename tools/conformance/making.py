"""The list of vectors that can be made, and the ways to make one.

Vectors that a release made are frozen, so they have an entry in index.json and no maker here.
"""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from governor.model.codec import decode, encode
from governor.model.records import AnyRecord
from governor.runner.signing_key import signer_for
from governor.seal.tree import FILE, FOLDER, decode_node
from governor.state.references import references
from tests.support.conformance import FOLDER as CONFORMANCE
from tests.support.lab import Lab, snapshot
from tests.support.simulator import Simulator

Files = dict[str, bytes]
Manifest = dict[str, Any]


class Vector(NamedTuple):
    """How to make a vector's files, or its zip.

    `needs` has only the further checks that find its problem, and the rest is read from its
    records. With `is_core`, it needs nothing, whatever its records hold.
    """

    name: str
    about: str
    problems: tuple[str, ...]
    needs: tuple[str, ...]
    make: Callable[[Lab], Files | bytes]
    is_core: bool = False


VECTORS: list[Vector] = []


def _add(
    function: Callable[..., object],
    make: Callable[[Lab], Files],
    problems: tuple[str, ...] = (),
    needs: tuple[str, ...] = (),
) -> None:
    name = function.__name__.replace("_", "-")
    VECTORS.append(Vector(name, function.__doc__ or "", problems, needs, make))


def experiment(run: Callable[[Lab], Files | None]) -> None:
    """Add an honest vector. The function returns its files, or leaves it in `lab.exp`."""
    _add(run, lambda lab: run(lab) or signed(without_pages(lab.exp)))


def edit(
    base: str, *problems: str, needs: tuple[str, ...] = ()
) -> Callable[[Callable[[Simulator], Files | None]], None]:
    """Add a vector that is another one, edited and signed again by its operator.

    The function may return the files itself, if it changes them after they are signed.
    """

    def decorate(change: Callable[[Simulator], Files | None]) -> None:
        def make(lab: Lab) -> Files:
            shutil.unpack_archive(CONFORMANCE / f"vectors/{base}.zip", lab.exp)
            ledger = without_pages(lab.exp)
            return change(ledger) or signed(ledger)

        _add(change, make, problems, needs)

    return decorate


def end_at(ledger: Simulator, record: Manifest) -> Manifest:
    """Drop the records after this one, so that an edit has no second effect. Return the record."""
    del ledger.records[ledger.records.index(record) + 1 :]
    return record


def decide_on(lab: Lab, ledger: Simulator, *words: str) -> dict[str, Manifest]:
    """Put an edited ledger in the place of `lab.exp`, decide it, and return its arms' results."""
    ledger.write("edited", signer_for(None))
    shutil.rmtree(lab.exp)
    shutil.move("edited", lab.exp)
    lab.step("decide", *words)
    return lab.records("decision")[0]["result"]["arms"]


def without_pages(folder: Path) -> Simulator:
    """Load an experiment without its pages for people, which are most of its bytes."""
    ledger = Simulator(folder)
    for record in ledger.records:
        record["derived"] = {
            path: digest
            for path, digest in record["derived"].items()
            if path.endswith(("/decision.json", "/packet.json"))
        }
    return ledger


def signed(ledger: Simulator, **options: Any) -> Files:
    """Return the ledger's files, signed again and without the objects that no record names."""
    named = set()
    with suppress(ValueError):  # With a record that cannot be read, every object stays.
        for record in ledger.records:
            named |= set(record["derived"].values())
            for reference in references(decode(encode(record), AnyRecord)):
                named |= set(_reached(ledger, reference.digest, reference.is_tree))
        ledger.objects = {key: data for key, data in ledger.objects.items() if key in named}
    return files_of(ledger.write("signed", signer_for(None), **options))


def _reached(ledger: Simulator, digest: str, is_tree: bool) -> Iterator[str]:
    yield digest
    for entry in decode_node(ledger.objects[digest]).values() if is_tree else ():
        if entry.kind in (FILE, FOLDER):
            yield from _reached(ledger, entry.digest, entry.kind == FOLDER)


def files_of(folder: Path) -> Files:
    """Return every file in a folder by its path."""
    return {path.as_posix(): data for path, data in snapshot(folder).items()}


def zipped(files: Files) -> bytes:
    """Return a zip of these files that depends on nothing else."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()
