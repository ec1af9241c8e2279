"""What an approver reads, drawn from the sealed objects, and compared with their own checkout."""

import os
from pathlib import Path

from governor.freeze.checkout import Found, skills_in
from governor.freeze.litter import is_litter
from governor.model.errors import ApprovalError, InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.model.markdown import bullets, escaped
from governor.model.records import PlanRecord
from governor.report.extensions import extension_lines
from governor.report.frozen_files import (
    Change,
    changes_section,
    diff_block,
    file_changes,
    files_section,
    readable,
)
from governor.report.preregistration import preregistration
from governor.runner.folders import is_occupied, is_part_of
from governor.seal.keys import PublicKey
from governor.seal.restore import filling, restore
from governor.seal.scratch_store import scratch_store
from governor.seal.store import Objects
from governor.seal.tree import EMPTY, graft, shown
from governor.state.run import Run
from governor.verifier.experiment import Experiment, read, require_sound
from governor.verifier.objects import check_objects, excuse


class MismatchError(ApprovalError):
    """The frozen skills are not those of the checkout. `page` shows how."""

    def __init__(self, message: str, page: str) -> None:
        super().__init__(message)
        self.page = page


def approval_page(
    opened: Experiment, run: Run, against: AnyPath | None = None, rev: str | None = None
) -> str:
    """In Markdown. `rev` alone is a revision of the working directory's repository."""
    if not isinstance(record := run.record, PlanRecord):
        raise ApprovalError(f"run {run.id} was imported, so there is nothing to approve")
    stored = check_objects(opened)
    require_sound(stored.problems)
    parts = [preregistration(opened.store, record).decode().rstrip("\n")]
    for number, (before, extension) in enumerate(zip(run.earlier, run.extensions, strict=True), 1):
        parts += (f"## Extension {number}", bullets(extension_lines(before, extension)))
    parts += files_section(opened.store, run.frozen)
    runs = opened.history.runs.values()
    if earlier := [other for other in runs if other.record.seq < record.seq and not other.imported]:
        parts += changes_section(opened.store, earlier[-1], run)
    if against is not None or rev is not None:
        parts += _compared(opened, run.frozen, Path(against or "."), rev)
    operator = PublicKey(record.signer).fingerprint
    parts += (
        "## What you sign",
        f"You would sign the {run.terms.kind} `{run.head}`, which the key `{operator}` prepared.",
    )
    if kinds := ", ".join(sorted(excuse(opened.history, record, frozenset(stored.withheld)))):
        parts.append(f"**This export withholds: {kinds}.** You would approve them by digest alone.")
    return "\n\n".join(filter(None, parts)) + "\n"


def unpack(experiment: AnyPath, run_id: str | None, folder: AnyPath) -> dict[str, str]:
    """Writes the skills, arm files and agent's files to a new folder, and says which is where."""
    run = (opened := read(experiment)).run(run_id)
    require_sound(check_objects(opened).problems)
    if is_occupied(target := Path(folder)) or is_part_of(opened.folder, target):
        raise InputError(f"{target} is in use; name a new or empty folder with --unpack")
    inputs = enumerate(readable(run.frozen), 1)
    named = {f"{n}-{key.partition(':')[0]}": (title, top) for n, (key, title, top) in inputs}
    with scratch_store(opened.store) as store, store.batch() as batch, filling(target):
        edits = {name.encode(): top for name, (_, top) in named.items()}
        restore(batch, graft(batch, EMPTY, edits), target)
    return {str(target / name): title for name, (title, _) in named.items()}


def _compared(opened: Experiment, frozen: Frozen, folder: Path, rev: str | None) -> list[str]:
    """Each skill under test must be in the checkout, and each copy there must be a frozen one."""
    plan = frozen.plan
    versions = {
        skill.label: frozen.input("skill", skill.label)
        for arm in plan.arms.values()
        for skill in arm.skill_sources
    }
    baseline = {given.digest for given in frozen.skills(plan.decision.baseline)}
    tested = {label: given for label, given in versions.items() if given.digest not in baseline}
    if not (tested := tested or versions):
        raise InputError("the plan has no skill, so there is nothing to compare with a checkout")
    names = sorted({given.name or "" for given in tested.values()})
    lines, diffs, matched = [], [], set[str]()
    with scratch_store(opened.store) as store, store.batch() as batch:
        for found in skills_in(batch, folder, rev, names):
            own = {
                label: _differences(batch, frozen, label, found)
                for label, given in (tested | versions).items()
                if given.name == found.name
            }
            same = [label for label, (changed, _) in own.items() if not changed]
            matched.update(same)
            for label in same:
                left_out = ", ".join(own[label][1])
                but = f", but for what trials do not get: {left_out}" if left_out else ""
                lines.append(
                    f"{found.place} is the frozen skill {versions[label].called(label)}{but}."
                )
            if not same:
                label = next(iter(own))
                called = escaped(versions[label].called(label))
                diffs.append(f"### From {escaped(found.place)} to the frozen {called}")
                diffs.append(diff_block(batch, own[label][0]))
    rest = [label for label in versions if label not in matched]
    lines += [f"The frozen skill {label} is the same as no folder there." for label in rest]
    parts = ["## Compared with your checkout", bullets(lines), *diffs]
    absent = set(names) - {given.name for label, given in tested.items() if label in matched}
    if diffs or absent:
        where = f"{folder} at {rev}" if rev else str(folder)
        what = "differs from a copy in" if diffs else "is not in"
        raise MismatchError(
            f"the frozen skill {', '.join(sorted(absent) or names)} {what} {where}, so nothing was "
            "signed; ask for a run that is prepared from it, or name the skill's own folder",
            "\n\n".join(filter(None, parts)) + "\n",
        )
    return parts


def _differences(
    objects: Objects, frozen: Frozen, label: str, found: Found
) -> tuple[list[Change], list[str]]:
    """And the paths that only the checkout has, because freezing leaves them out."""
    skill = next(
        s for arm in frozen.plan.arms.values() for s in arm.skill_sources if s.label == label
    )
    roles = (key.partition(":") for key in frozen.inputs)
    kept_out = [source for role, _, source in roles if role in ("hidden", "rubric")]
    kept_out += [*skill.answers, "plan.toml"]
    omitted = found.answers | {os.fsencode(os.path.relpath(p, skill.path)) for p in kept_out if p}
    changed, left_out = [], dict[str, None]()
    for path, was, now in file_changes(objects, found.tree, frozen.input("skill", label).digest):
        above = next((top for top in omitted if (path + b"/").startswith(top + b"/")), None)
        if now is None and above is not None:
            left_out[shown(above)] = None
        elif now is not None or not any(map(is_litter, path.split(b"/"))):
            changed.append((path, was, now))
    return changed, list(left_out)
