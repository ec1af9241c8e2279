"""The analyses that were chosen after a run's results were known. None of them is the decision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from governor.decision.evaluate import amended, recompute
from governor.decision.rescoring import rescored
from governor.model.plan import Plan
from governor.model.records import PosthocRecord
from governor.model.results import Result
from governor.model.text import one_line
from governor.report.cautions import arm_cautions, cautions_by_arm, deciding_unit
from governor.report.costs import Costs, measure_costs
from governor.report.document import Block, Table
from governor.report.paths import pathless
from governor.report.reasons import explanation
from governor.report.sections.hypotheses import hypothesis_tables
from governor.report.view import View, once_per_view
from governor.report.wording import is_pass_or_fail, points, share, span

_HEADER = ("arm", "score", "baseline", "effect", "interval", "cost", "decision")


@dataclass(frozen=True)
class PosthocResult:
    """A post-hoc result, with the amended plan and the costs at its prices."""

    record: PosthocRecord
    plan: Plan
    result: Result
    costs: dict[str, Costs]


@once_per_view
def analyses_of(view: View) -> list[PosthocResult]:
    """Return the run's post-hoc analyses, each computed again from the rows."""
    analyses = []
    for record in view.run.posthocs:
        result = recompute(view.run, record)
        rows = view.rows
        if record.amendment.prices:
            rows = rescored(rows, record.amendment.prices, rescore=None)
        costs = {name: measure_costs(rows, name, arm.rounds) for name, arm in result.arms.items()}
        analyses.append(
            PosthocResult(record, amended(view.run.plan, record.amendment), result, costs)
        )
    return analyses


def posthoc_blocks(view: View) -> Iterator[Block]:
    """Yield a table for each analysis, and its hypotheses where their outcomes differ."""
    for analysis in analyses_of(view):
        yield _table(view, analysis)
        if analysis.result.hypotheses != view.result.hypotheses:
            for table in hypothesis_tables(analysis.plan, analysis.result.hypotheses):
                yield replace(table, title="Hypotheses in that analysis")


def _table(view: View, analysis: PosthocResult) -> Table:
    """Return the result as a table, without the cautions that the decision itself has."""
    passes = is_pass_or_fail(view.run)
    known_cautions = cautions_by_arm(view)
    plan = analysis.plan
    rows = []
    notes = []
    for name, arm in analysis.result.arms.items():
        costs = analysis.costs[name]
        unit = deciding_unit(plan, arm, costs)
        cost = str(costs[unit]) if unit in costs else "unknown"
        rows.append(
            (
                name,
                share(arm.treatment, passes),
                share(arm.baseline, passes),
                points(arm.effect),
                span(arm.interval),
                "not counted" if plan.decision.cost == "none" else cost,
                arm.decision,
            )
        )
        notes.append(f"{name}: {arm.decision}. {explanation(plan, arm)}")
        if arm.hypothesis:
            notes.append(f"To try in a revision: {arm.hypothesis}")
        new = (line for line in arm_cautions(plan, arm, costs) if line not in known_cautions[name])
        notes += (f"Caution: {line}" for line in new)
    reason = one_line(pathless(analysis.record.reason), 200)
    return Table(_HEADER, rows, f"POST-HOC, and not the decision: {reason}", notes)
