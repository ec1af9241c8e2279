"""What a plan can and cannot show, in words, for whoever is about to approve it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from math import comb, prod

from governor.analysis.power import Size
from governor.analysis.resampling import EXACT_VALUES
from governor.analysis.rules import RULES
from governor.decision.hypotheses import groups_of, is_paired, resamples_for, width_of
from governor.estimates.slim import coarseness, expected_confirmation
from governor.model import limits
from governor.model.plan import Plan
from governor.model.study import Hypothesis
from governor.model.text import counted
from governor.report import sequential
from governor.report.wording import plain

_TARGETS = (50, 30, 20, 10, 5)
_USUAL_GAIN = 30  # In points. A plan that cannot detect this misses what most skills gain.
_PLENTY = 64  # With this many pairs, the least p is below any alpha in use.


def power_lines(plan: Plan) -> list[str]:
    if plan.screens_sections:
        lines = power_lines(expected_confirmation(plan))
        return [f"The screening proves nothing, and the confirmation decides. {' '.join(lines)}"]
    if not plan.scored_cases:
        return []
    if RULES[plan.rule].screen:
        return ["One pair is a screen: it can detect no effect with any confidence."]
    if plan.decision.sequential:
        return sequential.power_lines(plan)
    size, margin = _size(plan), plan.decision.margin
    if least := size.detectable():
        noise = "preferences" if size.preference else "pass-or-fail scores"
        first = (
            f"Smallest effect that it can detect: about {least} points, in 4 runs of 5, "
            f"with {noise} at their noisiest."
        )
    else:
        first = "It is too small to detect any effect reliably, however large."
    needs = [
        f"{need} for {points} points"
        for points in [target for target in _TARGETS if target < (least or 100)][:3]
        if (need := _needed(plan, partial(Size.detects, points=points)))
    ]
    which = "a smaller effect" if least else "one"
    lines = [first, *([f"To detect {which}, it needs {', '.join(needs)}."] if needs else [])]

    def retires_on_ties(larger: Size) -> bool:
        return larger.half_width() < margin

    if not retires_on_ties(size) and (need := _needed(plan, retires_on_ties)):
        lines.append(
            f"If the arms always tie, ruling out a benefit of {plain(margin * 100)} points takes {need}."
        )
    return lines


def is_too_small(plan: Plan) -> bool:
    if not RULES[plan.rule].is_fixed_size or not plan.scored_cases:
        return False
    return not _size(plan).detects(_USUAL_GAIN)


def power_warnings(plan: Plan) -> Iterator[str]:
    """For a conclusion that not even the clearest results could reach."""
    if plan.screens_sections:
        yield from coarseness(plan)
        return
    size, tags = _size(plan), plan.decision.narrow_to
    if RULES[plan.rule].is_fixed_size and size.cases and size.half_width() >= 1:
        need = _needed(plan, lambda larger: larger.half_width() < 1)
        yield (
            "this plan could never resolve in the skill's favour, even if the skill won every "
            f"pair; that takes at least {need or 'a larger plan'}"
        )
    if plan.decision.sequential and (least := sequential.fewest_to_keep(plan) or 0) > plan.repeats:
        yield (
            "this plan could never resolve in the skill's favour, even if the skill won every "
            f"pair; that takes at least {counted(least, 'round')}"
        )
    for tag in tags:
        tagged = size._replace(cases=len(plan.tags[tag]))
        if tagged.cases == size.cases:
            yield f'narrow_to: "{tag}" cannot pass the tag test until the plan has a case without it'
        elif tagged.half_width(tail=Fraction(1, 100 * len(tags))) >= 1:
            yield f'narrow_to: "{tag}" has too few pairs ever to pass the tag test'
    for hypothesis in plan.hypotheses:
        if why := _out_of_reach(plan, hypothesis):
            yield f'hypothesis "{hypothesis.id}" could never be supported: {why}'


def _size(plan: Plan) -> Size:
    rule = plan.decision
    return Size(len(plan.scored_cases), plan.repeats, rule.generalize, rule.score == "preference")


def _needed(plan: Plan, enough: Callable[[Size], bool]) -> str | None:
    """The fewest repeats that are enough or, where new cases decide, the fewest cases."""
    size, pairs = _size(plan), limits.TRIALS // len(plan.arms)
    if size.generalize:
        options = range(size.cases + 1, pairs // size.rounds + 1)
        at = bisect_left(options, True, key=lambda cases: enough(size._replace(cases=cases)))
    else:
        options = range(size.rounds + 1, pairs // size.cases + 1)
        at = bisect_left(options, True, key=lambda rounds: enough(size._replace(rounds=rounds)))
    unit = "case" if size.generalize else "repeat"
    return counted(options[at], unit) if at < len(options) else None


def _out_of_reach(plan: Plan, hypothesis: Hypothesis) -> str | None:
    groups, rounds = [len(group) for group in groups_of(plan, hypothesis)], plan.repeats
    if hypothesis.sign is None:
        half, width = (
            Size(groups[0], rounds).half_width(0, plan.analysis.tail),
            width_of(plan, hypothesis),
        )
        if width and half * float(width) >= (hypothesis.margin or 0):
            return "it has too few pairs for its margin, even if the arms always tie"
        return None
    if (pairs := sum(groups) * rounds) >= _PLENTY:
        ways = 2**_PLENTY
    elif is_paired(plan, hypothesis):
        ways = 2**pairs
    elif hypothesis.stratified:
        ways = comb(2 * rounds, rounds) ** sum(groups)
    else:
        ways = prod(comb(2 * cases * rounds, cases * rounds) for cases in groups)
    if (least := Fraction(1 if hypothesis.sign else 2, ways)) > plan.analysis.alpha:
        return f"its p cannot be under {least}"
    if 2 * pairs > EXACT_VALUES and Fraction(1, resamples_for(plan) + 1) > plan.analysis.alpha:
        return f"{resamples_for(plan):,} resamples cannot give a p as small as alpha"
    return None
