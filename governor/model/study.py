"""The preregistered analysis: named measures, hypotheses, and what became of them."""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from governor.model.codec import Struct, require_number


class Measure(Struct, frozen=True):
    """A number per trial.

    `check`: the value at `key` in the JSON that the named check prints. `junit`: the share of
    passing tests in the `file` that the named check writes. `review`: the reviewers' mean for the
    dimension or flag `key`. `telemetry`: `tokens`, `usd`, `seconds` or `loaded`.
    """

    source: Literal["check", "junit", "review", "telemetry"]
    check: str | None = None
    key: str | None = None
    file: str | None = None


class Hypothesis(Struct, frozen=True):
    """A prediction about `arm` minus `versus` (default: the baseline) on one measure."""

    id: str
    kind: Literal["superiority", "difference", "equivalence", "difference-of-differences"]
    arm: str
    prediction: str = ""
    versus: str | None = None
    measure: str = "score"
    tag: str | None = None
    versus_tag: str | None = None
    versus_measure: str | None = None
    direction: Literal["higher", "lower"] = "higher"
    margin: Decimal | None = None
    stratified: bool = True

    def __post_init__(self) -> None:
        require_number("margin", self.margin, above=True)

    @property
    def measures(self) -> tuple[str, ...]:
        return (self.measure, self.versus_measure) if self.versus_measure else (self.measure,)

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(tag for tag in (self.tag, self.versus_tag) if tag is not None)


class Analysis(Struct, frozen=True):
    alpha: Decimal = Decimal("0.05")
    confidence: Decimal = Decimal("0.90")
    resamples: Annotated[int, Meta(ge=100, le=1_000_000)] = 10_000

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, high=1, above=True)
        require_number("confidence", self.confidence, high=1, above=True)


class Tested(Struct, frozen=True):
    """What became of one hypothesis."""

    id: str
    status: Literal["supported", "not supported", "inconclusive"]
    reason: str
    estimate: Decimal | None = None
    interval: tuple[Decimal, Decimal] | None = None
    p: str | None = None  # a ratio of integers, such as "1/10584"
    p_holm: str | None = None
    exact: bool = False
    observations: int = 0
    missing: int = 0
