"""A row for each skill of a set, and the words under the table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from governor.analysis.rules import RULES
from governor.estimates.call_sizes import BYTES_A_TOKEN
from governor.model.plan import Budget, Plan
from governor.model.results import Bounds, Choice
from governor.model.skill_set import BUDGET_STOPS, Member
from governor.model.text import counted, one_line
from governor.report.wording import dollars, explanation, plain, points, span, times
from governor.state.run import Run
from governor.state.spending import Spending
from governor.verifier.experiment import Experiment
from governor.verifier.index import Index, Trace, read_member
from governor.verifier.trust_basis import belief_in, trust_line

HEADER = ("skill", "last", "decision", "effect", "interval", "cost", "context", "spent")

_ARM = "skill"


@dataclass(frozen=True)
class SkillRow:
    """`reason` is a code where there is a `decision`, and else a sentence. `why` is always one.

    `context_tokens` is a guess at the description and at the instructions. `calls` and `usd` are
    what this audit spent; an `unchanged` skill was decided before it. `report` starts from the set.
    """

    path: str
    decision: Choice | None
    reason: str
    why: str
    context_tokens: tuple[int, int]
    skipped: str | None = None
    experiment: str | None = None
    run_id: str | None = None
    effect: Decimal | None = None
    interval: Bounds | None = None
    cost_ratio: Decimal | None = None
    last_decision: Choice | None = None
    last_model: str | None = None
    model: str | None = None
    unchanged: bool = False
    out_of_budget: bool = False
    calls: int = 0
    usd: Decimal | None = None
    false_keep_chance: Decimal | None = None
    report: str | None = None

    def meets(self, required: tuple[str, ...]) -> bool:
        """A skill without evals, or with no edit to gate, makes no claim. A broken suite meets nothing."""
        return self.decision in required or self.skipped in ("no-evals", "unedited")


@dataclass(frozen=True)
class SkillTable:
    skills: dict[str, SkillRow]
    notes: tuple[str, ...]
    trust: str = ""

    @property
    def title(self) -> str:
        return counted(len(self.skills), "skill")


def table_of(index: Index) -> SkillTable:
    """From the ledgers as they stand. Raises EvidenceError for a dropped or swapped experiment."""
    latest, traces = index.latest, dict[str, Trace]()
    beginnings = index.beginnings(latest)
    beliefs = {}
    rows = {name: _bare(member) for name, member in latest.skills.items()}
    for name, heads in index.named().items():
        experiment = read_member(index, name, heads)
        traces[name] = trace = Trace.of(experiment)
        if name in index.runs:
            run = experiment.run(index.runs[name])
            beliefs[name] = belief_in(run)
            rows[name] = _row(rows[name], experiment, run, trace, trace.numbers[beginnings[name]])
        elif name in rows:
            rows[name] = _with_last(rows[name], experiment, len(experiment.heads))
    spending = index.spending(latest, traces)
    notes = (*_summary(rows, spending, latest.limits.budget), *_cautions(rows))
    return SkillTable(rows, notes, trust=trust_line(beliefs))


def cells(name: str, row: SkillRow) -> tuple[str, ...]:
    last: str = row.last_decision or "-"
    if row.model and row.last_model not in (None, row.model):
        last += f" ({row.last_model})"
    figures = ("-", "-", "-")
    if row.effect is not None:
        figures = points(row.effect), span(row.interval), times(row.cost_ratio)
    spent = counted(row.calls, "call") + (f", {dollars(row.usd)}" if row.usd else "")
    return (
        name,
        last,
        row.decision or (row.skipped or "open").replace("-", " "),
        *figures,
        "{:,} + {:,}".format(*row.context_tokens),
        "unchanged" if row.unchanged else spent if row.calls else "-",
    )


def reasons(rows: Mapping[str, SkillRow]) -> Iterator[str]:
    """Why a skill was neither kept nor retired. Those with one reason share a line."""
    names: dict[str, list[str]] = {}
    for name, row in rows.items():
        if row.decision not in ("keep", "retire"):
            names.setdefault(row.why, []).append(name)
    return (f"{some(own)}: {why}" for why, own in names.items())


def some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")


def _bare(member: Member) -> SkillRow:
    listed, loaded = (-(-n // BYTES_A_TOKEN) for n in (member.description_bytes, member.body_bytes))
    return SkillRow(
        member.path, None, member.detail, member.detail, (listed, loaded), member.skipped
    )


def _arm_of(plan: Plan) -> str:
    return _ARM if _ARM in plan.treatments else next(iter(plan.treatments))


def _with_last(row: SkillRow, experiment: Experiment, beginning: int) -> SkillRow:
    """With the last decision among that many of the experiment's records."""
    parts = (part for run in experiment.history.runs.values() for part in run.parts)
    for part in reversed(list(parts)):
        if part.decision and part.decision.seq <= beginning:
            choice = part.decision.result.arms[_arm_of(part.plan)].decision
            return replace(row, last_decision=choice, last_model=part.plan.agent.model)
    return row


