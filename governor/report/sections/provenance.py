"""Where a result stands among the others, and what its evidence can be trusted for."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from governor.decision.evaluate import amended
from governor.model.records import PlanRecord
from governor.model.text import counted, one_line
from governor.plans.differences import differences, pin_differences
from governor.report.document import Block, Lines, Table
from governor.report.extensions import extension_lines
from governor.report.paths import pathless
from governor.report.sections.analysis import hypothesis_tables
from governor.report.summary import HEADER, rows
from governor.report.view import View
from governor.report.wording import explanation
from governor.state.run import Run

_DIFFERENCES = 12


def seen_earlier(view: View, run: Run) -> list[str]:
    """The runs that had results in the ledger when this one was registered."""
    return [other.id for other in view.history.runs.values() if other.seen_before(run.record.seq)]


def extensions(view: View) -> Iterator[Block]:
    steps = zip(view.run.earlier, view.run.extensions, strict=True)
    for number, (before, record) in enumerate(steps, 1):
        lines = [one_line(pathless(line)) for line in extension_lines(before, record)]
        yield Lines(lines, f"Extension {number}")


def posthoc(view: View) -> Iterator[Block]:
    for record in view.run.posthocs:
        plan = amended(view.run.plan, record.amendment)
        notes = ["Not the decision: this was chosen after the results were known."]
        notes += [f"{name}: {explanation(plan, arm)}" for name, arm in record.result.arms.items()]
        title = one_line(pathless(record.reason), 200)
        yield Table(HEADER, rows(view.run, record.result, plan), title, notes)
        if record.result.hypotheses != view.result.hypotheses:
            for table in hypothesis_tables(plan, record.result.hypotheses):
                yield replace(table, title="Hypotheses in that analysis")


def history(view: View) -> Iterator[Block]:
    runs = list(view.history.runs.values())
    table = [
        (
            run.id + (" (this report)" if run is view.run and len(runs) > 1 else ""),
            f"{run.record.time:%Y-%m-%d %H:%M}",
            "import" if run.imported else "pilot" if run.plan.pilot else "preregistered",
            f"{run.sealed:,} of {run.planned:,}",
            _outcome(view, run),
        )
        for run in runs
    ]
    yield Table(("run", "registered, UTC", "kind", "trials", "outcome"), table)
    for earlier, run in pairwise(runs):
        changes = differences(earlier.frozen, run.frozen)
        if isinstance(earlier.record, PlanRecord) and isinstance(run.record, PlanRecord):
            changes += pin_differences(earlier.record.pins, run.record.pins)
        seen = seen_earlier(view, run)
        lines = [
            f"Reason given: {run.record.reason}",
            f"Results had been seen, or could have been: those of {', '.join(seen)}."
            if seen
            else "No earlier run had any results yet.",
            *(changes[:_DIFFERENCES] or ["The plan and its inputs are the same."]),
        ]
        if len(changes) > _DIFFERENCES:
            lines.append(f"And {counted(len(changes) - _DIFFERENCES, 'more difference')}.")
        shown = [one_line(pathless(line), 400) for line in lines]
        yield Lines(shown, f"From {earlier.id} to {run.id}")


def proof(view: View) -> Iterator[Block]:
    run, anchors = view.run, view.history.anchors
    alone = ["The records are consistent under the keys shown, and they yield this decision."]
    if run.imported:
        alone.append("The rows are as they were sealed at the import.")
        never = [
            "That the rows came from real trials, or that the rule was chosen before they ran."
        ]
    else:
        alone.append(
            "The plan precedes its trials in the ledger, which accounts for each trial and retry."
        )
        never = [
            "That no unrecorded run happened, in a copy of the folder for instance."
            if run.plan.approval.witness is None
            else "That nobody tried the skill in private, before this plan or beside it.",
            "That the provider served the model named.",
        ]
    never.append("That the scores measure what matters, or that other models or tasks would agree.")
    if run.packets:
        never.append("That the reviewers saw nothing but their packets.")
    if "none" in run.isolation:
        never.append("That the agent left the key, the evidence and the hidden files unread.")
    if withheld := view.withheld:
        never.append(f"Anything about what this export withholds: {', '.join(withheld)}.")
    witnessed = sum(anchor.seq > (view.reveal or len(view.history.records)) for anchor in anchors)
    copies = (
        "That no second copy of this run spent: needs a clone of its witness, with --anchor-repo."
    )
    held = [
        *([copies] if run.plan.approval.witness else []),
        "Who ran it and who approved it: needs your own list of their keys, with --trust.",
        "That nobody, the key holder included, cut or rewrote the history: needs a head, timestamp "
        "or git anchor that you hold."
        + (
            f" The ledger has {counted(witnessed, 'anchor')} after the decision."
            if witnessed
            else ""
        ),
    ]
    yield Lines(alone, "Proved by the folder, once governor verify passes")
    yield Lines(held, "Proved only with something of your own")
    yield Lines(never, "Not proved")


def _outcome(view: View, run: Run) -> str:
    result = view.result if run is view.run else run.decision.result if run.decision else None
    if result is None:
        return f"{run.state}, no decision"
    return ", ".join(f"{name}: {arm.decision}" for name, arm in result.arms.items())
