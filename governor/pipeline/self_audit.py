"""`self-audit`: checks published evidence with no model, network, key or extra."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from governor.formats.shipped import shipped
from governor.importers.timeless.bundle import MANIFEST
from governor.importers.timeless.recount import PairLevel as PairLevel
from governor.importers.timeless.recount import Recount as Recount
from governor.importers.timeless.recount import recount
from governor.model.errors import EvidenceError, InputError
from governor.model.layout import AnyPath
from governor.model.skill_md import SKILL_FILE
from governor.model.text import as_text
from governor.report.view import View
from governor.seal.container import Container, Folder, is_zip, open_container
from governor.seal.files import read_text
from governor.seal.tree import lookup
from governor.state.run import Run
from governor.verifier.checksums import (
    CHECKSUMS,
    check_checksums,
    checksums,
    files_under,
    read_checksums,
)
from governor.verifier.experiment import Experiment, read
from governor.verifier.result import Problem, Verification, listed
from governor.verifier.steps import verify

EVIDENCE = "evidence"
SIGNERS = "self-audit/allowed_signers"
# SKILL.md is not among these: it is compared with the sealed copy, and may differ from it.
PUBLISHED = ("agents", EVIDENCE, "schemas", SIGNERS)
_SEALED = ("ledger", "store")


@dataclass(frozen=True)
class SelfAudit:
    """`files` counts the entries of SHA256SUMS, if all match. No figure is given unless all is `ok`.

    An export has a `verification` and `runs`, and a Timeless Harness bundle has a `timeless`.
    `skill_is_audited` says whether the shipped SKILL.md is the one in the latest decided run.
    """

    ok: bool
    files: int
    problems: tuple[Problem, ...]
    verification: Verification | None = None
    runs: tuple[Run, ...] = field(default=(), repr=False, compare=False)
    timeless: Recount | None = None
    skill_is_audited: bool | None = None
    views: tuple[View, ...] = field(default=(), repr=False, compare=False)


def self_audit(evidence: AnyPath | None = None) -> SelfAudit:
    """Checks governor's own evidence, or else the export or Timeless Harness bundle given."""
    if evidence is None:
        return _of_governor(shipped())
    folder = Path(evidence).resolve()
    if not (folder.is_dir() or is_zip(folder)):
        raise InputError(f"{evidence} is no folder and no zip")
    try:
        held = open_container(folder)
    except EvidenceError as problem:
        return SelfAudit(False, 0, listed([problem]))
    if any(map(held.exists, ("ledger", "keys"))):
        if not held.exists(CHECKSUMS):
            raise InputError(
                f"{evidence} has no {CHECKSUMS}, as an export has; use `governor verify`"
            )
        return _of_export(folder, *_summed(held, files_under(held, _SEALED)), None)
    if not any(map(held.exists, (MANIFEST, "mapping.md"))):
        raise InputError(f"{evidence} is neither an export nor a Timeless Harness bundle")
    files = list(files_under(held, held.names()))
    count, problems = _summed(held, files)
    try:
        figures = None if problems else recount(folder, files)
    except EvidenceError as problem:
        return SelfAudit(False, count, listed([problem]))
    return SelfAudit(not problems, count, listed(problems), timeless=figures)


def write_checksums(root: Path) -> None:
    """Rewrites a checkout's own SHA256SUMS."""
    (root / CHECKSUMS).write_bytes(checksums(root, files_under(Folder(root), PUBLISHED)))


def _summed(files: Container, required: Iterable[str]) -> tuple[int, list[EvidenceError]]:
    """How many files were found as listed, or else what is wrong."""
    problems = list(check_checksums(files, required))
    return 0 if problems else sum(map(files.exists, read_checksums(files))), problems


def _of_governor(root: Path) -> SelfAudit:
    count, problems = _summed(Folder(root), files_under(Folder(root), PUBLISHED))
    found = _of_export(root / EVIDENCE, count, problems, root / SIGNERS)
    if found.verification is None or not found.verification.ok:
        return found
    return replace(found, skill_is_audited=_is_audited(read(root / EVIDENCE), root / SKILL_FILE))


def _of_export(
    folder: Path, files: int, problems: list[EvidenceError], trust: Path | None
) -> SelfAudit:
    try:
        found = verify(folder, trust=trust)
    except InputError as error:  # The evidence or its published key is gone.
        return SelfAudit(False, files, listed([*problems, EvidenceError("malformed", str(error))]))
    if not found.ok or problems:
        distinct = dict.fromkeys(listed(problems) + found.problems)  # Both read SHA256SUMS.
        return SelfAudit(False, files, tuple(distinct), found)
    experiment = read(folder)
    runs = tuple(experiment.history.runs.values())
    views = tuple(View.of(experiment, run) for run in runs if run.decision)
    return SelfAudit(True, files, (), found, runs, views=views)


def _is_audited(experiment: Experiment, skill: Path) -> bool:
    decided = [run for run in experiment.history.runs.values() if run.decision]
    if not decided or not skill.is_file():
        return False
    store, run = experiment.store, decided[-1]
    given = (each for arm in run.plan.arms for each in run.frozen.skills(arm))
    entries = (lookup(store, each.digest, SKILL_FILE) for each in given if each.name == "governor")
    return read_text(skill) in (as_text(store.read(e.digest), SKILL_FILE) for e in entries if e)


if __name__ == "__main__":
    write_checksums(shipped())
