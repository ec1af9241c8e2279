"""`export`: a folder or a zip to hand to a stranger, built from the ledger and the store alone.

Nothing is copied because it lies in the experiment's folder, so no private file can slip in.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from governor.model import limits
from governor.model.errors import InputError
from governor.model.layout import CHECKSUMS, GIT_FILES, README, AnyPath
from governor.model.records import ExportRecord, Withheld
from governor.model.typed_words import nearest
from governor.pipeline.show import EXPORT_LOOK, record_unblind, require_unblind, was_exported
from governor.runner.export_target import staged
from governor.runner.folders import is_part_of
from governor.runner.signing_key import Key, require_operator
from governor.runner.writer import Writer, writing
from governor.seal.container import Folder
from governor.seal.files import inside
from governor.seal.keys import PublicKey
from governor.seal.store import Store
from governor.seal.tree import Survey
from governor.state.fold import History
from governor.state.references import Kinds, references
from governor.state.run import Run
from governor.verifier.checksums import sha256_of
from governor.verifier.experiment import Experiment, key_files, require_sound
from governor.verifier.export_readme import checking_page, exported_files
from governor.verifier.objects import check_objects, withheld_kinds
from governor.verifier.recompute import check_by_recomputing

_KINDS: tuple[Withheld, ...] = get_args(Withheld)


@dataclass(frozen=True)
class Exported:
    """What `export` wrote. `folder` is the output, also where that is a zip."""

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
    """Write every run to `output`: a new or empty folder, or a new file whose name ends in .zip.

    What is withheld goes on record in the experiment itself, so that the export's head stays a
    head of its ledger. Only that, and `unblind`, need the key.
    """
    asked = _parse_kinds([withhold] if isinstance(withhold, str) else list(withhold))
    with writing(experiment, key) as writer:
        history = writer.history
        stored = check_objects(writer)
        require_sound(stored.problems or check_by_recomputing(writer))
        if not history.records:
            raise InputError(f"{writer.folder}: nothing is sealed yet")
        for run in history.runs.values():
            require_unblind(run, unblind)
            _require_hidden_unquoted(run, asked)
        to_unblind = [
            run for run in history.runs.values() if run.review_pending and not was_exported(run)
        ]
        for run in to_unblind:
            writer.require_signer_of(run)
        target = Path(output)
        if is_part_of(writer.folder, target):
            raise InputError(
                f"{target} is among the experiment's own files; choose another --output"
            )
        with staged(target) as folder:
            for run in to_unblind:
                record_unblind(writer, run, EXPORT_LOOK)
            _record_withholding(writer, asked, is_partial=bool(stored.withheld))
            _write(writer, folder)
            sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
        size = target.stat().st_size if target.is_file() else sum(sizes)
        withheld = tuple(sorted(_withheld(history)))
        return Exported(target, withheld, files=len(sizes), bytes=size, head=writer.head)


def checksum_list(folder: Path, paths: Iterable[str] | None = None) -> bytes:
    """Return a SHA256SUMS for these paths, or else for every file in the folder."""
    if paths is None:
        paths = (p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
    files = Folder(folder)
    return "".join(f"{sha256_of(files, path)}  {path}\n" for path in sorted(paths)).encode()


def _parse_kinds(names: list[str]) -> Kinds:
    for name in names:
        if name not in _KINDS:
            raise InputError(f'"{name}" cannot be withheld; {nearest(name, list(_KINDS))}')
    return frozenset(kind for kind in _KINDS if kind in names)


def _require_hidden_unquoted(run: Run, kinds: Kinds) -> None:
    """Refuse to withhold hidden files that a checker's output, which is a transcript, can quote."""
    if "hidden" not in kinds or "transcripts" in kinds:
        return
    for trial in run.trials.values():
        for attempt in trial.attempts:
            stage = trial.stages[attempt.start.stage]
            if stage.hidden:
                raise InputError(
                    f'run {run.id}: the output of the stage "{stage.name}" can quote its '
                    "hidden files; add --withhold transcripts"
                )


def _withheld(history: History) -> Kinds:
    return frozenset(history.export.withheld if history.export else ())


def _record_withholding(writer: Writer, asked: Kinds, is_partial: bool) -> None:
    """Seal an `export` record if need be: an export leaves out exactly what the last one says.

    In a folder that is partial already, that record stays, and what came after it is kept whole.
    """
    history = writer.history
    kinds = asked | _withheld(history) if is_partial else asked
    has_later_records = history.export is not history.records[-1]
    if kinds != _withheld(history) or (asked and has_later_records):
        require_operator(history, writer.signer)
        writer.append(ExportRecord(withheld=tuple(sorted(kinds))))


def _write(source: Experiment, folder: Path) -> None:
    for name in ("store", "ledger"):
        (folder / name).mkdir()
    with Store(folder / "store").batch() as batch:
        for digest in _kept_objects(source):
            batch.put_stream(source.store.chunks(digest))
        batch.commit()
    for path, data in _files(source):
        place = inside(folder, path)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(data)
    records = source.files.below("ledger")
    for name in source.ledger.files():
        (folder / "ledger" / name).write_bytes(records.read(name, limits.MANIFEST_BYTES))
    (folder / CHECKSUMS).write_bytes(checksum_list(folder))


def _kept_objects(source: Experiment) -> list[str]:
    """Return every object that something not withheld reaches."""
    survey = Survey(source.store)
    digests = set()
    for record in source.history.records:
        for reference in references(record):
            if not withheld_kinds(source.history, record, reference.kinds):
                digests.add(reference.digest)
                if reference.is_tree:
                    survey.measure(reference.digest)
    return sorted(digests.union(survey.nodes, (digest for digest, _ in survey.blobs)))


def _files(source: Experiment) -> Iterator[tuple[str, bytes]]:
    history = source.history
    for path in exported_files(history):
        yield path, source.store.read(history.derived[path].derived[path], limits.PACKET_BYTES)
    for signer, path in key_files(history).items():
        yield path, PublicKey.parse(signer).pem
    yield README, checking_page(history)
    yield from GIT_FILES.items()
