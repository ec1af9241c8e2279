"""Gives each skill of a set one round, and each next round to the one nearest a decision."""

import logging
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from governor.analysis.rules import RULES
from governor.decision.evaluate import evaluate
from governor.model.allowed import Allowed
from governor.model.errors import FaultError, InputError
from governor.pipeline.audit import carry_out
from governor.runner.coordinator import Coordinator, Halt
from governor.runner.pool import Pool, Turn
from governor.runner.private_files import secret_of
from governor.runner.progress import Progress, Watcher
from governor.runner.signals import catching_signals
from governor.runner.witness import Superseded
from governor.seal.keys import Signer
from governor.state.run import Run
from governor.state.schedule import planned_calls
from governor.verifier.experiment import Experiment, read

_FAULTS_IN_A_ROW = 3
# The e-values that must all reach the bar, for each way in which a goal can be decided.
_WAYS = {
    "better": (("helps", "not_worse"), ("small",), ("harms",), ("not_worse", "saves")),
    "cheaper": (("not_worse", "saves"), ("saves_little",), ("harms",)),
    "not-worse": (("not_worse",), ("harms",)),
}


class Rank(NamedTuple):
    """The least goes next. `calls_left` is a guess that only orders the skills."""

    had_a_round: bool
    calls_left: float
    rounds: int


def rank_of(experiment: Experiment, run: Run) -> Rank:
    """Takes the logarithm of each e-value to go on growing as it has."""
    plan, rounds = run.plan, run.whole_rounds
    if run.closed or not rounds or not RULES[plan.rule].by_round:
        return Rank(bool(rounds), 0, rounds)
    goal, alpha, _ = plan.decision.sequential_terms
    result = evaluate(run, secret_of(experiment, run) if run.packets else None)
    nearest = min(
        (
            max(min(arm.e_values.get(name, 0) for name in way) for way in _WAYS[goal])
            for name, arm in result.arms.items()
            if arm.e_values and name not in run.stopped
        ),
        default=0,
    )
    done = math.log(nearest) / -math.log(alpha) if nearest > 1 else 0
    left = max(1, rounds * (1 - done) / done) if done else math.inf
    return Rank(True, left * sum(planned_calls(plan)) / plan.repeats, rounds)


@dataclass
class _Skill:
    """`run` is as it was last seen."""

    folder: Path
    run: Run
    rank: Rank
    turn: Turn | None = None

    @property
    def demand(self) -> int:
        """How many workers its present round can use."""
        run = self.turn.run if self.turn and self.turn.run else self.run
        rounds = [trial.slot.repeat for trial in list(run.trials.values()) if not trial.settled]
        return rounds.count(rounds[0]) if rounds else 1


class Turns:
    """Each skill that has a turn has a thread. `faults` holds why a skill was set aside."""

    def __init__(
        self,
        folder: Path,
        runs: Mapping[str, str],
        pool: Pool,
        signer: Signer,
        allow: Allowed | None = None,
    ) -> None:
        self._pool, self._signer, self._allow = pool, signer, allow
        self._waiting: dict[str, _Skill] = {}
        self._active: dict[str, _Skill] = {}
        for name, run_id in sorted(runs.items()):
            run = (experiment := read(folder / name)).run(run_id)
            self._waiting[name] = _Skill(folder / name, run, rank_of(experiment, run))
        self.faults: dict[str, str] = {}
        self._count, self._in_a_row = len(runs), 0
        self._signalled: str | None = None
        self._crash: BaseException | None = None

    def work(self, progress: Watcher | None) -> None:
        """Returns when no skill can go on."""
        pool = self._pool
        with catching_signals(self._note_signal), _each_warning_once():
            try:
                while self._staffed():
                    self._report(progress)
                    if self._signalled:
                        pool.stop(Halt("signal", f"interrupted by {self._signalled}"))
            finally:
                while self._active:
                    pool.stop(Halt("signal", "the caller failed"))
                    with pool.changed:
                        pool.changed.wait(0.1)
        if self._crash is not None:
            raise self._crash
        self._report(progress)

    def _note_signal(self, name: str) -> None:
        self._signalled = name

    def _report(self, progress: Watcher | None) -> None:
        if progress is not None:
            with self._pool.changed:
                done = self._count - len(self._waiting) - len(self._active) - len(self.faults)
            tokens = int(self._pool.spending.tokens.known)
            progress(Progress("skills", done, self._count, tokens, None))

    def _staffed(self) -> bool:
        """Starts turns while workers would be idle, then waits a moment. False when all is over."""
        with self._pool.changed:
            while sum(skill.demand for skill in self._active.values()) < self._pool.jobs:
                if (name := self._next()) is None:
                    break
                self._active[name] = self._waiting.pop(name)
                threading.Thread(target=self._take_turn, args=(name,)).start()
            if not self._active:
                return False
            self._pool.changed.wait(0.1)
            return True

    def _next(self) -> str | None:
        """With no budget left, a run that has begun still needs a turn, in which it closes."""
        pool, names = self._pool, list(self._waiting)
        if pool.spending.obstacle():
            begun = (name for name in names if self._waiting[name].run.state != "prepared")
            names = list(begun) if pool.obstacle else []
        if pool.halt or not names:
            return None
        name = min(names, key=lambda name: self._waiting[name].rank)
        return None if self._waiting[name].rank.had_a_round and self._in_first_round() else name

    def _in_first_round(self) -> bool:
        return any(not skill.rank.had_a_round for skill in self._active.values())

    def _goes_on(self, skill: _Skill, coordinator: Coordinator) -> bool:
        rank, pool = rank_of(coordinator.writer, coordinator.run), self._pool

        def is_outranked() -> bool:
            return any(other.rank < rank for other in self._waiting.values())

        with pool.changed:
            skill.rank = rank
            pool.changed.notify_all()
            pool.changed.wait_for(lambda: is_outranked() or not self._in_first_round())
            return not is_outranked()

    def _take_turn(self, name: str) -> None:
        pool, skill, fault = self._pool, self._active[name], None
        turn = skill.turn = Turn(pool, lambda coordinator: self._goes_on(skill, coordinator))
        try:
            ended = carry_out(
                skill.folder,
                skill.run,
                True,
                pool.jobs,
                None,
                None,
                self._signer,
                turn,
                self._allow,
            )
            if ended.decided is None and not ended.awaits and not turn.has_yielded:
                fault = ended.stopped
        except Superseded as error:
            pool.stop(Halt("fault", fault := str(error)))
        except (InputError, FaultError) as error:
            fault = str(error)
        except BaseException as error:
            self._crash = self._crash or error
            pool.stop(Halt("fault", str(error)))
        if turn.run is not None:
            self._in_a_row = self._in_a_row + 1 if fault else 0
        if self._in_a_row >= _FAULTS_IN_A_ROW:  # Then it is the service, and not the skills.
            pool.stop(Halt("fault", f"{_FAULTS_IN_A_ROW} skills in a row met a fault: {fault}"))
        with pool.changed:
            del self._active[name]
            if fault and not (pool.halt and fault == pool.halt.detail):
                self.faults[name] = fault
            elif fault or turn.has_yielded:
                skill.run, skill.turn = turn.run or skill.run, None
                self._waiting[name] = skill
            pool.changed.notify_all()


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A run warns of this machine whenever it is launched, which here is at every turn."""
    seen, logger = set[str](), logging.getLogger("governor")

    def is_new(record: logging.LogRecord) -> bool:
        was_seen = record.getMessage() in seen
        seen.add(record.getMessage())
        return not was_seen

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
