"""`decide`: seals the verdicts, reveals the mapping, and applies the plan's rule."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from governor.decision.evaluate import evaluate
from governor.model.allowed import Allowed
from governor.model.codec import as_json
from governor.model.errors import InputError, ReviewPendingError
from governor.model.layout import AnyPath
from governor.model.records import DecisionRecord
from governor.model.results import Amendment, ArmResult, Result
from governor.model.text import one_line
from governor.pipeline.run import require_closed
from governor.pipeline.verdicts import awaited, take_verdicts, telling
from governor.plans.flags import PlanFlags
from governor.report.html import html_report
from governor.report.markdown import markdown_report
from governor.report.next_step import Place, Step, as_data, next_steps
from governor.report.summary import summary
from governor.report.view import View
from governor.runner.coordinator import seal_interrupted
from governor.runner.posthoc import analyse_again
from governor.runner.private_files import origin_of, secret_of
from governor.runner.signing_key import Key
from governor.runner.witness import report_decision, witnessed
from governor.runner.writer import Writer, writing
from governor.state.run import Run
from governor.verifier.experiment import Experiment, require_sound
from governor.verifier.objects import check_objects
from governor.verifier.recompute import check_decisions


@dataclass(frozen=True)
class Decided:
    """`result` is the run's first decision, the one that counts. `posthoc` holds any later ones.

    `report` is None in an export that withholds it. `next` is what to do now, and `plan` is the
    plan's file, where that is known here. `sealed` says what each verdict file changed.
    """

    run_id: str
    result: Result
    posthoc: tuple[Result, ...]
    report: Path | None
    head: str
    run: Run = field(repr=False, compare=False)
    view: View = field(repr=False, compare=False)
    next: tuple[Step, ...] = ()
    plan: str | None = None
    sealed: tuple[str, ...] = ()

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
    """Decides once. Asked again with nothing new, it returns that decision and records nothing.

    `close` gives up trials not run and verdicts not given, which then count as missing. An
    `amendment`, a mended plan to `rescore` by, and anything new after the reveal are post-hoc.
    """
    hypothesis = one_line(hypothesis or "") or None
    with writing(experiment, key, allow) as writer, ExitStack() as witnessing:
        run, late = writer.run(run_id), []
        require_sound(check_objects(writer).problems or check_decisions(writer))
        if run.decision is None:
            if (verdicts := list(verdicts)) and run.packet is None:
                raise InputError(f"run {run.id} has no packet; `governor blind` makes it")
            witnessing.enter_context(witnessed(writer, run, close=close))
            require_closed(writer, run, close)
        else:
            report_decision(writer, run, close=close)
        taken = take_verdicts(writer, run, verdicts, reason)
        with telling(taken):
            view = None
            if run.decision is None:
                _require_reviewed(writer, run, close)
                view = seal_decision(writer, run, hypothesis)
                witnessing.close()
            elif taken.records:
                late.append("verdicts given after the reveal")
            analyse_again(writer, run, late, hypothesis, amendment or Amendment(), rescore, reason)
            return replace(decided(writer, run, view), sealed=taken.lines)


def seal_decision(writer: Writer, run: Run, hypothesis: str | None) -> View:
    writer.require_signer_of(run)
    secret = secret_of(writer, run) if run.packets else None
    seal_interrupted(writer, run)
    result = evaluate(run, secret, hypothesis)
    view = View(writer.history, run, writer.store, result, secret, writer.folder)
    steps = {"next": as_data(next_steps(view), Place(run.id))}
    files = {
        "decision.json": (as_json(summary(view) | steps) + "\n").encode(),
        "decision.md": markdown_report(view),
        "report.html": html_report(view),
    }
    writer.append(
        DecisionRecord(
            run=run.id,
            hypothesis=hypothesis,
            secret=secret.hex() if secret else None,
            result=view.result,
        ),
        {f"{run.decision_folder}/{name}": data for name, data in files.items()},
    )
    return view


def decided(writer: Experiment, run: Run, view: View | None = None) -> Decided:
    """Return the run's decision. Pass the `view` that sealed it, to build its rows only once."""
    view = view or View.of(writer, run)
    report = writer.folder / f"{run.decision_folder}/report.html"
    posthoc = tuple(record.result for record in run.posthocs)
    present = report if report.exists() else None
    steps, plan = next_steps(view), plan_file_of(writer, run)
    return Decided(run.id, view.result, posthoc, present, writer.head, run, view, steps, plan)


def plan_file_of(experiment: Experiment, run: Run) -> str | None:
    recipe = origin_of(experiment, run.id).recipe
    return recipe.path if recipe and recipe.choices == PlanFlags() else None


def view_of(experiment: Experiment, run: Run) -> View:
    return View.of(experiment, run)


def _require_reviewed(writer: Writer, run: Run, close: bool) -> None:
    """The reveal cannot be undone, so it waits for every verdict that the plan asked for."""
    if not run.imported and run.plan.review is not None and not close:  # noqa: SIM102
        if waiting := awaited(writer, run):
            raise ReviewPendingError(
                f"run {run.id} awaits review: {'; '.join(waiting)}. "
                "To decide without the missing verdicts, use --close"
            )
