"""`self-audit`: checks published evidence with no model, network, key or extra."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from governor.formats.shipped import shipped
from governor.importers.timeless.bundle import MANIFEST
from governor.importers.timeless.recount import Recount, recount
from governor.model.errors import EvidenceError, InputError
from governor.model.layout import CHECKSUMS, AnyPath
from governor.model.skill_md import SKILL_FILE
from governor.model.text import as_text
from governor.pipeline.export import checksum_list
from governor.report.view import View
from governor.seal.container import Container, Folder, is_zip, open_container
from governor.seal.tree import lookup
from governor.seal.user_files import read_text
from governor.state.run import Run
from governor.verifier.checksums import check_checksums, read_checksums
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
    """What `self_audit` found. No figure is given unless all is `ok`.

    `files` counts the entries of SHA256SUMS, if all match.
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
    """Check governor's own evidence, or else the export or Timeless Harness bundle given."""
    if evidence is None:
        return _audit_governor(shipped())
    folder = Path(evidence).resolve()
    if not (folder.is_dir() or is_zip(folder)):
        raise InputError(f"{evidence} is no folder and no zip")
    try:
        files = open_container(folder)
    except EvidenceError as problem:
        return SelfAudit(ok=False, files=0, problems=listed([problem]))
    if files.exists("ledger") or files.exists("keys"):
        if not files.exists(CHECKSUMS):
            raise InputError(
                f"{evidence} has no {CHECKSUMS}, as an export has; use `governor verify`"
            )
        count, problems = _check_list(files, required=_SEALED)
        return _audit_export(folder, count, problems, trust=None)
    if files.exists(MANIFEST) or files.exists("mapping.md"):
        return _audit_timeless_bundle(folder, files)
    raise InputError(f"{evidence} is neither an export nor a Timeless Harness bundle")


def write_checksums(root: Path) -> None:
    """Rewrite a checkout's own SHA256SUMS."""
    (root / CHECKSUMS).write_bytes(checksum_list(root, _files_under(Folder(root), PUBLISHED)))


def _files_under(files: Container, names: Iterable[str]) -> Iterator[str]:
    """Yield the named files, and the visible files in the named folders. A link is a file."""
    pending = sorted(names, reverse=True)
    while pending:
        name = pending.pop()
        if files.is_folder(name):
            pending += [f"{name}/{inner}" for inner in reversed(files.below(name).names())]
        else:
            yield name


def _check_list(files: Container, required: Iterable[str]) -> tuple[int, list[EvidenceError]]:
    """Check SHA256SUMS, which must list all under `required`. Return its count and its problems."""
    problems = list(check_checksums(files, _files_under(files, required)))
    count = 0 if problems else sum(map(files.exists, read_checksums(files)))
    return count, problems


def _audit_timeless_bundle(folder: Path, files: Container) -> SelfAudit:
    count, problems = _check_list(files, required=files.names())
    if problems:
        return SelfAudit(ok=False, files=count, problems=listed(problems))
    try:
        figures = recount(folder, list(_files_under(files, files.names())))
    except EvidenceError as problem:
        return SelfAudit(ok=False, files=count, problems=listed([problem]))
    return SelfAudit(ok=True, files=count, problems=(), timeless=figures)


def _audit_governor(root: Path) -> SelfAudit:
    count, problems = _check_list(Folder(root), required=PUBLISHED)
    found = _audit_export(root / EVIDENCE, count, problems, trust=root / SIGNERS)
    if found.verification is None or not found.verification.ok:
        return found
    return replace(found, skill_is_audited=_is_audited(read(root / EVIDENCE), root / SKILL_FILE))


def _audit_export(
    folder: Path, files: int, problems: list[EvidenceError], trust: Path | None
) -> SelfAudit:
    try:
        found = verify(folder, trust=trust)
    except InputError as error:  # The evidence or its published key is gone.
        problems = [*problems, EvidenceError("malformed", str(error))]
        return SelfAudit(ok=False, files=files, problems=listed(problems))
    if not found.ok or problems:
        distinct = dict.fromkeys(listed(problems) + found.problems)  # Both read SHA256SUMS.
        return SelfAudit(ok=False, files=files, problems=tuple(distinct), verification=found)
    experiment = read(folder)
    runs = tuple(experiment.history.runs.values())
    views = tuple(View.of(experiment, run) for run in runs if run.decision)
    return SelfAudit(ok=True, files=files, problems=(), verification=found, runs=runs, views=views)


def _is_audited(experiment: Experiment, skill: Path) -> bool:
    decided = [run for run in experiment.history.runs.values() if run.decision]
    if not decided or not skill.is_file():
        return False
    store = experiment.store
    run = decided[-1]
    for arm in run.plan.arms:
        for given in run.frozen.skills(arm):
            entry = lookup(store, given.digest, SKILL_FILE) if given.name == "governor" else None
            if entry and as_text(store.read(entry.digest), SKILL_FILE) == read_text(skill):
                return True
    return False


if __name__ == "__main__":
    write_checksums(shipped())
