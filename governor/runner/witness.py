"""Keeps a run's witness up to date, so that only one copy of the experiment can ever spend.

No call begins before the witness holds the head of its `start` record. A push must follow the
branch's last commit, so of two copies only one gets its records in. The other stops at once.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from governor.model.agent import Usage
from governor.model.calls import Call
from governor.model.errors import FaultError, GovernorError, InputError
from governor.model.messages import log_warning
from governor.model.records import StartRecord, UnwitnessedRecord
from governor.runner import witness_waits
from governor.runner.private_files import was_prepared_here
from governor.runner.witness_waits import FEW_TRIES, reserve_push, sleep_unless
from governor.runner.writer import Writer
from governor.seal.durable import publish, sync_folder
from governor.seal.files import read_regular
from governor.seal.git_anchor import kept_heads
from governor.seal.git_remote import Remote, RunNote, ShouldStop, never
from governor.seal.git_witness import is_path
from governor.state.features import UNWITNESSED
from governor.state.run import Run

Lock = AbstractContextManager[object]

_NOTICEABLE_SECONDS = 2


class Superseded(InputError):
    """The witness follows another copy of the experiment."""


class _Rewound(InputError):
    """The witness has lost records that it once took."""


def unlaunched(why: str) -> Call:
    """Return the end of a `start` whose call never began. It uses no attempt and no budget."""
    return Call("infrastructure", why, fatal=True, usage=Usage(0, 0), usd=Decimal(0), unspent=True)


class Witness:
    """One run's contact with its witness.

    `held` is how many of the ledger's records the witness is known to have. `failure` is the error
    after which no push is tried for a call.
    """

    def __init__(self, writer: Writer, run: Run, remote: Remote) -> None:
        self.held = 0
        self.failure: GovernorError | None = None
        self._writer = writer
        self._run = run
        self._remote = remote
        self._ledger = writer.history.heads[0]
        self._last_launch = run.last_launch
        self._tip: str | None = None
        self._pushing = threading.Lock()
        self._has_explained_wait = False

    def connect(self) -> None:
        """Learn what the witness holds, and refuse unless this copy has all of it."""
        for pause in witness_waits.PAUSES[:FEW_TRIES]:
            with suppress(FaultError):
                return self._catch_up(never)
            sleep_unless(never, pause)
        return self._catch_up(never)

    def register(self) -> None:
        """Tell the witness of the run. It gets no head, as each copy may still add approvals."""
        tip = self._remote.fetch(self._ledger)
        self._wait_for_push_limit(never)
        self._tip = self._remote.push(self._note(), parent=tip, head=None)

    def confirm(self, seq: int, lock: Lock | None = None, should_stop: ShouldStop = never) -> None:
        """Return once the witness has that record. Threads that wait here share the next push.

        `lock` keeps other threads from appending. A push that fails is tried again until the
        pauses run out or `should_stop` returns true, and then FaultError is raised.
        """
        with self._pushing:
            if self.held >= seq:
                return
            if self.failure is not None:
                raise self.failure
            try:
                self._push_until_held(seq, lock or nullcontext(), should_stop)
            except FaultError as error:
                advice = "" if should_stop() else _how_to_go_on(self._writer, self._run)
                self.failure = FaultError(f"{error}{advice}")
                raise self.failure from None
            except GovernorError as error:
                self.failure = error
                raise

    def hold(self, seq: int) -> None:
        """Note that the call of this `start` is waiting. The note is void in a copy of the folder."""
        note = self._waiting_note(seq)
        note.unlink(missing_ok=True)  # The plan's author may have left a link here.
        note.write_bytes(self._folder_identity())

    def release(self, seq: int) -> None:
        """Note that the call of this `start` begins. From here on, a kill may have cost a call."""
        self._last_launch = max(self._last_launch, seq)
        note = self._waiting_note(seq)
        note.unlink()
        sync_folder(note.parent)

    def never_launched(self, start: StartRecord) -> bool:
        """Return whether a killed process is known not to have begun this call."""
        with suppress(OSError):
            if read_regular(self._waiting_note(start.seq), 64) == self._folder_identity():
                return True
        return start.seq > self.held

    def _catch_up(self, should_stop: ShouldStop) -> None:
        address = self._remote.address
        heads = self._writer.history.heads
        self._tip = self._remote.fetch(self._ledger, should_stop)
        kept = kept_heads(self._remote.git) if self._tip else []
        for entry in kept:
            if heads[entry.seq - 1 : entry.seq] != [entry.head]:
                raise Superseded(
                    f"another copy of this experiment has gone on: the witness {address} took its "
                    f"record {entry.seq} on {entry.date:%Y-%m-%d at %H:%M} UTC, so this copy may "
                    "not. To resume, repeat the command on that copy's folder, with its private/ "
                    "(in CI, the folder that the first job kept). If it is lost, prepare the plan "
                    "in a new folder and have it approved again"
                )
        self.held = max((entry.seq for entry in kept), default=0)
        if self.held < self._last_launch:
            raise _Rewound(
                f"the witness {address} no longer has record {self._last_launch}, which it took; "
                "put back its branch, which must accept no forced push and no deletion"
                + _how_to_close(self._writer, self._run)
            )

    def _push_until_held(self, seq: int, lock: Lock, should_stop: ShouldStop) -> None:
        pauses = witness_waits.PAUSES
        for failures in range(len(pauses) + 1):
            try:
                return self._push(lock, should_stop)
            except FaultError as error:
                failure = error
            # The push may have been taken after all, or another copy's may have come first.
            is_readable = self._try_to_catch_up(should_stop)
            if self.held >= seq:
                return None
            is_missing = not is_readable and is_path(self._remote.address)
            if failures == len(pauses) or (is_missing and failures >= FEW_TRIES):
                break
            self._explain_wait(pauses[failures], str(failure))
            if not sleep_unless(should_stop, pauses[failures]):
                break
        raise failure

    def _try_to_catch_up(self, should_stop: ShouldStop) -> bool:
        try:
            self._catch_up(should_stop)
        except FaultError:
            return False
        return True

    def _push(self, lock: Lock, should_stop: ShouldStop) -> None:
        """Push the newest head, which covers every `start` that was sealed during a wait."""
        self._wait_for_push_limit(should_stop)
        with lock:
            count = len(self._writer.ledger)
            note = self._note()
        head = (count, self._writer.history.heads[count - 1])
        self._tip = self._remote.push(note, parent=self._tip, head=head, should_stop=should_stop)
        self.held = count

    def _wait_for_push_limit(self, should_stop: ShouldStop) -> None:
        address = self._remote.address
        seconds = reserve_push(address)
        self._explain_wait(seconds, f"the host of the witness {address} limits pushes")
        if not sleep_unless(should_stop, seconds):
            raise FaultError(f"the run was stopped while it waited for the witness {address}")

    def _explain_wait(self, seconds: float, cause: str) -> None:
        if seconds >= _NOTICEABLE_SECONDS and not self._has_explained_wait:
            self._has_explained_wait = True
            log_warning(
                f"{cause}; waiting for it. With a higher --jobs, more calls share each push"
            )

    def _note(self) -> RunNote:
        run = self._run
        return RunNote(name=run.plan.name, run_id=run.id, state=run.state, ledger=self._ledger)

    def _waiting_note(self, seq: int) -> Path:
        return self._writer.private(f"{seq}.waiting")

    def _folder_identity(self) -> bytes:
        return str(self._writer.folder.stat().st_ino).encode()


@contextmanager
def witnessed(writer: Writer, run: Run, *, close: bool = False) -> Iterator[Witness | None]:
    """Go ahead only in the copy that the witness follows, and then tell it how far that came.

    `close` is for a step that launches no call. With it, a run whose witness is gone goes on
    without one, and the ledger says so.
    """
    address = run.plan.approval.witness
    if address is None or run.imported:
        yield None
        return
    writer.require_signer_of(run)
    with _open_witness(writer, run, address) as witness:
        if close and _has_begun(run):
            is_there = _connect_or_give_up(writer, run, witness)
        else:
            _connect(writer, run, witness)
            is_there = True
        yield witness if is_there else None
        _remove_waiting_notes(writer)
        if is_there:
            _report_progress(writer, run, witness, may_fail=close)
        if run.decision is not None:
            publish(_receipt(writer, run), b"")


def require_followed(writer: Writer, run: Run) -> None:
    """Refuse as `witnessed` does, but tell the witness nothing."""
    address = run.plan.approval.witness
    if address is not None:
        with _open_witness(writer, run, address) as witness:
            _connect(writer, run, witness)


def report_decision(writer: Writer, run: Run, *, close: bool = False) -> None:
    """Tell the witness of a decision that was sealed in this folder while it was down.

    With `close`, a witness that is still down is not asked again.
    """
    if run.plan.approval.witness is None or run.witness_lost:
        return
    if was_prepared_here(writer, run) and not _receipt(writer, run).exists():
        with witnessed(writer, run, close=close):
            pass


def register_run(writer: Writer, run: Run) -> list[str]:
    """Tell the witness of a new run, and return warnings: an author need not be allowed to push."""
    address = run.plan.approval.witness
    if address is None:
        return []
    try:
        with _open_witness(writer, run, address) as witness:
            witness.register()
    except GovernorError as error:
        return [f"{error}; it will learn of this run from its first call"]
    return []


@contextmanager
def _open_witness(writer: Writer, run: Run, address: str) -> Iterator[Witness]:
    if is_path(address) and Path(address).resolve().is_relative_to(writer.folder.resolve()):
        raise InputError(
            f"the witness {address} is inside the experiment, so each copy has its own"
        )
    is_own_plan = writer.signer.public.text == run.record.signer
    with TemporaryDirectory(prefix="governor-witness-") as scratch:
        yield Witness(writer, run, Remote(address, Path(scratch), trusted=is_own_plan))


def _connect(writer: Writer, run: Run, witness: Witness) -> None:
    try:
        witness.connect()
    except FaultError as error:
        raise FaultError(f"{error}{_how_to_go_on(writer, run)}") from None


def _connect_or_give_up(writer: Writer, run: Run, witness: Witness) -> bool:
    """Return whether the witness still takes this ledger. If it does not, put that on record."""
    try:
        witness.connect()
        witness.confirm(len(writer.ledger))
    except (FaultError, _Rewound):
        address = run.plan.approval.witness
        log_warning(
            f"the witness {address} is gone or takes no push, so the run goes on without it"
        )
        if run.decision is None and not run.witness_lost:
            writer.append(UnwitnessedRecord(run=run.id, features=(UNWITNESSED,)))
        return False
    return True


def _report_progress(writer: Writer, run: Run, witness: Witness, *, may_fail: bool) -> None:
    """Push the last head. Only a decision that the witness does not get is an error."""
    if run.decision is None and witness.failure is not None:
        return  # The step has reported that failure already.
    try:
        witness.confirm(len(writer.ledger))
    except FaultError as error:
        if run.decision is not None and not may_fail:
            raise FaultError(f"the decision is sealed, but {error}") from None
        log_warning(f"the witness was not told how far the run has come: {error}")


def _remove_waiting_notes(writer: Writer) -> None:
    if not any(run.in_flight for run in writer.history.runs.values()):
        for note in writer.folder.glob("private/*.waiting"):
            note.unlink()


def _how_to_go_on(writer: Writer, run: Run) -> str:
    return f"; nothing is lost, so repeat the command later{_how_to_close(writer, run)}"


def _how_to_close(writer: Writer, run: Run) -> str:
    if not _has_begun(run):
        return ""
    command = f"`governor decide {writer.flags(run)} --close`"
    if run.decision is not None:
        return f". If the witness is gone for good, {command} stops asking it"
    return (
        f". If the witness is gone for good, {command} decides from the trials so far, "
        "at a lower level of trust"
    )


def _has_begun(run: Run) -> bool:
    return bool(run.attempts or run.judging)


def _receipt(writer: Writer, run: Run) -> Path:
    """Return the file which says that the witness need not be told of this decision again."""
    assert run.decision is not None
    return writer.private(f"{run.decision.seq}.reported")
