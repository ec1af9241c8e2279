"""What a plan of a fixed size can show, and how large it must be to show more."""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from math import comb, prod
from typing import Literal, NamedTuple

from governor.analysis.power import Size
from governor.analysis.resampling import EXACT_VALUES
from governor.decision.hypotheses import groups_of, is_paired, resamples_for, width_of
from governor.model import limits
from governor.model.plan import Plan
from governor.model.study import Hypothesis

_PLENTY_OF_PAIRS = 64  # With this many, the least p is below any alpha in use.


class LargerPlan(NamedTuple):
    """The number of cases, or of repeats, that a plan would need."""

    number: int
    unit: Literal["case", "repeat"]


def size_of(plan: Plan) -> Size:
    """Return the plan's size, as the interval method sees it."""
    rule = plan.decision
    return Size(len(plan.scored_cases), plan.repeats, rule.generalize, rule.score == "preference")


def smallest_larger_plan(plan: Plan, is_enough: Callable[[Size], bool]) -> LargerPlan | None:
    """Return the fewest repeats that are enough or, where new cases decide, the fewest cases.

    None means that no plan may be large enough.
    """
    size = size_of(plan)
    most_pairs = limits.TRIALS // len(plan.arms)
    unit: Literal["case", "repeat"]
    if size.generalize:
        unit = "case"
        options = range(size.cases + 1, most_pairs // size.rounds + 1)
        found = bisect_left(options, True, key=lambda n: is_enough(size._replace(cases=n)))
    else:
        unit = "repeat"
        options = range(size.rounds + 1, most_pairs // size.cases + 1)
        found = bisect_left(options, True, key=lambda n: is_enough(size._replace(rounds=n)))
    return LargerPlan(options[found], unit) if found < len(options) else None


def can_pass_the_tag_test(plan: Plan, tag: str) -> bool:
    """Tell whether a tag has enough pairs for the clearest results to pass its test."""
    tagged = size_of(plan)._replace(cases=len(plan.tags[tag]))
    tail = Fraction(1, 100 * len(plan.decision.narrow_to))
    return tagged.half_width(tail=tail) < 1


def can_show_equivalence(plan: Plan, hypothesis: Hypothesis) -> bool:
    """Tell whether the interval fits within a hypothesis's margin when the arms always tie."""
    cases = len(groups_of(plan, hypothesis)[0])
    half_width = Size(cases, plan.repeats).half_width(0, plan.analysis.tail)
    scale = width_of(plan, hypothesis)
    return not scale or half_width * float(scale) < (hypothesis.margin or 0)


def smallest_exact_p(plan: Plan, hypothesis: Hypothesis) -> Fraction:
    """Return the p that the clearest results would give a hypothesis, over all permutations."""
    groups = [len(group) for group in groups_of(plan, hypothesis)]
    rounds = plan.repeats
    pairs = sum(groups) * rounds
    if pairs >= _PLENTY_OF_PAIRS:
        permutations = 2**_PLENTY_OF_PAIRS
    elif is_paired(plan, hypothesis):
        permutations = 2**pairs
    elif hypothesis.stratified:
        permutations = comb(2 * rounds, rounds) ** sum(groups)
    else:
        permutations = prod(comb(2 * cases * rounds, cases * rounds) for cases in groups)
    tails = 1 if hypothesis.sign else 2
    return Fraction(tails, permutations)


def has_too_few_resamples(plan: Plan, hypothesis: Hypothesis) -> bool:
    """Tell whether a hypothesis is tested by sampling, with too few samples ever to reach alpha."""
    pairs = sum(map(len, groups_of(plan, hypothesis))) * plan.repeats
    is_sampled = 2 * pairs > EXACT_VALUES
    return is_sampled and Fraction(1, resamples_for(plan) + 1) > plan.analysis.alpha
