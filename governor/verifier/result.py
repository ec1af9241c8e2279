"""What `verify` found: in one step, and in all."""

from dataclasses import dataclass, field
from typing import Literal

from governor.model.errors import EvidenceError, ProblemKind
from governor.model.text import counted, one_line

MOST_PROBLEMS = 200
LONGEST_LINE = 20_000


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with the evidence. spec/README.md lists the kinds."""

    kind: ProblemKind
    message: str


@dataclass(frozen=True)
class Account:
    """A run's state, its counts of trials and attempts, and who ran it."""

    state: str
    planned: int
    sealed: int
    attempts: int
    runner: Literal["independent", "author"] = "author"


@dataclass(frozen=True)
class Line:
    """What is known of one claim, such as integrity or identity."""

    status: Literal["ok", "failed", "not checked"]
    text: str


@dataclass(frozen=True)
class Verification:
    """The outcome of `verify`.

    `trust` says in one line who must be believed. It is empty for damaged evidence, or no run.
    """

    ok: bool
    head: str | None
    problems: tuple[Problem, ...]
    runs: dict[str, Account]
    lines: dict[str, Line]
    withheld: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    trust: str = ""


@dataclass
class StepResult:
    """One step's problems, what it shows if it has none, and what it leaves unchecked."""

    problems: list[EvidenceError] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def fail(self, kind: ProblemKind, message: str) -> None:
        """Add a problem."""
        self.problems.append(EvidenceError(kind, message))

    def as_line(self, why_unread: str | None = None) -> Line:
        """Sum the step up. It shows nothing if a part of the evidence could not be read."""
        if self.problems:
            distinct = {problem.message for problem in self.problems}
            return Line("failed", counted(len(distinct), "problem"))
        if why_unread:
            return Line("not checked", why_unread)
        text = one_line("; ".join(self.shown + self.unchecked), LONGEST_LINE)
        return Line("ok" if self.shown else "not checked", text)


def listed(problems: list[EvidenceError]) -> tuple[Problem, ...]:
    """Return the distinct problems, each on one line. Those past the limit are only counted."""
    distinct = list(dict.fromkeys(Problem(p.kind, one_line(p.message)) for p in problems))
    if len(distinct) > MOST_PROBLEMS:
        distinct[MOST_PROBLEMS:] = [Problem("limit", f"and {len(distinct) - MOST_PROBLEMS:,} more")]
    return tuple(distinct)
