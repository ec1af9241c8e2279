"""`audit`: every step in turn. Run again, it goes on from where it stopped."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any, Literal, overload

from governor.decision.soundness import soundness_faults
from governor.estimates.cost import Estimate
from governor.model.allowed import Allowed
from governor.model.errors import ApprovalError, EvidenceError, InputError, ReviewPendingError
from governor.model.layout import EXPERIMENTS, AnyPath
from governor.model.plan import JUDGE
from governor.model.records import PlanRecord
from governor.pipeline.approve import shortfall
from governor.pipeline.blind import blind
from governor.pipeline.decide import Decided, decide, decided
from governor.pipeline.foresight import (
    AuditEstimate,
    changes_since,
    foresee,
    paying_again,
    standing_in,
    standing_run,
)
from governor.pipeline.judge import judge
from governor.pipeline.prepare import FIRST_RUN, new_run_id, register
from governor.pipeline.run import run
from governor.pipeline.verdicts import awaited
from governor.plans.flags import parse_flags
from governor.plans.load import LoadedPlan, PlanSource, load
from governor.plans.plan_toml import DEFAULT_MODEL
from governor.runner.freezing import freeze_inputs
from governor.runner.gate import UNEDITED, is_unedited
from governor.runner.pool import Turn
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key, signer_for
from governor.runner.writer import creating
from governor.seal.keys import Signer
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.verifier.experiment import read
from governor.verifier.steps import verify


@dataclass(frozen=True)
class Audited:
    """`decided` is None where the audit `stopped` and can be resumed, or `awaits` people.

    `unchanged` marks a standing decision, for which nothing was spent. Without `decided`, it marks
    a gate whose skill was not edited: there is then no run.
    """

    experiment: Path
    run_id: str
    decided: Decided | None
    stopped: str | None
    awaits: tuple[str, ...]
    head: str
    unchanged: bool = False


@overload
def audit(
    plan: AnyPath | PlanSource,
    output: AnyPath | None = None,
    *,
    dry_run: Literal[True],
    **rest: Any,
) -> AuditEstimate: ...
@overload
def audit(
    plan: AnyPath | PlanSource,
    output: AnyPath | None = None,
    *,
    dry_run: Literal[False] = False,
    **rest: Any,
) -> Audited: ...
def audit(
    plan: AnyPath | PlanSource,
    output: AnyPath | None = None,
    *,
    run_id: str | None = None,
    reason: str = "",
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[PlanRecord], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    if_changed: bool = False,
    dry_run: bool = False,
    **choices: Any,
) -> Audited | AuditEstimate:
    """Prepares, runs, has the outputs judged, decides and verifies.

    The evidence goes to `output`, by default .governor/NAME. If the latest run there has the same
    inputs and no decision it is resumed; otherwise a new run joins the same ledger. `show` is given
    the frozen plan, and `confirm` is asked before spending without `allow_live`.

    With `if_changed`, an audit that is decided and unchanged is not run again. `dry_run` only
    estimates the cost. For a skill's folder, `choices` are the command's flags, as in `max_usd=5`.
    """
    if choices:
        if isinstance(plan, PlanSource):
            raise InputError("give the choices either in the recipe or as keywords")
        plan = PlanSource(str(plan), parse_flags(choices))
    loaded = load(plan, attended=dry_run or (confirm is not None and not allow_live))
    require_able_judge(loaded)
    name = re.sub(r"[^\w.-]+", "-", loaded.plan.name).strip("-.")[:64] or "experiment"
    folder = Path(EXPERIMENTS, name) if output is None else Path(output)
    if is_unedited(loaded, folder):
        if dry_run:
            return AuditEstimate(
                Estimate((0, 0), (0, 0), (Decimal(0), Decimal(0)), "size"), (UNEDITED,), None
            )
        return Audited(folder, "", None, None, (), "", unchanged=True)
    if dry_run:
        return foresee(loaded, folder)
    if if_changed and (standing := standing_in(loaded, folder)):
        require_verified(folder)
        opened = read(folder)
        found = decided(opened, standing)
        return Audited(folder, standing.id, found, None, (), opened.head, unchanged=True)
    signer = signer_for(key, folder)
    run_id = run_for(loaded, folder, run_id, reason, signer)
    state = read(folder).run(run_id)
    assert isinstance(state.record, PlanRecord)
    if show is not None:
        show(state.record)
    return carry_out(folder, state, allow_live, jobs, confirm, progress, signer)


def carry_out(
    folder: Path,
    state: Run,
    allow_live: bool,
    jobs: int,
    confirm: Callable[[], bool] | None,
    progress: Watcher | None,
    signer: Signer,
    turn: Turn | None = None,
    allow: Allowed | None = None,
) -> Audited:
    """Takes a registered run as far as it can go: to a verified decision, if it needs no person."""
    run_id = state.id
    lacking = any(shortfall(state, role) for role in state.plan.agents)
    if lacking and not allow_live and not state.plan.approval.approvers and confirm is not None:
        if not confirm():
            raise ApprovalError(f"not approved, and nothing was spent; the plan is in {folder}")
        allow_live = True

    ran = run(
        folder,
        run_id=run_id,
        allow_live=allow_live,
        jobs=jobs,
        progress=progress,
        key=signer,
        allow=allow,
        turn=turn,
    )
    stopped, head, give_up = ran.stopped, ran.head, False
    if ran.closed is None:
        return Audited(folder, run_id, None, stopped, (), head)
    is_unsound = ran.closed == "abandoned" and any(soundness_faults(read(folder).run(run_id)))
    if is_unsound or ran.closed == "controls":
        give_up = True
    elif state.plan.review and state.decision is None and not is_judged_by_round(state.plan):
        head = blind(folder, run_id=run_id, key=signer).head
        if state.plan.judge is not None:
            judged = judge(
                folder,
                run_id=run_id,
                allow_live=allow_live,
                jobs=jobs,
                progress=progress,
                key=signer,
                allow=allow,
                turn=turn,
            )
            stopped, head = judged.stopped or stopped, judged.head
            give_up = judged.out_of_budget and state.plan.reviewers == (JUDGE,)
            if judged.stopped and not judged.out_of_budget:
                return Audited(folder, run_id, None, stopped, (), head)
    try:
        result = decide(folder, run_id=run_id, close=give_up, key=signer, allow=allow)
    except ReviewPendingError:
        opened = read(folder)
        return Audited(
            folder, run_id, None, stopped, tuple(awaited(opened, opened.run(run_id))), head
        )
    require_verified(folder)
    return Audited(folder, run_id, result, stopped, (), result.head)


def require_verified(folder: Path) -> None:
    if problems := verify(folder).problems:
        first = problems[0]
        raise EvidenceError(first.kind, f"the evidence does not verify: {first.message}")


def require_able_judge(loaded: LoadedPlan) -> None:
    """The embedded model is the default agent, and would be the judge without being chosen."""
    judge, recipe = loaded.plan.judge, loaded.recipe
    by_default = loaded.file is None and recipe is not None and recipe.choices.agent is None
    if by_default and judge is not None and judge.model == DEFAULT_MODEL:
        raise InputError(
            "these evals need a judge, and the embedded model cannot judge. Choose an agent, with "
            "--model: --agent claude, --agent codex, or --agent chat with --base-url. Or write a "
            "plan with `governor init`, and remove its [judge] to judge the answers yourself"
        )


def run_for(
    loaded: LoadedPlan, folder: Path, run_id: str | None, reason: str, signer: Signer
) -> str:
    with creating(folder, signer) as writer, writer.store.batch() as batch:
        runs, gathered = writer.history.runs, freeze_inputs(batch, loaded, folder)
        if runs:
            last = runs.get(run_id or "") or writer.run()
            changes = changes_since(last, writer, batch, gathered)
            if not changes and (run_id == last.id or (run_id is None and last.decision is None)):
                return last.id
            if standing := standing_run(writer, batch, gathered):
                warnings = (*gathered.warnings, paying_again(standing))
                gathered = replace(gathered, warnings=warnings)
            more = f"; and {len(changes) - 3} more" if len(changes) > 3 else ""
            reason = reason or ("; ".join(changes[:3]) + more or "the same audit again")
            fresh = (f"run-{number}" for number in count(len(runs) + 1))
            run_id = run_id or next(name for name in fresh if name not in runs)
        run_id = new_run_id(writer, run_id or FIRST_RUN, reason)
        return register(writer, batch, gathered, run_id, reason).run_id
