"""A plan's design, cost and data in a few lines: what is shown before anything is spent."""

from decimal import Decimal
from pathlib import Path

from msgspec.structs import astuple

from governor.agents.protocol import adapter_for
from governor.estimates.cost import estimate_in
from governor.estimates.slim import procedure_lines
from governor.model.plan import JUDGE, Plan
from governor.model.records import PlanRecord
from governor.model.text import counted
from governor.report import additions
from governor.report.wording import dollars, plain
from governor.state.schedule import planned_calls


def design_lines(record: PlanRecord) -> list[str]:
    plan, agent = record.frozen.plan, record.frozen.plan.agent
    most = "at most " if plan.decision.sequential and plan.decision.stop_early else ""
    lines = [
        f"{counted(len(plan.cases), 'case')}, {counted(len(plan.arms), 'arm')} and "
        f"{most}{counted(plan.repeats, 'round')}: {counted(len(record.trials), 'trial')}, shuffled "
        "within each round.",
        f"Agent: {agent.label}"
        + (f", reasoning {agent.reasoning}" if agent.reasoning else "")
        + ".",
    ]
    for name, arm in plan.arms.items():
        if words := ", ".join(additions.named(arm)):
            lines.append(f'The arm "{name}" has {words}.')
    if agent.has_tools:
        lines.append(f"Isolation asked for: {agent.isolation}. Each trial records what it got.")
    elif any(arm.skills for arm in plan.arms.values()):
        lines.append("The model gets each skill's text as its system prompt, and has no tools.")
    else:
        lines.append("The model has no tools.")
    if plan.review:
        who = (
            f"{n}, a model: {plan.judge.label}" if plan.judge and n == JUDGE else n
            for n in plan.reviewers
        )
        lines.append(f"Blind review by: {'; '.join(who)}.")
    return [*lines, *procedure_lines(plan)]


def estimate_lines(record: PlanRecord) -> list[str]:
    estimate = estimate_in(record)
    return [] if estimate is None else [f"Likely cost: {estimate}."]


def limit_line(plan: Plan) -> str:
    """The worst case, in one line."""
    budget = plan.budget
    _, planned, most = cost_rows(plan)[0]
    limits = [] if budget.max_usd is None else [dollars(budget.max_usd)]
    limits += [] if budget.max_tokens is None else [f"{budget.max_tokens:,} tokens"]
    calls = f"Calls: {planned} planned, and {most} in the worst case"
    if budget.max_calls is not None and budget.max_calls < sum(planned_calls(plan)):
        calls = f"Calls: {most} in the worst case, of the {planned} that all its rounds would take"
    if limits:
        return f"{calls}. It stops at {' or '.join(limits)}, plus the calls then in flight."
    return f"{calls}. No limit is set on dollars." if plan.is_paid else f"{calls}."


def cost_rows(plan: Plan) -> list[tuple[str, str, str]]:
    """The plan's own limits: "planned" is what it reserves, if no look stops it early."""
    budget, (agent, judge) = plan.budget, planned_calls(plan)
    calls = agent + judge
    most = min(calls * (1 + budget.retries), budget.max_calls or 10**18)

    def row(
        name: str, reserve: Decimal | int | None, limit: Decimal | int | None
    ) -> tuple[str, str, str]:
        say = dollars if name == "dollars" else plain
        return (
            name,
            "none reserved" if reserve is None else f"{say(reserve * calls)} reserved",
            "no limit is set" if limit is None else f"{say(limit)}, plus the calls then in flight",
        )

    paid = [agent.rates for agent in plan.agents.values() if agent.traits.paid]
    usd = row("dollars", budget.reserve_usd, budget.max_usd)
    if paid and all(paid):
        dearest = max(p for prices in paid if prices for p in astuple(prices) if p is not None)

        def priced(tokens: int) -> str:
            return f"{dollars(tokens * dearest / 10**6)} for those tokens at the dearest price"

        if budget.reserve_usd is None and budget.reserve_tokens is not None:
            usd = (usd[0], priced(budget.reserve_tokens * calls), usd[2])
        if budget.max_usd is None and budget.max_tokens is not None:
            usd = (usd[0], usd[1], f"{priced(budget.max_tokens)}, plus the calls then in flight")
    return [
        (
            "calls",
            f"{calls:,}" + (f" ({judge:,} of them the judge's)" if judge else ""),
            f"{most:,}",
        ),
        row("tokens", budget.reserve_tokens, budget.max_tokens),
        usd if paid else ("dollars", "none", "none"),
    ]


def data_lines(plan: Plan) -> list[str]:
    lines = []
    for name, agent in additions.titled(plan):
        what = "the prompts and the text of each arm's skills and files"
        if name == JUDGE:
            what = "the tasks, the rubric, and the masked answers, diffs, files and tool calls"
        elif agent.has_tools:
            what = "the prompts, and whatever it reads of the workspaces, skills and arm files"
        lines.append(f"The {name} sends {what} to {adapter_for(agent, Path(), {}).destination()}.")
        if agent.env or agent.secrets or agent.mounts:
            given = ", ".join((*agent.env, *agent.secrets, *agent.mounts))
            lines.append(f"From the operator's machine, the {name} also gets: {given}.")
    if any(arm.programs or arm.plugins for arm in plan.arms.values()):
        lines.append("An arm's servers and hooks run beside its agent, and can send data anywhere.")
    return lines
