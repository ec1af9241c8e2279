"""Takes one run from its offer to a verified decision. `audit`, `extend` and `slim` end here."""

from dataclasses import dataclass
from pathlib import Path

from governor.model.errors import EvidenceError
from governor.model.skill_set import BUDGET_STOPS
from governor.pipeline.decide import Decided, decided
from governor.report.sections.blinding import blinding_caution
from governor.runner.consent import obtain_consent, seal_extensions
from governor.runner.constraints import Constraints
from governor.runner.extensions import was_stopped_by_budget
from governor.runner.steps import Outcome, run_to_decision, why_closed_early
from governor.runner.tasks import Task, run_task
from governor.runner.writer import Writer
from governor.state.run import Run
from governor.verifier.experiment import Experiment
from governor.verifier.steps import Expectations, verify_folder
from governor.verifier.witnesses import Witnesses


@dataclass(frozen=True)
class Audited:
    """The result of an audit or an extension."""

    experiment: Path
    run_id: str

    decided: Decided | None
    """None if the run `stopped` and can be resumed, or `awaits` people."""

    head: str

    stopped: str | None = None
    """Why the run ended early: by a budget, a signal or a fault."""

    awaits: tuple[str, ...] = ()

    unchanged: bool = False
    """The decision stood already, and nothing was spent. Without a decision, it marks a gate whose
    skill was not edited, which has no run."""

    out_of_budget: bool = False
    """A limit stopped it, so only a higher limit goes on."""

    caution: str | None = None
    """While it `awaits` people: how many outputs may give their arm away."""

    has_advice: bool = False
    """Whether `stopped` says what to do next."""


def execute(writer: Writer, run: Run, task: Task | None) -> Audited:
    """Do the task, verify the evidence, and return the result. With no task, the decision stands."""
    outcome = advance(writer, run, task)
    if run.decision is not None:
        require_verified(writer.folder, earlier_parts=False)
    return audited(writer, run, outcome, unchanged=task is None)


def advance(writer: Writer, run: Run, task: Task | None) -> Outcome:
    """Ask for consent, and take the run as far as it can go."""
    if task is None:
        return run_to_decision(writer, run, Constraints())
    tasks = [task.held_by(writer)]
    writer.options = obtain_consent(tasks, writer.options)
    seal_extensions(tasks, writer.options)
    return run_task(task, writer, run, Constraints())


def audited(experiment: Experiment, run: Run, outcome: Outcome, *, unchanged: bool) -> Audited:
    """Return the result of a run as it stands."""
    halt = outcome.halt
    is_cut = run.decision is not None and was_stopped_by_budget(experiment, run)
    stopped = None
    if halt is not None:
        stopped = halt.detail
    elif run.closed:
        stopped = why_closed_early(run) or (run.spending.obstacle() if is_cut else None)
    caution = blinding_caution(experiment.store, run, by_arm=False) if outcome.awaits else None
    return Audited(
        experiment=experiment.folder,
        run_id=run.id,
        decided=None if run.decision is None else decided(experiment, run, outcome.view),
        head=experiment.head,
        stopped=stopped,
        awaits=outcome.awaits,
        unchanged=unchanged,
        out_of_budget=is_cut or (halt is not None and halt.kind in (*BUDGET_STOPS, "limit")),
        caution=caution,
        has_advice=halt is not None and halt.has_advice,
    )


def require_verified(folder: Path, *, earlier_parts: bool = True) -> None:
    """Raise EvidenceError unless the experiment or set verifies, when it is read afresh.

    A command that has just written to it can skip the `earlier_parts` of extended runs, as each
    was checked before it was extended.
    """
    expected = Expectations(
        trusted=None,
        witnesses=Witnesses(head=None),
        require_runner=False,
        earlier_parts=earlier_parts,
    )
    for problem in verify_folder(folder, expected).problems:
        raise EvidenceError(problem.kind, f"the evidence does not verify: {problem.message}")
