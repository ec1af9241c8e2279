"""What one step of `verify` found."""

from dataclasses import dataclass, field

from governor.model.errors import EvidenceError, ProblemKind


@dataclass
class Finding:
    """`shown` says what the step shows if it has no problem, and `unchecked` what it leaves open."""

    problems: list[EvidenceError] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def fail(self, kind: ProblemKind, message: str) -> None:
        self.problems.append(EvidenceError(kind, message))
