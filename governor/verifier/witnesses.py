"""Checks a ledger against what the reader holds: a head, a repository or a root certificate."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.text import counted
from governor.state.run import Run
from governor.verifier.experiment import Experiment
from governor.verifier.result import StepResult
from governor.verifier.trust_basis import Seen

if TYPE_CHECKING:
    from governor.verifier.anchors import AnchorRepository, TimestampRoots


@dataclass(frozen=True)
class Witnesses:
    """What the reader gave with --expect-head, --tsa-root and --anchor-repo."""

    head: str | None
    roots: "TimestampRoots | None" = None
    repository: "AnchorRepository | None" = None

    def seen(self, experiment: Experiment, run: Run) -> Seen:
        """Return what the repository shows about this run."""
        return self.repository.seen(experiment, run) if self.repository else Seen()


def read_witnesses(head: str | None, root: AnyPath | None, repo: AnyPath | None) -> Witnesses:
    """Read the reader's witnesses. The code for git and timestamps loads only if it is needed."""
    expected = None if head is None else _parse_head(head)
    if root is None and repo is None:
        return Witnesses(expected)
    from governor.verifier.anchors import AnchorRepository, TimestampRoots

    roots = None if root is None else TimestampRoots(Path(root))
    repository = None if repo is None else AnchorRepository(Path(repo))
    return Witnesses(expected, roots, repository)


def check_witnesses(experiment: Experiment, given: Witnesses) -> StepResult:
    """Check that the ledger extends all that the reader holds, and say what nothing vouches for."""
    result = StepResult()
    history = experiment.history
    anchors = [anchor.type for anchor in history.anchors]
    fixed = 0  # How many records the reader's witnesses keep from being cut or rewritten.
    if given.head in experiment.heads:
        fixed = experiment.heads.index(given.head) + 1
        result.shown.append(f"{first_records(fixed)} unchanged since your head was taken")
    elif given.head is not None:
        result.fail("head", f"ledger: it does not extend the head {given.head}")
    if given.repository:
        fixed = max(fixed, given.repository.check(experiment, result))
    elif any(run.plan.approval.witness for run in history.runs.values()):
        result.unchecked.append("the plan's witness would need --anchor-repo, with a clone of it")
    elif "git" in anchors:
        commits = counted(anchors.count("git"), "git anchor")
        result.unchecked.append(f"{commits} would need --anchor-repo")
    if given.roots:
        given.roots.check(experiment, result)
    elif "rfc3161" in anchors:
        stamps = counted(anchors.count("rfc3161"), "timestamp")
        result.unchecked.append(f"{stamps} would need --tsa-root")
    later = sum(record.kind != "anchor" for record in history.records[fixed:])
    if not fixed:
        result.unchecked.append(
            "the key's holder could have cut or rewritten the ledger; use --expect-head"
        )
    elif later:
        result.unchecked.append(f"you hold no witness of the {counted(later, 'later record')}")
    return result


def first_records(count: int) -> str:
    """Name the ledger's first records, for a line of the result."""
    return "record 1" if count == 1 else f"records 1 to {count}"


def _parse_head(given: str) -> str:
    digits = given.strip().lower().removeprefix("sha256:")
    if len(digits) != 64 or digits.strip("0123456789abcdef"):
        raise InputError(f'--expect-head takes "sha256:" and 64 hex digits, not "{given}"')
    return f"sha256:{digits}"
