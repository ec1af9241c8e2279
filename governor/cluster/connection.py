"""The coordinator's end of one Dask worker. Nothing that comes from it is taken on trust."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import count
from typing import IO, Any, TypeVar, cast

import msgspec
from distributed import KilledWorker

from governor.cluster import transfer as transfer
from governor.cluster import worker as remote
from governor.cluster.worker import PATIENCE, Gone, TaskId
from governor.model.calls import Call, Scored
from governor.model.errors import EvidenceError, FaultError, GovernorError, InputError
from governor.model.text import one_line
from governor.seal.batch import Batch
from governor.seal.room import is_no_room
from governor.seal.store import Store
from governor.state.references import Reference
from governor.trial.call import without_bulk
from governor.trial.jobs import Job, ScoreJob, Unscored

Client = Any  # Dask's own has no type annotations.
Result = TypeVar("Result", bound=Call | Scored)
T = TypeVar("T")

_TICK, _PULSE = 0.25, 3.0
_PATIENCE_IN_STOPPING = 10.0


class Connection:
    """`name` is set once the worker's pins were found right, and `refusal` if they were not."""

    def __init__(self, client: Client, store: Store, address: str, threads: int) -> None:
        self.address, self.threads, self.busy = address, threads, 0
        self.name: str | None = None
        self.refusal: InputError | None = None
        self._client, self._store = client, store
        self._session, self._numbers = os.urandom(12).hex(), count()
        self._orders, self._heard, self._lost = 0, time.monotonic(), False
        self._nudge, self._shipping = threading.Event(), threading.Lock()
        self._opening, self._seats = False, threading.Semaphore(threads)
        self._held: set[Reference] = set()
        self._kept: list[Reference] = []

    @property
    def lost(self) -> bool:
        patience = _PATIENCE_IN_STOPPING if self._orders % 2 else PATIENCE
        self._lost |= not self._opening and time.monotonic() - self._heard > patience
        return self._lost

    def drop(self) -> None:
        self._lost = True
        self._nudge.set()

    def order(self, orders: int) -> None:
        self._orders = orders
        self._nudge.set()

    def tend(self, governor: str, setup: bytes, changed: Callable[[], None]) -> None:
        """Opens the worker's session, and keeps it open until the link is dropped or lost."""
        try:
            self._ask(remote.pulse, self._session, self._orders)
            if self.lost:
                return None
            self._opening = True  # Checking a model's pins may take any time.
            name = self._ask(remote.open_session, self._session, governor, setup)
        except Exception as error:
            self.refusal = InputError(f"worker {self.address}: {_explained(error)}")
            return changed()
        self._heard, self.name = time.monotonic(), one_line(str(name), 200)
        self._opening = False
        changed()
        while not self.lost:
            self._nudge.clear()
            with suppress(Exception):  # Only silence loses a worker.
                if not self._ask(remote.pulse, self._session, self._orders):
                    self.drop()
                self._heard = time.monotonic()
            self._nudge.wait(0 if self.lost else _PULSE)
        changed()
        with suppress(Exception):  # A session that is not told closes by itself.
            self._ask(remote.close_session, self._session)
        return None

    @contextmanager
    def seat(self) -> Iterator[None]:
        """One of the worker's threads. A call that had to queue there would use up an attempt."""
        while not self._seats.acquire(timeout=_TICK):
            if self.lost:
                raise Gone
        try:
            if self._orders % 2:
                raise FaultError("interrupted")
            yield
        finally:
            self._seats.release()

    def prepare(self, job: Job) -> None:
        """Raises Gone, before an attempt is on record, if the job could not start there."""
        self._ship(job)
        if not isinstance(job, ScoreJob):
            self._task(remote.stand_by, self._task_id())

    def _ship(self, job: Job) -> None:
        """Sends the job's inputs, but for those that this worker has had."""
        roots = transfer.inputs_of(job)
        if self._held.issuperset(roots):
            return
        with self._shipping:
            if wanted := transfer.lacking(self._store, roots, self._held):
                for index, piece in enumerate(transfer.pieces(self._store, wanted)):
                    if self._orders % 2:
                        raise FaultError("interrupted")
                    self._task(remote.receive, self._task_id(), piece, not index)
                self._held |= wanted

    def perform(self, job: Job, kind: type[Result]) -> Result:
        """Returns once the result's objects are rehashed, whole and durable in the store."""
        task_id, kept, self._kept = self._task_id(), self._kept, []
        encoded, piece = self._task(remote.work, task_id, msgspec.json.encode((job, kept)))
        with tempfile.TemporaryFile() as stream, self._store.batch() as batch:
            stream.write(piece)
            while not transfer.is_last(piece):
                stream.write(piece := self._task(remote.send, self._task_id(), task_id.number))
            try:
                result = msgspec.json.decode(encoded, type=kind)
                try:
                    _receive(batch, stream, result)
                except OSError as error:
                    if not is_no_room(error) or not isinstance(result, Call):
                        raise
                    batch.make_room()
                    result = cast(Result, without_bulk(result))
                    named = {each.digest for each in transfer.outputs_of(result)}
                    _receive(batch, stream, result, named)
            except (EvidenceError, msgspec.DecodeError) as error:
                raise FaultError(f"worker {self.name} sent a bad result: {error}") from None
        roots = transfer.outputs_of(result)
        self._held |= transfer.lacking(self._store, roots, self._held)
        self._kept += roots
        return result

    def _task_id(self) -> TaskId:
        return TaskId(self._session, next(self._numbers), self._orders)

    def _ask(self, function: Callable[..., object], *arguments: object) -> object:
        return self._client.run(function, *arguments, workers=[self.address])[self.address]

    def _task(self, function: Callable[..., T], task_id: TaskId, *arguments: object) -> T:
        """Runs on this worker or nowhere."""
        key, done = f"governor-{task_id.session}-{task_id.number}", threading.Event()
        try:
            future = self._client.submit(
                function, task_id, *arguments, key=key, workers=[self.address], retries=0
            )
        except Exception:  # What Dask raises once the scheduler is gone has no class of its own.
            self.drop()
            raise Gone from None
        try:
            future.add_done_callback(lambda _: done.set())
            while not done.wait(_TICK):
                if self.lost:
                    raise Gone
            result: T = future.result() if future.status == "error" else self._result(future.result)
            return result
        except (Gone, KilledWorker, CancelledError):
            self.drop()
            raise Gone from None
        except Unscored:
            raise
        except Exception as error:
            raise FaultError(f"worker {self.name}: {_explained(error)}") from None
        finally:
            future.release()

    def _result(self, fetch: Callable[[float], T]) -> T:
        """Dask waits without end for a result whose worker died just after making it."""
        seconds = 2.0
        while not self.lost:
            with suppress(TimeoutError):
                return fetch(seconds)
            seconds *= 2
        raise Gone


def _receive(
    batch: Batch, stream: IO[bytes], result: Call | Scored, only: set[str] | None = None
) -> None:
    transfer.unpack(batch, stream, only)
    transfer.require_whole(batch, transfer.outputs_of(result))
    batch.commit()


def _explained(error: Exception) -> str:
    if isinstance(error, GovernorError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("governor"):
        return "governor is not installed there, or is another version"
    if "deserialization of the task graph" in str(error):
        return "the scheduler cannot read the task; install the same governor there"
    return one_line(f"{type(error).__name__}: {error}", 300)
