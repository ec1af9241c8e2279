"""A decision as JSON, and as the table that the terminal and Markdown share."""

import msgspec

from governor.decision.evaluate import amended
from governor.model.plan import Plan
from governor.model.records import PosthocRecord
from governor.model.results import Result
from governor.report.circumstances import circumstances
from governor.report.descriptives import describe
from governor.report.soundness import other_models, replies
from governor.report.view import View
from governor.report.wording import (
    cautions,
    explanation,
    is_pass_or_fail,
    points,
    share,
    span,
    times,
)
from governor.state.run import Run

HEADER = ("arm", "score", "baseline", "effect", "interval", "cost", "decision")


def summary(view: View) -> dict[str, object]:
    """Return what `decide --json` prints and decision.json holds."""
    run, result = view.run, view.result
    return {
        "run_id": run.id,
        "rule": result.rule,
        "provisional": True,
        "imported": run.imported,
        "arms": _arms(run.plan, result),
        "hypotheses": result.hypotheses,
        "study": describe(run, view.rows, result),
        "replies": replies(run),
        "other_models": other_models(run),
        "notes": circumstances(run),
        "posthoc": [_posthoc(run, record) for record in run.posthocs],
    }


def rows(run: Run, result: Result, plan: Plan | None = None) -> list[tuple[str, ...]]:
    """`plan` is the amended one, for a post-hoc result."""
    counts_cost = (plan or run.plan).decision.cost != "none"
    passes = is_pass_or_fail(run)
    return [
        (
            name,
            share(arm.treatment, passes),
            share(arm.baseline, passes),
            points(arm.effect),
            span(arm.interval),
            times(arm.cost_ratio) if counts_cost else "not counted",
            arm.decision,
        )
        for name, arm in result.arms.items()
    ]


def _arms(plan: Plan, result: Result) -> dict[str, object]:
    return {
        name: msgspec.structs.asdict(arm)
        | {"explanation": explanation(plan, arm), "cautions": cautions(plan, arm)}
        for name, arm in result.arms.items()
    }


def _posthoc(run: Run, record: PosthocRecord) -> dict[str, object]:
    return {
        "reason": record.reason,
        "amendment": record.amendment,
        "rescored": record.rescore is not None,
        "arms": _arms(amended(run.plan, record.amendment), record.result),
        "hypotheses": record.result.hypotheses,
    }
