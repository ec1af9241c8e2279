"""Looks a model's list prices up, once, when a run is registered."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from governor.model.agent import Agent, ListPrices, Prices
from governor.model.errors import InputError
from governor.model.plan import JUDGE, Plan
from governor.plans.flags import JUDGE_PRICE

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


def with_list_prices(plan: Plan) -> Plan:
    """Raises InputError where the plan needs dollars and nothing would give them."""
    plan = plan.with_list_prices(_prices_for)
    for role, agent in plan.agents.items():
        if not agent.rates and not agent.dollars and (need := _need_for_dollars(plan, role)):
            raise InputError(f"{role}: {need}, {_how_to_give_them(role, agent)}")
    return plan


def compares_priced_models(plan: Plan) -> bool:
    """Whether its arms have different models, whose tokens differ in worth, and dollars for each."""
    agents = list(map(plan.agent_of, plan.arms))
    return len({agent.model for agent in agents}) > 1 and all(
        agent.prices or (agent.dollars and "model" in agent.traits.needs) or _prices_for(agent)
        for agent in agents
    )


def _prices_for(agent: Agent) -> ListPrices | None:
    if agent.prices or not agent.traits.paid or not agent.model:
        return None
    if agent.traits.names_provider and not agent.base_url:
        provider, _, model = agent.model.partition("/")
        return look_up(model, None, provider)
    return look_up(agent.model, agent.base_url)


def look_up(model: str, base_url: str | None, provider: str | None = None) -> ListPrices | None:
    """The prices of the provider at that address. Behind an unknown one, the name alone decides."""
    return _listed(model, base_url, provider, datetime.now(UTC).date())


@cache
def _listed(
    model: str, base_url: str | None, provider: str | None, _day: date
) -> ListPrices | None:
    import genai_prices  # It takes a second to load.

    nothing = genai_prices.Usage()
    found = None
    with suppress(LookupError):
        if provider:
            found = genai_prices.calc_price(nothing, model, provider_id=provider)
        else:
            found = genai_prices.calc_price(nothing, model, provider_api_url=base_url)
    if found is None and base_url and not _is_known(base_url):
        with suppress(LookupError):
            found = genai_prices.calc_price(nothing, model)
    if found is None:
        return None
    # Some providers charge by the time of day. The dearest hour keeps a budget safe.
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    rates = [own for hour in hours for own in _base_rates(found.model.get_prices(hour))]
    if not rates:
        return None
    return ListPrices(
        table=f"genai-prices {genai_prices.__version__}",
        entry=f"{found.provider.id}/{found.model.id}",
        prices=max(rates, key=lambda own: (own.output, own.input)),
    )


def _is_known(base_url: str) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    try:
        get_snapshot().find_provider(None, None, base_url)
    except LookupError:
        return False
    return True


def _base_rates(price: "ModelPrice") -> Iterator[Prices]:
    """Tiers go by the size of one request, which a trial's total does not tell.

    Cached tokens with no price of their own cost what other input does.
    """

    def rate(name: str) -> Decimal | None:
        given = getattr(price, f"{name}_mtok", None)
        return None if given is None else Decimal(getattr(given, "base", given))

    if (fresh := rate("input")) is not None and (output := rate("output")) is not None:
        read, write = rate("cache_read"), rate("cache_write")
        yield Prices(
            fresh, output, fresh if read is None else read, fresh if write is None else write
        )


def _need_for_dollars(plan: Plan, role: str) -> str | None:
    budget, rule = plan.budget, plan.decision
    if budget.max_usd and not budget.max_tokens and plan.agents[role].traits.paid:
        return "max_usd needs a prices table"
    if rule.sequential and rule.cost == "usd" and role != JUDGE:
        return 'cost = "usd" needs a prices table'
    return None


def _how_to_give_them(role: str, agent: Agent) -> str:
    names = Prices.__struct_fields__ if agent.traits.caches else ("input", "output")
    if role not in ("agent", JUDGE):
        return (
            f'because no price is known for "{agent.model}", and those of [agent] are another '
            f"model's. Give prices in this arm's agent table: {', '.join(names)}"
        )
    whose = JUDGE_PRICE if role == JUDGE else ""
    flags = " ".join(f"--price {whose}{name}=USD" for name in names)
    return (
        f'because it reports no dollars and no price is known for "{agent.model}". Give its '
        f"dollars per million tokens: {flags} for a skill's folder, or prices under [{role}] in a plan"
    )
