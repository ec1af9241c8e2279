"""The four lines that a person reads before spending.

They say what will run, where the data goes, what it will probably cost, and the most that it can.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from governor.agents.protocol import Adapter, adapter_for
from governor.estimates.cost import Estimate, Figures
from governor.estimates.offer import Offer, OfferedRun
from governor.estimates.power import power_lines
from governor.estimates.rounds import can_stop_early
from governor.model.agent import Agent
from governor.model.plan import JUDGE, Plan
from governor.model.text import counted, one_line
from governor.report.plan_summary import data_lines
from governor.report.wording import dollars

_NAMES_SHOWN = 3
_BASES = {
    "history": "going by earlier calls",
    "size": "a guess from the size of the inputs",
}


def offer_lines(offer: Offer, verbose: bool) -> list[str]:
    """Return the four lines of an offer. With `verbose`, the details of each plan follow them."""
    if not offer.runs:
        return ["Nothing needs to run, so nothing will be spent."]
    plans = [run.plan for run in offer.runs]
    lines = [
        f"Runs: {_what_runs(offer)}",
        f"Data: {_where_data_goes(plans)}",
        f"Likely cost: {_likely_cost(offer)}{_about_subscriptions(offer)}",
        f"At most: {most_cost(offer.estimate)}",
    ]
    if verbose:
        for run in offer.runs:
            prefix = f"{run.name}: " if offer.is_set else ""
            lines += [f"  {prefix}{line}" for line in _details(run.plan)]
    return [line if line.startswith("  ") else one_line(line) for line in lines]


def likely_cost(estimate: Estimate, a_round: str = "a round") -> str:
    """Say what a round will probably cost, how many it will probably take, and what that makes."""
    if estimate.per_round is None or estimate.likely is None or not estimate.per_round.calls:
        return f"{cost_text(estimate)}."
    each = f"{figures_text(estimate.per_round)} {a_round}"
    if not estimate.rounds:
        return f"{each}, which is more than the limit allows{_basis(estimate)}."
    rounds = counted(estimate.rounds, "round")
    in_all = _main_figure(estimate.likely)
    return f"{each}, and probably {rounds}: {in_all} in all{_basis(estimate)}."


def cost_text(estimate: Estimate) -> str:
    """Say in a few words what something will probably cost in all."""
    figures = estimate.likely or Figures(
        calls=estimate.calls[1],
        tokens=estimate.tokens[1] if estimate.tokens else None,
        usd=estimate.usd[1] if estimate.usd else None,
    )
    return f"{figures_text(figures)}{_basis(estimate)}"


def most_cost(estimate: Estimate) -> str:
    """Say what cannot be passed. Where nothing bounds the dollars, say that."""
    most = estimate.most
    assert most is not None and most.calls is not None
    calls = f"{counted(most.calls, 'call')}, counting retries"
    limits = []
    if most.usd:
        limits.append(dollars(most.usd))
    if most.tokens is not None:
        limits.append(counted(most.tokens, "token"))
    text = f"{calls}."
    if limits:
        text = f"{' or '.join(limits)}, plus the calls under way when that is reached; {calls}."
    if most.usd is not None:
        return text if most.usd else f"{text} No money is spent."
    if estimate.usd is None:
        return f"{text} Nothing limits the dollars, and their amount is unknown."
    return (
        f"{text} Nothing limits the dollars: long calls could come to {dollars(estimate.usd[1])} "
        "or more. --max-usd sets a limit."
    )


def _what_runs(offer: Offer) -> str:
    plans = [run.plan for run in offer.runs]
    agents = f"on {_some(plan.agents_label for plan in plans)}"
    judges = [plan.judge.label for plan in plans if plan.judge]
    if judges:
        agents += f", judged by {_some(judges)}"
    if len(offer.runs) == 1:
        return f"{_design(offer.runs[0])}, {agents}."
    cases = counted(sum(len(plan.cases) for plan in plans), "case")
    names = _some(run.name for run in offer.runs)
    return f"{len(plans):,} skills ({names}) with {cases} in all, {agents}."


def _design(run: OfferedRun) -> str:
    plan = run.plan
    cases = counted(len(plan.cases), "case")
    if plan.slim is not None and plan.screens_sections:
        return (
            f"{run.name}: a screening of {len(plan.slim.sections)} sections in {len(plan.arms)} "
            f"variants on {cases}, then a confirmation of up to {counted(plan.slim.repeats, 'round')}"
        )
    arms = f"{_some(plan.treatments)} against {plan.decision.baseline}"
    rounds = counted(plan.repeats, "round")
    if run.rounds_done:
        left = counted(plan.repeats - run.rounds_done, "more round")
        rounds = f"{left} after the {run.rounds_done:,} already run"
    up_to = "up to " if can_stop_early(plan) else ""
    return f"{run.name}: {arms}, {cases}, {up_to}{rounds}"


def _where_data_goes(plans: Sequence[Plan]) -> str:
    """Say what goes to each destination, and what else of this machine a trial gets."""
    sent: dict[str, dict[str, None]] = {}
    given: dict[str, None] = {}
    embedded: dict[str, bool] = {}
    for role, agent in _distinct_agents(plans):
        if agent.traits.embedded:
            embedded[agent.model or ""] = _adapter(agent).needs_download()
            continue
        destination = _adapter(agent).destination()
        sent.setdefault(destination, {}).update(dict.fromkeys(_what_is_sent(role, agent)))
        given.update(dict.fromkeys((*agent.env, *agent.secrets, *agent.mounts)))
    text = "; ".join(f"{_listed(list(what))} go to {where}" for where, what in sent.items()) + "."
    if not sent:
        text = "nothing leaves this machine, where the model runs."
    downloads = [model for model, is_absent in embedded.items() if is_absent]
    if downloads:
        text += f" {_listed(downloads)} is first downloaded from Hugging Face."
    if given:
        text += f" From this machine, it also gets {', '.join(given)}."
    if any(arm.programs or arm.plugins for plan in plans for arm in plan.arms.values()):
        text += " An arm's servers and hooks can send data anywhere."
    return text


def _what_is_sent(role: str, agent: Agent) -> list[str]:
    if role == JUDGE:
        return ["the prompts", "the outputs to judge"]
    if agent.has_tools:
        return ["the prompts", "the skills", "any workspace file that the agent reads"]
    return ["the prompts", "the skills", "the cases' files"]


def _likely_cost(offer: Offer) -> str:
    if len(offer.runs) > 1:
        return likely_cost(offer.estimate, "a round of one skill")
    if offer.runs[0].plan.screens_sections:
        text = likely_cost(offer.estimate, "a round of the confirmation")
        return text.replace(" in all", " with the screening")
    return likely_cost(offer.estimate)


def _subscriptions(plans: Sequence[Plan]) -> list[str]:
    """Return the subscriptions that would pay. An independent runner pays with its own logins."""
    here = [plan for plan in plans if plan.approval.runner is None]
    names = (_adapter(agent).subscription() for _, agent in _distinct_agents(here))
    return list(dict.fromkeys(filter(None, names)))


def _about_subscriptions(offer: Offer) -> str:
    names = _subscriptions([run.plan for run in offer.runs])
    if not names:
        return ""
    likely = offer.estimate.likely
    tokens = f", about {counted(likely.tokens, 'token')}" if likely and likely.tokens else ""
    return (
        f" Your {_listed(names)} subscription is charged in its usage allowance{tokens}. The "
        "dollars are API prices and no bill, but --max-usd counts them."
    )


def _adapter(agent: Agent) -> Adapter:
    return adapter_for(agent, Path(), {})


def _details(plan: Plan) -> Iterator[str]:
    for line in (*data_lines(plan), *power_lines(plan)):
        yield one_line(line)


def _distinct_agents(plans: Sequence[Plan]) -> list[tuple[str, Agent]]:
    return list(dict.fromkeys(pair for plan in plans for pair in plan.agents.items()))


def figures_text(figures: Figures) -> str:
    """Return, for example, "about $0.12 (8 calls)"."""
    calls = counted(figures.calls, "call")
    if not figures.usd and not figures.tokens:
        return calls
    return f"{_main_figure(figures)} ({calls})"


def _main_figure(figures: Figures) -> str:
    """Return the dollars, or where those tell nothing the tokens, or else the calls."""
    if figures.usd:
        return f"about {dollars(figures.usd)}"
    if figures.tokens:
        return f"about {counted(figures.tokens, 'token')}"
    return counted(figures.calls, "call")


def _basis(estimate: Estimate) -> str:
    if estimate.tokens is None and estimate.usd is None:
        return "; the cost of a call is unknown until one has run"
    return f", {_BASES[estimate.basis]}"


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > _NAMES_SHOWN + 1:
        distinct = [*distinct[:_NAMES_SHOWN], f"{len(distinct) - _NAMES_SHOWN:,} more"]
    return _listed(distinct)


def _listed(words: Sequence[str]) -> str:
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
