"""`export`: a folder to hand to a stranger, built from the ledger and the store alone.

Nothing is copied because it lies in the experiment's folder, so no private file can slip in.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from governor.formats.checksums import CHECKSUMS, checksums
from governor.formats.documents import describe, nearest
from governor.model import limits
from governor.model.errors import InputError
from governor.model.records import ExportRecord, Withheld
from governor.pipeline.experiment import AnyPath, Experiment, require_sound
from governor.pipeline.keys import Key, require_operator
from governor.pipeline.objects import check_objects
from governor.pipeline.recomputation import check_decisions
from governor.pipeline.show import record_unblind, require_unblind
from governor.pipeline.writer import GITATTRIBUTES, Writer, key_file, writing
from governor.report.checking import checking_page
from governor.seal.files import inside, partial, read_regular
from governor.seal.keys import PublicKey
from governor.seal.store import Store
from governor.seal.tree import Survey
from governor.state.references import Kinds, quoted_by, references

_KINDS: tuple[Withheld, ...] = get_args(Withheld)
_GITIGNORE = b"# Overrides the enclosing repository's rules for *.zip, *.pem and the like.\n!*\n"


@dataclass(frozen=True)
class Exported:
    folder: Path
    withheld: tuple[Withheld, ...]
    files: int
    bytes: int
    head: str


def export(
    experiment: AnyPath,
    output: AnyPath,
    *,
    withhold: Iterable[str] = (),
    unblind: bool = False,
    key: Key = None,
) -> Exported:
    """Writes every run to `output`, a new or empty folder.

    What is withheld goes on record in the experiment itself, so that the export's head stays a
    head of its ledger. Only that, and `unblind`, need the key.
    """
    kinds = _kinds([withhold] if isinstance(withhold, str) else list(withhold))
    with writing(experiment, key) as writer:
        holdings, history = check_objects(writer), writer.history
        require_sound(holdings.problems or check_decisions(writer))
        if not history.records:
            raise InputError(f"{writer.folder}: nothing is sealed yet")
        if holdings.withheld and history.export:
            kinds = kinds.union(history.export.withheld)
        pending = [run for run in history.runs.values() if run.review_pending]
        for run in pending:
            require_unblind(run, unblind)
            writer.require_signer_of(run)
        with _filling(Path(output), writer.folder) as folder:
            for run in pending:
                record_unblind(writer, run, "an export")
            _record(writer, kinds)
            _write(writer, folder, kinds)
        sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
        return Exported(folder, tuple(sorted(kinds)), len(sizes), sum(sizes), writer.head)


def _kinds(names: list[str]) -> Kinds:
    for name in names:
        if name not in _KINDS:
            raise InputError(f'"{name}" cannot be withheld; {nearest(name, list(_KINDS))}')
    return frozenset(kind for kind in _KINDS if kind in names)


@contextmanager
def _filling(folder: Path, experiment: Path) -> Iterator[Path]:
    """A folder that is left as it was found if the export fails."""
    own = ("ledger", "store", "keys", "runs", "private")
    if any(folder.resolve().is_relative_to(experiment.resolve() / name) for name in own):
        raise InputError(f"{folder} is among the experiment's own files; choose another --output")
    existed = os.path.lexists(folder)
    try:
        if existed and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is not an empty folder, and an export replaces nothing")
        (folder / "store").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{folder}: {describe(error)}") from None
    try:
        yield folder
    except BaseException:
        for path in list(folder.iterdir()) if existed else [folder]:
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        raise


def _record(writer: Writer, kinds: Kinds) -> None:
    """The last export record must excuse exactly what this export leaves out."""
    last = writer.history.export
    is_current = not kinds or last is writer.history.records[-1]
    if not is_current or kinds != frozenset(last.withheld if last else ()):
        require_operator(writer.history, writer.signer)
        writer.append(ExportRecord(withheld=tuple(sorted(kinds))))


def _write(source: Experiment, folder: Path, kinds: Kinds) -> None:
    """The ledger gets its name last: half of one would pass for an unfinished run."""
    with Store(folder / "store").batch() as batch:
        for digest in _kept(source, kinds):
            batch.put_stream(source.store.chunks(digest))
        batch.commit()
    for path, data in _files(source, kinds):
        place = inside(folder, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(data)
    (ledger := partial(folder / "ledger")).mkdir()
    for name in source.ledger.files():
        data = read_regular(source.ledger.folder / name, limits.MANIFEST_BYTES)
        (ledger / name).write_bytes(data)
    ledger.rename(folder / "ledger")
    (folder / CHECKSUMS).write_bytes(checksums(folder))


def _kept(source: Experiment, kinds: Kinds) -> list[str]:
    """Every object that something not withheld reaches."""
    survey, digests = Survey(source.store), set()
    for record in source.history.records:
        for reference in references(record):
            if not reference.kinds & kinds:
                digests.add(reference.digest)
                if reference.is_tree:
                    survey.measure(reference.digest)
    return sorted(digests.union(survey.nodes, (digest for digest, _ in survey.blobs)))


def _files(source: Experiment, kinds: Kinds) -> Iterator[tuple[str, bytes]]:
    history = source.history
    kept = [path for path in history.derived if not quoted_by(path) & kinds]
    for path in kept:
        yield path, source.store.read(history.derived[path].derived[path], limits.PACKET_BYTES)
    keys = {signer: key_file(signer, first=not n) for n, signer in enumerate(history.signers)}
    for signer, path in keys.items():
        yield path, PublicKey.parse(signer).pem
    yield "README.md", checking_page(history, kept, keys, kinds)
    yield ".gitattributes", GITATTRIBUTES
    yield ".gitignore", _GITIGNORE
