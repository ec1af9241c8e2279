"""A decision as plain text, with every table."""

from collections.abc import Iterable, Iterator

from governor.analysis.rules import RULES
from governor.decision.evaluate import amended
from governor.model.plan import Plan
from governor.model.results import ArmResult, Result
from governor.model.text import columns, one_line
from governor.report.circumstances import circumstances
from governor.report.descriptives import describe
from governor.report.document import Table
from governor.report.sections.analysis import activation_table, hypothesis_tables, tables_of
from governor.report.soundness import notes
from governor.report.summary import HEADER, rows
from governor.report.view import View
from governor.report.wording import cautions, explanation, span, times
from governor.state.run import Run

_MOST_ROWS = 50


def heading(run: Run, result: Result) -> str:
    return f"{one_line(run.plan.name)}, run {run.id}: provisional decision by {result.rule}"


def screen_status(arm: ArmResult) -> tuple[str, str]:
    return "STATUS: PROVISIONAL SCREEN", f"CANDIDATE: {arm.decision.upper()}"


def decision_text(view: View) -> str:
    run, result = view.run, view.result
    lines = [heading(run, result), ""]
    lines += _result(run, run.plan, result)
    lines += ["", *map(one_line, beside)] if (beside := list(notes(run))) else []
    shown = describe(run, view.rows, result)
    lines += _tables(tables_of(run.plan, result, shown))
    if shown.activation:
        lines += _tables([activation_table(run.plan, shown.activation)])
    lines += ["", *(one_line(line) for line in circumstances(run) if line not in beside)]
    for record in run.posthocs:
        lines += ["", f"POST-HOC, and not the decision: {one_line(record.reason)}", ""]
        lines += _result(run, amended(run.plan, record.amendment), record.result, posthoc=True)
        if record.result.hypotheses != result.hypotheses:
            lines += _tables(hypothesis_tables(run.plan, record.result.hypotheses))
    return "\n".join(lines).rstrip()


def _result(run: Run, plan: Plan, result: Result, posthoc: bool = False) -> Iterator[str]:
    yield from columns([HEADER, *rows(run, result, plan)])
    for name, arm in result.arms.items():
        yield ""
        if RULES[result.rule].screen and not posthoc:
            yield from screen_status(arm)
        yield one_line(f"{name}: {arm.decision}. {explanation(plan, arm)}")
        ratios = f"Tokens {times(arm.token_ratio)}, time {times(arm.time_ratio)}."
        beyond = f" On new cases like these: {span(arm.new_cases)} points." if arm.new_cases else ""
        yield from (f"  {one_line(line)}" for line in (ratios + beyond, *cautions(plan, arm)))


def _tables(tables: Iterable[Table]) -> Iterator[str]:
    for table in tables:
        lines = columns([table.header, *table.rows[:_MOST_ROWS]])
        if (more := len(table.rows) - _MOST_ROWS) > 0:
            lines.append(f"and {more:,} more, which --json lists")
        yield from ("", table.title)
        yield from (f"  {line}" for line in (*lines, *map(one_line, table.notes)))