def _row(row: SkillRow, experiment: Experiment, run: Run, trace: Trace, beginning: int) -> SkillRow:
    spending = Spending(Budget())
    for number, _, call in trace.calls:
        if number > beginning:
            spending.launch()
            spending.settle(call)
    row = replace(
        _with_last(row, experiment, beginning),
        experiment=str(experiment.folder),
        run_id=run.id,
        model=run.plan.agent.model,
        calls=spending.calls,
        usd=None if spending.usd.unknown_calls else Decimal(spending.usd.known),
    )
    if run.decision is None:
        why = _undecided(run)
        return replace(row, reason=why, why=why)
    plan, name = run.plan, _arm_of(run.plan)
    arm, report = run.decision.result.arms[name], f"{run.decision_folder}/report.html"
    is_cut = run.close is not None and run.close.reason in BUDGET_STOPS
    is_cut = is_cut and arm.decision == "unresolved"
    why = "The budget ran out before the answer was clear." if is_cut else explanation(plan, arm)
    chance = RULES[plan.rule].false_keep_chance(plan)
    return replace(
        row,
        decision=arm.decision,
        reason=arm.reason,
        why=why if name == _ARM else f'Arm "{name}": {why}',
        effect=arm.effect,
        interval=arm.interval,
        cost_ratio=None if plan.decision.cost == "none" else arm.cost_ratio,
        unchanged=run.decision.seq <= beginning,
        out_of_budget=is_cut,
        false_keep_chance=chance if arm.pairs else None,
        report=f"{experiment.folder.name}/{report}" if experiment.files.exists(report) else None,
    )


def _undecided(run: Run) -> str:
    if run.state == "prepared":
        return "No call has been made for it."
    each = (*run.trials.values(), *run.judging.values())
    last = max((a for own in each for a in own.attempts), key=lambda a: a.start.seq, default=None)
    if last and last.call and not last.call.counts and last.call.detail:
        return f"Its audit is not finished; its last call failed: {one_line(last.call.detail, 300)}"
    return "Its trials await review." if run.closed else "Its audit is not finished."


def _summary(rows: Mapping[str, SkillRow], spending: Spending, budget: Budget) -> Iterator[str]:
    if not rows:
        yield "No skill was to be audited."
        return
    counts = Counter(row.decision or "without a decision" for row in rows.values())
    spent, meter = counted(spending.calls, "call"), spending.usd
    spent += f" of {budget.max_calls:,}" if budget.max_calls else ""
    if meter.known or budget.max_usd:
        spent += f", {'at least ' if meter.unknown_calls else ''}{dollars(meter.known)}"
        spent += f" of {dollars(budget.max_usd)}" if budget.max_usd else ""
    yield f"{', '.join(f'{n:,} {what}' for what, n in sorted(counts.items()))}. Spent: {spent}."
    yield (
        "Effects are in points, and cost is against the baseline's. Context is about how many "
        "tokens the description takes in every session, plus the instructions on each use."
    )


def _cautions(rows: Mapping[str, SkillRow]) -> Iterator[str]:
    if chances := [row.false_keep_chance for row in rows.values() if row.false_keep_chance]:
        yield (
            f"Each decision allows a false keep with a chance of up to about "
            f"{plain(max(chances) * 100)}%. So if no skill deserved it, {counted(len(chances), 'decision')} "
            f"would on average hold up to {plain(sum(chances))} false keeps."
        )
