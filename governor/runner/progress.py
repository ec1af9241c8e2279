"""What a caller is told while a run goes on."""

from collections.abc import Callable
from dataclasses import dataclass

from governor.estimates.cost import Estimate


@dataclass(frozen=True)
class Progress:
    """`unit` is what `done` and `total` count, in the plural.

    `estimate` is of the whole run's cost. It is given once, when the first round has corrected it.
    """

    unit: str
    done: int
    total: int
    tokens: int
    seconds_left: float | None
    estimate: Estimate | None = None


Watcher = Callable[[Progress], None]
