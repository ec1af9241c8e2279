"""Takes a run through its rounds: trials, checks, the judge where it grades by round, and looks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from governor.analysis.rules import RULES
from governor.decision.controls import calibration_of
from governor.decision.evaluate import resolved_at
from governor.decision.looks import Looks
from governor.decision.soundness import is_checked, soundness_fault_in, soundness_faults
from governor.model.errors import FaultError
from governor.model.records import CloseReason, CloseRecord, LookRecord
from governor.report.controls import failure_of
from governor.report.soundness import CAUSES
from governor.runner.coordinator import Coordinator, Halt, ending_of
from governor.runner.judging import ask, seal_packets, unasked, unasked_controls
from governor.runner.pool import Turn
from governor.runner.private_files import secret_of
from governor.runner.progress import Progress, Watcher
from governor.state.attempts import Trial
from governor.state.controls import controls_of
from governor.state.schedule import is_judged_by_round, planned_looks
from governor.trial.jobs import Executor, Unscored
from governor.trial.next_job import next_job, score_job


class Rounds:
    """`judge` is where the judge's calls run, if not where the trials do.

    With a `turn`, the run may give way to another after a round, and then stays open.
    """

    def __init__(
        self, coordinator: Coordinator, judge: Executor | None = None, turn: Turn | None = None
    ) -> None:
        self._coordinator, self._run, self._turn = coordinator, coordinator.run, turn
        self._judge = judge or coordinator.executor
        self._by_round = RULES[self._run.plan.rule].by_round
        self._judged = is_judged_by_round(self._run.plan)
        looks = planned_looks(self._run.plan)[:-1]
        self._looks = [look for look in looks if look >= self._run.first_look]
        self._running = Looks(self._run)
        self._resolved: int | None = None
        self._unsound: tuple[CloseReason, Halt] | None = None

    def work(self, jobs: int | None, progress: Watcher | None) -> Halt | None:
        """Goes on until the run is over, and closes it, or until something stops it."""
        run, coordinator = self._run, self._coordinator
        self._stop_if_unsound()
        self.score_finished()
        self._check_judge(jobs, progress)
        if not self._by_round or not (self._looks or self._judged):
            self._drive(list(run.trials.values()), jobs, progress)
            return self._close()
        at_first = run.whole_rounds
        while coordinator.halt is None:
            if self._judged:
                self._judge_round(jobs, progress)
            if coordinator.halt is None:
                self._look_after_round()
            if self._turn and at_first < run.whole_rounds < run.plan.repeats:
                self._turn.after_round(coordinator)
            if coordinator.halt is not None or run.whole_rounds == run.plan.repeats:
                break
            before = run.whole_rounds
            self._drive(run.round(before + 1), jobs, progress)
            if run.whole_rounds == before:  # Checks were cut off.
                self.score_finished()
        return self._close()

    def score_finished(self) -> None:
        try:
            for trial in self._run.trials.values():
                self._score(trial)
        except Unscored:
            raise FaultError("the checks were cut off; repeat the step") from None
        self._look_in_passing()

    def _drive(self, trials: list[Trial], jobs: int | None, progress: Watcher | None) -> None:
        run, todo = self._run, [trial for trial in trials if not trial.settled]
        todo.sort(key=lambda trial: trial.is_stuck)  # Or one bad case would hold up the rest.

        def overall(now: Progress) -> None:
            """A run that may stop at any round has no time left to tell."""
            if progress is not None:
                is_last = now.total == run.planned
                progress(now if is_last else replace(now, total=run.planned, seconds_left=None))

        done = sum(trial.settled for trial in run.trials.values())
        self._coordinator.drive("trials", todo, self._complete, jobs, done, overall)

    def _complete(self, trial: Trial) -> None:
        coordinator = self._coordinator
        while trial.ending is None:
            with coordinator.writer.store.batch() as batch:
                job = next_job(batch, self._run, trial)
                batch.commit()
            if not coordinator.attempt(trial, trial.id, job, partial(ending_of, self._run)):
                return
            if is_checked(self._run) and any(map(soundness_fault_in, trial.counted)):
                self._stop_if_unsound()
        with suppress(Unscored):
            self._score(trial)
        self._look_in_passing()

    def _score(self, trial: Trial) -> None:
        if trial.awaits_checks:
            job = score_job(self._run, trial, self._run.frozen, trial.case)
            self._coordinator.score(trial, job)

    def _stop_if_unsound(self) -> None:
        """No further call could mend the result, so none is made."""
        with self._coordinator.turn:
            if self._unsound is None and (first := next(soundness_faults(self._run), None)):
                slot, sign = first
                self._give_up("abandoned", f"{slot}: {CAUSES[sign]}")

    def _give_up(self, reason: CloseReason, why: str) -> None:
        self._unsound = reason, Halt("fault", why.removesuffix("."))
        self._coordinator.stop(self._unsound[1])

    @contextmanager
    def _judging(self) -> Iterator[Coordinator]:
        coordinator, trials = self._coordinator, self._coordinator.executor
        coordinator.executor = self._judge
        try:
            yield coordinator
        finally:
            coordinator.executor = trials

    def _check_judge(self, jobs: int | None, progress: Watcher | None) -> None:
        if self._run.unasked_controls:
            with self._judging() as coordinator:
                questions = unasked_controls(coordinator.writer, self._run)
                ask(coordinator, "controls for the judge", questions, jobs, 0, progress)
        if (found := calibration_of(self._run)) and found.fault:
            self._give_up("controls", failure_of(self._run, found))

    def _judge_round(self, jobs: int | None, progress: Watcher | None) -> None:
        run, writer = self._run, self._coordinator.writer
        if run.due:
            seal_packets(writer, run)
        if questions := unasked(writer, run):
            with self._judging() as coordinator:
                done = sum(map(run.has_asked, run.judging)) - len(controls_of(run.plan))
                ask(coordinator, "questions to the judge", questions, jobs, done, progress)

    def _look_after_round(self) -> None:
        run, writer = self._run, self._coordinator.writer
        if (look := run.whole_rounds) in self._looks:
            secret = secret_of(writer, run) if self._judged else None
            going = [arm for arm in run.plan.treatments if arm not in run.stopped]
            stopping = self._running.stopping_at(look, secret)
            if stopping == going:
                self._resolve(look)
            elif stopping:
                writer.append(LookRecord(run=run.id, look=look, stopped=tuple(stopping)))

    def _look_in_passing(self) -> None:
        """Under a rule that has few looks, later rounds need not wait for one."""
        with self._coordinator.turn:
            looks = [] if self._by_round else self._looks
            while self._resolved is None and looks and looks[0] <= self._run.whole_rounds:
                if resolved_at(self._run, look := looks.pop(0)):
                    self._resolve(look)

    def _resolve(self, look: int) -> None:
        self._resolved = look
        self._coordinator.stop(Halt("look", f"resolved after {look} rounds"))

    def _is_complete(self) -> bool:
        run, writer = self._run, self._coordinator.writer
        unjudged = self._judged and (run.due or unasked(writer, run))
        return run.whole_rounds == run.plan.repeats and not unjudged

    def _close(self) -> Halt | None:
        """Closes the run if it is over. Returns what stopped it early, if anything did."""
        coordinator, name, halt = self._coordinator, self._run.id, self._coordinator.halt
        if halt is not None and halt.kind in ("signal", "turn"):
            return halt
        if halt is not None and halt.kind == "fault" and not (self._unsound or self._is_complete()):
            return halt
        coordinator.executor.resume()
        self.score_finished()
        if self._is_complete():
            coordinator.writer.append(CloseRecord(run=name, reason="complete"))
        elif self._unsound is not None:
            reason, halt = self._unsound
            coordinator.writer.append(CloseRecord(run=name, reason=reason, detail=halt.detail))
        elif self._resolved is not None:
            coordinator.writer.append(CloseRecord(run=name, reason="look", look=self._resolved))
        elif halt is not None:
            reason = "set-budget" if halt.kind == "set-budget" else "budget"
            coordinator.writer.append(CloseRecord(run=name, reason=reason, detail=halt.detail))
            return halt
        return halt if halt and halt.kind == "fault" else None
