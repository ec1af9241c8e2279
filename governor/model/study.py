"""The preregistered analysis: named measures, hypotheses, and what became of them."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import Meta

from governor.model.codec import Struct, require_number
from governor.model.text import require_label

TELEMETRY = ("tokens", "usd", "seconds", "loaded")

Status = Literal["supported", "not supported", "inconclusive"]


class Measure(Struct, frozen=True):
    """A number per trial, which lies on `scale` if that is given.

    `check`: the value at `key` in the JSON that the named check prints. `junit`: the share of
    passing tests in the `file` that the named check writes. `review`: the reviewers' mean for the
    dimension, flag or checklist tag `key`. `telemetry`: `tokens`, `usd`, `seconds` or `loaded`.
    """

    source: Literal["check", "junit", "review", "telemetry"]
    check: str | None = None
    key: str | None = None
    file: str | None = None
    scale: tuple[Decimal, Decimal] | None = None

    def __post_init__(self) -> None:
        for end in self.scale or ():
            require_number("scale", end, low=-(10**15))
        if self.scale and self.scale[0] >= self.scale[1]:
            raise ValueError("scale is [lowest, highest]")


class Hypothesis(Struct, frozen=True):
    """A prediction about `arm` minus `versus` (default: the baseline) on one measure.

    `margin` is the smallest difference that matters, in the measure's own unit.
    """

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
        require_label("hypothesis id", self.id)
        require_number("margin", self.margin, above=True)
        second_differences = [self.versus_tag is not None, bool(self.versus_measure)].count(True)
        if second_differences != (1 if self.kind == "difference-of-differences" else 0):
            raise ValueError(
                "a difference-of-differences, and no other kind, takes either versus_tag or "
                "versus_measure"
            )
        if self.versus_tag is not None and self.tag is None:
            raise ValueError("versus_tag needs tag")
        if self.versus_measure == self.measure or len(set(self.tags)) < len(self.tags):
            raise ValueError("it compares a difference with itself")
        if self.kind == "equivalence" and self.margin is None:
            raise ValueError("equivalence needs a margin")
        if self.direction == "lower" and not self.sign:
            raise ValueError(f"{self.kind} has no direction")

    @property
    def measures(self) -> tuple[str, ...]:
        return (self.measure, self.versus_measure) if self.versus_measure else (self.measure,)

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(tag for tag in (self.tag, self.versus_tag) if tag is not None)

    @property
    def has_p(self) -> bool:
        """Whether it gets a p-value. Equivalence is settled by its interval alone."""
        return self.kind != "equivalence"

    @property
    def sign(self) -> int | None:
        """The sign of the predicted difference: 0 for either, and None for equivalence."""
        if self.kind == "equivalence":
            return None
        if self.kind == "difference":
            return 0
        return 1 if self.direction == "higher" else -1


class Analysis(Struct, frozen=True):
    """The `[analysis]` table: how the hypotheses are tested."""

    alpha: Decimal = Decimal("0.05")
    confidence: Decimal = Decimal("0.90")
    resamples: Annotated[int, Meta(ge=100, le=1_000_000)] = 10_000

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, above=True)
        require_number("confidence", self.confidence)
        if self.alpha >= Decimal("0.5"):
            raise ValueError(f"alpha must be under 0.5, not {self.alpha}")
        if not Decimal("0.5") <= self.confidence <= Decimal("0.999"):
            raise ValueError(f"confidence must be from 0.5 to 0.999, not {self.confidence}")

    @property
    def tail(self) -> Fraction:
        """What an interval leaves out on each side."""
        return (1 - Fraction(self.confidence)) / 2


class Tested(Struct, frozen=True):
    """What became of one hypothesis. docs/analysis.md lists the codes of `reason`.

    `p` is rounded up. `p_ratio` is the same as a fraction, such as "1/10584", where it is exact
    and short. `resamples` is null where nothing was sampled.
    """

    id: str
    status: Status
    reason: str
    estimate: Decimal | None = None
    interval: tuple[Decimal, Decimal] | None = None
    p: Decimal | None = None
    p_ratio: str | None = None
    p_holm: Decimal | None = None
    resamples: int | None = None
    observations: int = 0
    missing: int = 0
