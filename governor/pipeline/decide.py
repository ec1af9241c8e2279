"""`decide`: seals the verdicts, reveals the arms, and applies the plan's rule."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from governor.decision.evaluate import recompute
from governor.model.allowed import Allowed
from governor.model.errors import InputError, ReviewPendingError
from governor.model.layout import AnyPath
from governor.model.results import Amendment, ArmResult, Result
from governor.model.text import one_line
from governor.pipeline.skill_set.member import updating_its_set
from governor.pipeline.verdicts import errors_mention_sealed, take_verdicts
from governor.plans.flags import PlanFlags
from governor.report.next_step import Step, next_steps
from governor.report.view import View
from governor.runner.awaited import awaited
from governor.runner.deciding import require_closed, seal_decision
from governor.runner.options import RunOptions
from governor.runner.posthoc import analyse_again
from governor.runner.private_files import origin_of
from governor.runner.signing_key import Key
from governor.runner.witness import report_decision, witnessed
from governor.runner.writer import Writer, open_experiment
from governor.state.run import Run
from governor.verifier.experiment import Experiment, locate, require_sound
from governor.verifier.recompute import check_by_recomputing


@dataclass(frozen=True)
class Decided:
    """A run's decision."""

    run_id: str

    result: Result
    """The first decision, which is the one that counts."""

    posthoc: tuple[Result, ...]
    """Any later analyses."""

    report: Path | None
    """The report's file. It is None in an export that withholds it."""

    head: str
    run: Run = field(repr=False, compare=False)
    view: View = field(repr=False, compare=False)

    next: tuple[Step, ...] = ()
    """What to do now."""

    plan: str | None = None
    """The plan's file, where that is known on this machine."""

    sealed: tuple[str, ...] = ()
    """What each verdict file changed."""

    @property
    def arms(self) -> dict[str, ArmResult]:
        return self.result.arms


def decide(
    experiment: AnyPath = ".",
    *,
    run_id: str | None = None,
    verdicts: Iterable[AnyPath] = (),
    hypothesis: str | None = None,
    close: bool = False,
    amendment: Amendment | None = None,
    rescore: AnyPath | None = None,
    reason: str = "",
    key: Key = None,
    allow: Allowed | None = None,
) -> Decided:
    """Decide once. Asked again with nothing new, it returns that decision and records nothing.

    `close` gives up the trials not run and the verdicts not given, which then count as missing.
    An `amendment`, a corrected plan to `rescore` by, and anything new after the reveal are post-hoc.
    """
    hypothesis = one_line(hypothesis or "") or None
    verdicts = list(verdicts)
    options = RunOptions(key, allow=allow or Allowed())
    with (
        updating_its_set(locate(experiment), key),
        open_experiment(experiment, options) as writer,
        ExitStack() as witnessing,
    ):
        run = writer.run(run_id)
        writer.require_intact()
        # With the view made first, the check need not compute a standing result again.
        view = None if run.decision is None else View.of(writer, run)
        require_sound(check_by_recomputing(writer))
        if run.decision is None:
            if verdicts and run.packet is None:
                raise InputError(f"run {run.id} has no packet; `governor blind` makes it")
            witnessing.enter_context(witnessed(writer, run, close=close))
            require_closed(writer, run, close)
        else:
            report_decision(writer, run, close=close)
        taken = take_verdicts(writer, run, verdicts, reason)
        with errors_mention_sealed(taken):
            late = []
            if run.decision is None:
                if not close:
                    _require_reviewed(writer, run)
                view = seal_decision(writer, run, hypothesis)
                witnessing.close()
            elif taken.records:
                late.append("verdicts given after the reveal")
            analyse_again(writer, run, late, hypothesis, amendment or Amendment(), rescore, reason)
            return replace(decided(writer, run, view), sealed=taken.lines)


def decided(experiment: Experiment, run: Run, view: View | None = None) -> Decided:
    """Return the run's decision. Pass the `view` that sealed it, to build its rows only once."""
    view = view or View.of(experiment, run)
    report = experiment.folder / run.decision_folder / "report.html"
    return Decided(
        run_id=run.id,
        result=view.result,
        posthoc=tuple(recompute(run, record) for record in run.posthocs),
        report=report if report.exists() else None,
        head=experiment.head,
        run=run,
        view=view,
        next=next_steps(view),
        plan=plan_file_of(experiment, run),
    )


def plan_file_of(experiment: Experiment, run: Run) -> str | None:
    """Return the path that the run's plan was read from, unless flags changed that plan."""
    source = origin_of(experiment, run.id).source
    return source.path if source is not None and source.flags == PlanFlags() else None


def _require_reviewed(writer: Writer, run: Run) -> None:
    """Refuse while a verdict that the plan asked for is missing. A reveal cannot be undone."""
    if run.imported or run.plan.review is None:
        return
    waiting = awaited(writer, run)
    if waiting:
        raise ReviewPendingError(
            f"run {run.id} awaits review: {'; '.join(waiting)}. "
            "To decide without the missing verdicts, use --close"
        )
