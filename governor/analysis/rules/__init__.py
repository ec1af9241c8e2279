"""The table of decision rules. A released rule never changes: a changed one gets a new name.

The table holds what other code needs to know about a rule. Its arithmetic is in a module of this
package, which is imported only when a plan uses the rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from importlib import import_module
from typing import cast

from governor.analysis.rules.protocol import Method, Observed, Ruling
from governor.model.plan import (
    EARNED_CAP_RULES,
    FIXED_CAP_INTERVAL,
    INTERVAL,
    SCREEN,
    SEQUENTIAL,
    Plan,
)


@dataclass(frozen=True)
class DecisionRule:
    """A decision rule, and the facts about it.

    `since` is the first format that has the rule. A `screen` names a candidate from one pair, and
    proves nothing. A rule that goes `by_round` may look after any whole round, and be given more
    rounds later. `simulated_false_keeps` is None where the rate is proved instead.
    """

    name: str
    module: str
    since: int = 1
    screen: bool = False
    by_round: bool = False
    simulated_false_keeps: Decimal | None = None

    def looks(self, plan: Plan) -> list[int]:
        """Return the rounds after which a run may stop. The last is the planned number."""
        return self._method().planned_looks(plan)

    def decide(
        self, plan: Plan, arm: Observed, taken: Sequence[int], hypothesis: str | None
    ) -> Ruling:
        """Decide an arm at the looks that were taken. `hypothesis` is one for a revision."""
        return self._method().decide_arm(plan, arm, taken, hypothesis)

    @property
    def is_fixed_size(self) -> bool:
        """Whether it decides by an interval over a number of rounds that the plan fixes."""
        return not (self.screen or self.by_round)

    @property
    def earns_cap(self) -> bool:
        """Whether an unset cap grows with the gain. Its results then state the cap and the unit."""
        return self.name in EARNED_CAP_RULES

    @property
    def is_proved(self) -> bool:
        """Whether its error rates are proved, as opposed to simulated."""
        return self.simulated_false_keeps is None

    def false_keep_chance(self, plan: Plan) -> Decimal:
        """Return the highest chance that the rule keeps an arm that makes no difference."""
        if self.simulated_false_keeps is not None:
            return self.simulated_false_keeps
        _, alpha, _ = plan.decision.sequential_terms
        return alpha

    def _method(self) -> Method:
        return cast(Method, import_module(f"{__name__}.{self.module}"))


RULES = {
    rule.name: rule
    for rule in (
        DecisionRule(SCREEN, "screen_1", screen=True, simulated_false_keeps=Decimal("0.23")),
        DecisionRule(FIXED_CAP_INTERVAL, "interval_1", simulated_false_keeps=Decimal("0.055")),
        DecisionRule(INTERVAL, "interval_1", since=2, simulated_false_keeps=Decimal("0.055")),
        DecisionRule(SEQUENTIAL, "sequential_1", since=2, by_round=True),
    )
}
