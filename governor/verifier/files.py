"""Step 3: the reports, packets and public keys beside the ledger have the sealed bytes."""

import re
from collections.abc import Iterator

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.seal.container import Container
from governor.seal.digests import digest_of
from governor.seal.files import PARTIAL
from governor.seal.keys import PublicKey
from governor.state.references import quoted_by
from governor.verifier.experiment import Experiment, key_files
from governor.verifier.objects import withheld_kinds

_REPORT = re.compile(
    r"runs/[^/]+/(preregistration\.md|decision(-[0-9]+)?/(decision\.json|decision\.md|report\.html)"
    r"|grader(/[^/]+){0,2}/packet\.json)",
    re.IGNORECASE,
)
_DEEPEST_REPORT = 5  # In folders, as in runs/RUN/grader/packet-2/REVIEWER/.
_KEY_FILE_BYTES = 4096


def check_files(experiment: Experiment) -> Iterator[EvidenceError]:
    """Yield the problems of steps 3.1 to 3.3, and those of a slim skill's files."""
    yield from _check_sealed_files(experiment)
    if experiment.problems:  # The replay may have stopped short of a file's record.
        return
    yield from _check_unsealed_reports(experiment)
    yield from _check_key_files(experiment)
    if any(run.plan.slim for run in experiment.history.runs.values()):
        from governor.verifier.slim import check_written_skills

        yield from check_written_skills(experiment)


def place_of(experiment: Experiment, path: str) -> str:
    """Return where a derived file lies. A crash may have left the last record's unnamed."""
    history = experiment.history
    is_last = history.derived[path] is history.records[-1]
    if is_last and not experiment.files.exists(path) and experiment.files.exists(path + PARTIAL):
        return path + PARTIAL
    return path


def _check_sealed_files(experiment: Experiment) -> Iterator[EvidenceError]:
    """Step 3.1: each derived file has its digest, or was withheld."""
    files = experiment.files
    history = experiment.history
    for path, record in history.derived.items():
        try:
            place = place_of(experiment, path)
            if not files.exists(place) and withheld_kinds(history, record, quoted_by(path)):
                continue
            if digest_of(files.read(place, limits.PACKET_BYTES)) != record.derived[path]:
                yield EvidenceError("derived-file", f"{path}: not as {record.file} sealed it")
        except OSError as error:
            yield EvidenceError("derived-file", f"{path}: {error.strerror}")


def _check_unsealed_reports(experiment: Experiment) -> Iterator[EvidenceError]:
    """Step 3.2: a report that no record sealed is a forgery, or what is left of a cut tail."""
    try:
        for path in _paths(experiment.files.below("runs"), "runs/"):
            if _REPORT.fullmatch(path) and path not in experiment.history.derived:
                yield EvidenceError("derived-file", f"{path}: no record sealed it")
    except OSError as error:
        yield EvidenceError("derived-file", f"runs: {error.strerror}")


def _paths(folder: Container, prefix: str) -> Iterator[str]:
    for name in folder.names():
        yield prefix + name
        if prefix.count("/") < _DEEPEST_REPORT and folder.is_folder(name):
            yield from _paths(folder.below(name), f"{prefix}{name}/")


def _check_key_files(experiment: Experiment) -> Iterator[EvidenceError]:
    """Step 3.3: outside tools take the signers' keys from these files."""
    for signer, path in key_files(experiment.history).items():
        try:
            if experiment.files.read(path, _KEY_FILE_BYTES) != PublicKey(signer).pem:
                yield EvidenceError("key-file", f"{path}: not the key that signed the ledger")
        except OSError as error:
            yield EvidenceError("key-file", f"{path}: {error.strerror}")
