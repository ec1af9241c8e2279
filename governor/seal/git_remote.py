"""A git remote as a witness: one branch for each ledger, which only ever moves forward.

Each commit of governor-witness/LEDGER holds a head, named as git_anchor.py names it. Its message
gives a run's name, id and state. Readers go through all of history, so no later commit hides one.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from governor.model.errors import FaultError, InputError
from governor.model.text import one_line
from governor.seal.git import Git, GitError
from governor.seal.git_anchor import head_file
from governor.seal.git_witness import is_path, require_address

_BRANCHES = "governor-witness"
_TIMEOUT_SECONDS = 60
# What fetch and push say when the two repositories use different hash functions.
_HASH_MISMATCH = ("mismatched algorithms", "hash algorithm", "object format")
# Turns off every setting by which a repository on this machine can make git start a program.
_INERT_GIT = (
    "env GIT_ALLOW_PROTOCOL=none git -c core.hooksPath=/dev/null -c core.fsmonitor=false "
    "-c core.alternateRefsCommand=true -c receive.denyCurrentBranch=refuse -c receive.autogc=false"
)

ShouldStop = Callable[[], bool]


def never() -> bool:
    """Stand in for `should_stop` where only Ctrl-C can end the wait."""
    return False


class RunNote(msgspec.Struct, frozen=True):
    """What a witness knows of a run. `ledger` is the head of its ledger's first record."""

    name: str
    run_id: str
    state: str
    ledger: str

    @property
    def is_unreported(self) -> bool:
        """Whether the run was started, and the witness was told of no decision."""
        return self.state not in ("prepared", "decided")


def known_runs(git: Git) -> list[RunNote]:
    """Return the last note on each run in a witness or its clone, in the order of registration."""
    messages = git.run(
        *("log", f"--branches={_BRANCHES}/*", f"--remotes=*/{_BRANCHES}/*", "--date-order"),
        *("--reverse", "--no-show-signature", "--no-color", "--format=%b"),
    )
    notes: dict[tuple[str, str], RunNote] = {}
    for line in messages.split("\n"):
        try:
            note = msgspec.json.decode(line, type=RunNote)
        except msgspec.DecodeError:
            continue
        # Anyone's copy may register the run again, which must not hide that it was started.
        if note.state != "prepared" or (note.ledger, note.run_id) not in notes:
            notes[note.ledger, note.run_id] = note
    return list(notes.values())


class Remote:
    """A witness, reached through a repository that is made in the empty folder `scratch`.

    What was fetched can be read through `git`, as in a clone. A witness on this machine runs its
    hooks only if it is `trusted`. A fetch or a push that fails raises FaultError.
    """

    def __init__(self, address: str, scratch: Path, *, trusted: bool) -> None:
        try:
            require_address(address)
        except ValueError as error:
            raise InputError(str(error)) from None
        self.address = address
        self.git = Git(scratch / "witness.git", is_bare=True)
        self._is_inert = is_path(address) and not trusted
        self._create("sha1")

    def fetch(self, ledger: str = "", should_stop: ShouldStop = never) -> str | None:
        """Fetch the ledger's branch, or all, and return its last commit if it has any."""
        refs = f"{_branch(ledger)}*"

        def fetch_refs() -> str:
            self.git.run(
                *("-c", "core.fsync=none", "fetch", "--quiet", "--prune", "--no-tags"),
                *("--no-auto-gc", *self._far_end("upload-pack")),
                *("--", self.address, f"+{refs}:{refs}"),
                should_stop=_with_timeout(should_stop),
            )
            return self.git.run("for-each-ref", "--count=1", "--format=%(objectname)", refs)

        return self._contact("fetch", fetch_refs, may_start_over=True) or None

    def push(
        self,
        note: RunNote,
        *,
        parent: str | None,
        head: tuple[int, str] | None,
        should_stop: ShouldStop = never,
    ) -> str:
        """Add a commit and return it. The witness refuses unless `parent` was the branch's last.

        `head` is a record's number and digest. A push that fails may have been taken all the same.
        """
        script = _commit_script(note, parent, head)

        def push_commit() -> str:
            importing = ("-c", "core.fsync=none", "fast-import", "--quiet", "--force")
            commit = self.git.run(*importing, stdin=script)
            self.git.run(
                *("push", "--quiet", "--no-verify", "--no-signed", *self._far_end("receive-pack")),
                *("--", self.address, f"{commit}:{_branch(note.ledger)}"),
                should_stop=_with_timeout(should_stop),
            )
            return commit

        return self._contact("push", push_commit, may_start_over=parent is None)

    def _contact(self, verb: str, action: Callable[[], str], *, may_start_over: bool) -> str:
        """Run the action, and start over in SHA-256 if the witness turns out to use that.

        Not every git and protocol can ask an empty repository for its hash function beforehand.
        """
        try:
            try:
                return action()
            except GitError as error:
                is_mismatch = any(words in error.cause for words in _HASH_MISMATCH)
                if not (is_mismatch and may_start_over):
                    raise
            shutil.rmtree(self.git.folder)
            self._create("sha256")
            return action()
        except GitError as error:
            cause = error.cause
        except TimeoutError:
            cause = "it did not answer in time"
        raise FaultError(f"the witness {self.address} failed a {verb} ({cause})")

    def _create(self, object_format: str) -> None:
        self.git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")

    def _far_end(self, program: str) -> list[str]:
        return [f"--{program}={_INERT_GIT} {program}"] if self._is_inert else []


def _with_timeout(should_stop: ShouldStop) -> ShouldStop:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    return lambda: should_stop() or time.monotonic() > deadline


def _commit_script(note: RunNote, parent: str | None, head: tuple[int, str] | None) -> str:
    """Return the input with which `git fast-import` makes the commit and prints its name."""
    title = one_line(f"{note.name}, run {note.run_id}: {note.state}", 200)
    message = f"{title}\n\n{msgspec.json.encode(note).decode()}\n"
    lines = [
        "commit refs/draft",
        "mark :1",
        f"committer governor <governor@invalid> {int(time.time())} +0000",
        _data(message),
    ]
    if parent:
        lines.append(f"from {parent}")
    if head:
        seq, digest = head
        path = head_file(note.ledger, seq, digest)
        lines += ["deleteall", f"M 100644 inline {path}", _data(f"{digest}\n")]
    return "\n".join([*lines, "get-mark :1\n"])


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}"


def _branch(ledger: str) -> str:
    return f"refs/heads/{_BRANCHES}/{ledger.removeprefix('sha256:')}"
