"""`witness`: lists the runs that a witness knows, so that none can be left in a drawer."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from governor.model.layout import AnyPath
from governor.seal.git import open_repository
from governor.seal.git_remote import Remote, RunNote, known_runs
from governor.seal.git_witness import is_path


@dataclass(frozen=True)
class WitnessedRun:
    """One run, as its witness knows it.

    It is `unreported` if it was started and the witness was told of no decision. `ledger` is the
    digest of its experiment's first record.
    """

    name: str
    run_id: str
    state: str
    unreported: bool
    ledger: str


@dataclass(frozen=True)
class Witnessed:
    """The runs that a witness knows, in the order in which it learned of them."""

    runs: tuple[WitnessedRun, ...]


def witness(repo: AnyPath) -> Witnessed:
    """List the runs that a witness knows. `repo` is its address as a plan gives it, or a clone."""
    runs = tuple(
        WitnessedRun(
            name=note.name,
            run_id=note.run_id,
            state=note.state,
            unreported=note.is_unreported,
            ledger=note.ledger,
        )
        for note in _read_notes(os.fspath(repo))
    )
    return Witnessed(runs)


def _read_notes(address: str) -> list[RunNote]:
    if is_path(address) or os.path.isdir(address):
        return known_runs(open_repository(Path(address)))
    with TemporaryDirectory() as scratch:
        remote = Remote(address, Path(scratch), trusted=False)
        remote.fetch()
        return known_runs(remote.git)
