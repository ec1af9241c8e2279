"""Every error that governor raises on purpose, each with the exit status it stands for."""

from typing import Literal

ProblemKind = Literal[
    "approval",
    "bad-zip",
    "chain",
    "checksum",
    "contradiction",
    "corrupt-object",
    "corrupt-pack",
    "decision",
    "derived-file",
    "head",
    "illegal-order",
    "key-file",
    "limit",
    "malformed",
    "mapping",
    "missing-object",
    "newer-format",
    "runner",
    "signature",
    "unknown-kind",
    "untrusted-signer",
    "witness",
]


class GovernorError(Exception):
    """The base class. The message says what is wrong, where, and what to do next."""

    exit_status = 2


class InputError(GovernorError):
    """A file, flag or request that cannot be used. Nothing was recorded."""


class ApprovalError(InputError):
    """The run may not spend yet."""


class DriftError(InputError):
    """Something that the plan pinned is no longer the same."""


class ReviewPendingError(InputError):
    """The step needs verdicts that have not arrived, or would show the arms before they do."""


class EvidenceError(GovernorError):
    """The evidence is damaged, forged or inconsistent."""

    exit_status = 1

    def __init__(self, kind: ProblemKind, message: str) -> None:
        super().__init__(kind, message)
        self.kind: ProblemKind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class FaultError(GovernorError):
    """The machine or a service failed. What was sealed stands, and the step can be repeated."""

    exit_status = 3


def cause_of(error: BaseException) -> str:
    """Return the error's words, without an OSError's number and path."""
    return str(error.strerror if isinstance(error, OSError) else error)
