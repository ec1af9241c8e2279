"""A decision as Markdown, for a pull request."""

from governor.model.markup import bullets, escaped, table
from governor.report.summary import HEADER, rows
from governor.report.view import View
from governor.report.wording import cautions, circumstances, explanation


def markdown_report(view: View) -> bytes:
    plan = view.run.plan
    parts = [f"# {escaped(plan.name)}: provisional decision", table(HEADER, rows(view.result))]
    for name, arm in view.result.arms.items():
        parts.append(f"**{escaped(name)}: {arm.decision}.** {escaped(explanation(plan, arm))}")
        parts.append(bullets(cautions(plan, arm)))
    parts.append(bullets(circumstances(view.run)))
    return ("\n\n".join(filter(None, parts)) + "\n").encode()
