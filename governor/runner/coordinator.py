"""Launches calls from several threads, within the budget, and records each before and after."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from queue import Empty, SimpleQueue
from typing import Literal, TypeVar

from msgspec.structs import replace

from governor.formats.shipped import governor_pin
from governor.model import limits
from governor.model.calls import Call
from governor.model.errors import EvidenceError, FaultError, GovernorError, cause_of
from governor.model.plan import JUDGE
from governor.model.records import RestartRecord, ScoreRecord, StartRecord
from governor.model.text import one_line
from governor.runner.endings import Ending
from governor.runner.endings import ending_of as ending_of
from governor.runner.endings import seal_interrupted as seal_interrupted
from governor.runner.faults import Faults, vetted
from governor.runner.progress import Progress, Watcher
from governor.runner.signals import catching_signals
from governor.runner.witness import Witness, unlaunched
from governor.runner.writer import Writer
from governor.seal.room import is_full, release, reserving
from governor.state.attempts import Attempts, Trial
from governor.state.run import Run
from governor.trial.jobs import CallJob, CheckerJob, Executor, ScoreJob, Unscored

T = TypeVar("T")

_LONGEST_PAUSE = 300
_CHECK_TRIES = 3


@dataclass(frozen=True)
class Halt:
    """Why no further call starts. Only a budget or a look closes the run."""

    kind: Literal["budget", "set-budget", "look", "fault", "signal", "turn"]
    detail: str


class Coordinator:
    """`turn` guards the writer and the run's state."""

    def __init__(
        self, writer: Writer, run: Run, executor: Executor, witness: Witness | None = None
    ) -> None:
        self._witness = witness
        self.writer, self.run, self.executor = writer, run, executor
        self.turn = threading.Condition()
        self.halt: Halt | None = None
        self._zero = time.monotonic() - float(run.spending.elapsed)
        self._faults = Faults(run)
        self._crash: BaseException | None = None
        self._signalled: str | None = None
        self._news: SimpleQueue[threading.Thread | None] = SimpleQueue()
        # Checks follow their call at once, so a trial that an earlier process left had begun them.
        self._checked = {trial.id for trial in run.trials.values() if trial.awaits_checks}

    @property
    def elapsed(self) -> Decimal:
        return Decimal(f"{time.monotonic() - self._zero:.3f}")

    def stop(self, halt: Halt) -> None:
        """The first reason stands, except that a signal always leaves the run open."""
        with self.turn:
            if self.halt is None or halt.kind == "signal":
                self.halt = halt
            self.turn.notify_all()

    def drive(
        self,
        unit: str,
        tasks: list[T],
        work: Callable[[T], None],
        jobs: int | None,
        done: int,
        watcher: Watcher | None,
    ) -> None:
        """Works through the tasks in order until they end or something halts.

        They go `jobs` at a time, or else as many as the executor has room for.
        """
        queue, finished, began = iter(tasks), list[T](), time.monotonic()
        threads: list[threading.Thread] = []

        def staff() -> None:
            while len(threads) < min(jobs or self.executor.capacity, len(tasks), limits.JOBS):
                thread = threading.Thread(target=self._work, args=(queue, work, finished))
                thread.start()
                threads.append(thread)

        def report() -> None:
            count = len(finished)
            left = (time.monotonic() - began) / count * (len(tasks) - count) if count else None
            if watcher is not None:
                tokens = int(self.run.spending.tokens.known)
                watcher(Progress(unit, done + count, done + len(tasks), tokens, left))

        with catching_signals(self._note_signal), reserving(self.writer.store.folder):
            self._enforce()
            try:
                staff()
                while any(thread.is_alive() for thread in threads):
                    report()
                    with suppress(Empty):
                        if ending := self._news.get(timeout=0.1):
                            ending.join()
                    self._enforce()
                    staff()
                report()
            finally:
                if any(thread.is_alive() for thread in threads):
                    self.stop(Halt("fault", "the caller failed"))
                    self.executor.interrupt()
                    for thread in threads:
                        thread.join()
        if self._crash is not None:
            raise self._crash

    def attempt(
        self, attempts: Attempts, subject: str, job: CallJob | CheckerJob, ending: Ending
    ) -> bool:
        """Launches the next attempt and seals how it ended. False if it was not launched."""
        (stage, number), paid = attempts.upcoming, isinstance(job, CallJob)
        self._back_off(attempts)
        if self.halt is not None:
            return False
        with self.executor.lease(job) as worker:
            with self.turn:
                if not self._admitted(paid):
                    return False
                if self._witness is not None:
                    self._witness.hold(len(self.writer.ledger) + 1)
                code = governor_pin()
                start = self.writer.append(
                    StartRecord(
                        run=self.run.id,
                        elapsed=self.elapsed,
                        subject=subject,
                        stage=stage,
                        attempt=number,
                        judge=isinstance(job, CallJob) and job.role == JUDGE,
                        worker=worker.name,
                        governor=None if code == self.run.pins.get("governor") else code,
                    )
                )
            try:
                call = self._held_back(start) or worker.call(job)
            except (GovernorError, OSError) as error:
                why = cause_of(error)
                call = Call(
                    "infrastructure", one_line(f"nothing could be sealed: {why}"), fatal=True
                )
        with self.turn:
            self._mind_the_disk()
            record = self.writer.append(
                replace(ending(start, vetted(self.run, call, start)), elapsed=self.elapsed)
            )
            assert record.call is not None
            if fault := self._faults.after(record.call, attempts, subject, job):
                self.stop(Halt("fault", fault))
            self.turn.notify_all()
        return True

    def score(self, trial: Trial, job: ScoreJob) -> None:
        """Runs the checks and seals their results. Raises Unscored if they were cut off."""
        recorded = self.run.format > 1 and any(check.run for check in job.checks)
        for _ in range(_CHECK_TRIES):
            with self.executor.lease(job) as worker:
                with self.turn:
                    if recorded and trial.id in self._checked:
                        self.writer.append(
                            RestartRecord(run=self.run.id, elapsed=self.elapsed, trial=trial.id)
                        )
                    self._checked.add(trial.id)
                try:
                    scored = worker.score(job)
                except Unscored:
                    if self.halt is not None:
                        raise
                    continue
            with self.turn:
                self._mind_the_disk()
                self.writer.append(
                    ScoreRecord(
                        run=self.run.id, elapsed=self.elapsed, trial=trial.id, scored=scored
                    )
                )
            return
        raise Unscored

    def _held_back(self, start: StartRecord) -> Call | None:
        """Waits for the witness to take the `start`. Returns how it ends, if no call may follow."""
        if self._witness is None:
            return None
        try:
            self._witness.confirm(start.seq, self.turn, lambda: self.halt is not None)
        except GovernorError as error:
            if not isinstance(error, FaultError):
                self._crash = self._crash or error
            self.stop(Halt("fault", str(error)))
            return unlaunched("the witness did not take its start")
        if self._signalled:
            return unlaunched("the run was stopped before the call began")
        self._witness.release(start.seq)
        return None

    def _mind_the_disk(self) -> None:
        """The reserve is for the calls in flight, so none starts once it is needed."""
        if is_full(folder := self.writer.store.folder):
            release(folder)
            self.stop(Halt("fault", "No space left on the experiment's disk"))

    def _work(self, queue: Iterator[T], work: Callable[[T], None], finished: list[T]) -> None:
        try:
            for task in queue:
                if self.halt is not None:
                    return
                work(task)
                finished += [task] if self.halt is None else []
        except OSError as error:
            self.stop(Halt("fault", str(error.strerror)))
        except BaseException as error:
            unapproved = isinstance(error, EvidenceError) and error.kind == "approval"
            if not unapproved and (
                isinstance(error, EvidenceError) or not isinstance(error, GovernorError)
            ):
                self._crash = self._crash or error
            self.stop(Halt("fault", "the approval has expired" if unapproved else str(error)))
        finally:
            self._news.put(threading.current_thread())

    def _enforce(self) -> None:
        """Cuts off the calls in flight on a signal, or when the run's time is up."""
        limit = self.run.plan.budget.max_seconds
        if self._signalled:
            self.stop(Halt("signal", f"interrupted by {self._signalled}"))
            self.executor.interrupt()
        elif limit is not None and self.elapsed >= limit:
            self.stop(Halt("budget", f"max_seconds = {limit} is used up"))
            self.executor.interrupt()

    def _back_off(self, attempts: Attempts) -> None:
        last = attempts.attempts[-1].call if attempts.attempts else None
        if last is not None and last.outcome == "infrastructure" and not last.fatal:
            pause = float(self.run.plan.budget.backoff_seconds) * 3 ** (attempts.used - 1)
            with self.turn:
                self.turn.wait_for(lambda: self.halt, min(pause, _LONGEST_PAUSE))

    def _admitted(self, paid: bool) -> bool:
        spending = self.run.spending
        self._mind_the_disk()
        while self.halt is None and paid and (obstacle := spending.obstacle()):
            if spending.in_flight:
                self.turn.wait()
            else:
                self.stop(Halt("budget", obstacle))
        return self.halt is None

    def _note_signal(self, name: str) -> None:
        self._signalled = name
        self._news.put(None)  # Unlike a lock, this is safe in a signal's handler.
