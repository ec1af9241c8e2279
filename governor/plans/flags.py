"""The flags that stand in for a plan, where the user names a skill's folder."""

import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path

from msgspec.structs import asdict, replace

from governor.formats.convert import convert
from governor.model.agent import AgentKind, Prices
from governor.model.codec import Positive, Struct, require_number
from governor.model.errors import InputError
from governor.model.plan import SEQUENTIAL, CostUnit, Goal, RuleName
from governor.seal.files import read_text
from governor.seal.git_witness import fixed_address

JUDGE_PRICE = "judge."


class PlanFlags(Struct, frozen=True):
    """What an author says with flags in the place of a plan."""

    agent: AgentKind | None = None
    model: str | None = None
    reasoning: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    judge_model: str | None = None
    repeats: Positive | None = None
    against: str | None = None
    max_usd: Decimal | None = None
    max_calls: Positive | None = None
    rule: RuleName | None = None
    goal: Goal | None = None
    margin: Decimal | None = None
    cost: CostUnit | None = None
    max_cost_ratio: Decimal | None = None
    force_load: bool = False
    evals: str | None = None
    prices: Prices | None = None
    judge_prices: Prices | None = None
    approver: tuple[str, ...] = ()
    runner: str | None = None
    witness: str | None = None

    def __post_init__(self) -> None:
        require_number("max_usd", self.max_usd, above=True)
        require_number("margin", self.margin, high=1, above=True)
        require_number("max_cost_ratio", self.max_cost_ratio, low=1)

    @property
    def sequential(self) -> bool:
        if self.rule is not None:
            return self.rule == SEQUENTIAL
        return any(given is not None for given in (self.max_usd, self.max_calls, self.goal))

    def flags(self) -> Iterator[str]:
        """The words that say this on the command line."""
        for name, value in asdict(self).items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, Prices):
                whose = JUDGE_PRICE if name == "judge_prices" else ""
                for kind, usd in asdict(value).items():
                    yield from () if usd is None else ("--price", f"{whose}{kind}={usd}")
            elif isinstance(value, tuple):
                yield from (word for each in value for word in (flag, each))
            elif isinstance(value, bool):
                yield from [flag] if value else []
            elif value is not None:
                yield from (flag, str(value))


def parse_flags(given: Mapping[str, object]) -> PlanFlags:
    """From keywords, or from flags, where `price` holds words such as "input=3"."""
    fields = {name: _plain(value) for name, value in given.items() if name != "price"}
    words = given.get("price")
    prices: dict[str, dict[str, str]] = {}
    for word in words if isinstance(words, tuple) else ():
        name, _, usd = word.lower().partition("=")
        whose = "judge_prices" if name.startswith(JUDGE_PRICE) else "prices"
        prices.setdefault(whose, {})[name.removeprefix(JUDGE_PRICE).strip()] = usd
    try:
        chosen = convert(fields | prices, PlanFlags)
    except ValueError as error:
        raise InputError(str(error)) from None
    return replace(
        chosen,
        approver=tuple(_public_key("--approver", each) for each in chosen.approver),
        runner=chosen.runner and _public_key("--runner", chosen.runner),
        witness=chosen.witness and fixed_address(chosen.witness, Path()),
    )


def _public_key(flag: str, given: str) -> str:
    """A private key that is given by mistake must reach neither the plan nor a message."""
    is_file = os.path.isfile(path := os.path.expanduser(given))
    text = (read_text(Path(path)) if is_file else given).strip()
    if not re.fullmatch(r"(ssh|ecdsa|sk)-\S+ .+", text):
        raise InputError(f"{flag} takes a public key, or its .pub file")
    return text


def _plain(value: object) -> object:
    """A float is read as it is written: a margin of binary 0.1 would decide differently."""
    if isinstance(value, Prices | Mapping):
        inner = asdict(value) if isinstance(value, Prices) else value
        return {name: _plain(each) for name, each in inner.items()}
    return str(value) if isinstance(value, float) or hasattr(value, "__fspath__") else value
