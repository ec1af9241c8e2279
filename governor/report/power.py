"""What a plan can and cannot show, in words, for whoever is about to approve it."""

from collections.abc import Callable, Iterator
from functools import partial

from governor.analysis.power import Size
from governor.analysis.rules import RULES
from governor.decision.hypotheses import resamples_for
from governor.estimates import power
from governor.estimates.rounds import rounds_for_ties, rounds_to_keep, rounds_to_show
from governor.estimates.slim import calls_of_both_runs, expected_confirmation
from governor.model.plan import Plan
from governor.model.study import Hypothesis
from governor.model.text import counted
from governor.report.rule_text import when_it_stops
from governor.report.wording import plain

# These are in points.
_EFFECTS_TO_DETECT = (50, 30, 20, 10, 5)
_STEADY_GAINS = (50, 20, 10)

_NEVER_KEPT = (
    "this plan could never resolve in the skill's favour, even if the skill won every pair"
)
_TOO_COARSE = "this suite is too coarse to afford a confirmation"


def power_lines(plan: Plan) -> list[str]:
    """Return sentences that say which effects the plan can show, and what more would take."""
    if plan.screens_sections:
        lines = power_lines(expected_confirmation(plan))
        return [f"The screening proves nothing, and the confirmation decides. {' '.join(lines)}"]
    if not plan.scored_cases:
        return []
    if RULES[plan.rule].screen:
        return ["One pair is a screen: it can detect no effect with any confidence."]
    if plan.decision.sequential:
        return list(_sequential_power(plan))
    return list(_fixed_size_power(plan))


def power_warnings(plan: Plan) -> Iterator[str]:
    """Yield a warning for each conclusion that not even the clearest results could reach."""
    if plan.screens_sections:
        yield from _about_the_confirmation(plan)
        return
    size = power.size_of(plan)
    if RULES[plan.rule].is_fixed_size and size.cases and size.half_width() >= 1:
        needed = _larger_plan(plan, lambda larger: larger.half_width() < 1)
        yield f"{_NEVER_KEPT}; that takes at least {needed or 'a larger plan'}"
    if plan.decision.sequential:
        rounds = rounds_to_keep(plan)
        if rounds is not None and rounds > plan.repeats:
            yield f"{_NEVER_KEPT}; that takes at least {counted(rounds, 'round')}"
    for tag in plan.decision.narrow_to:
        if len(plan.tags[tag]) == size.cases:
            yield f'narrow_to: "{tag}" cannot pass the tag test until the plan has a case without it'
        elif not power.can_pass_the_tag_test(plan, tag):
            yield f'narrow_to: "{tag}" has too few pairs ever to pass the tag test'
    for hypothesis in plan.hypotheses:
        why = _why_out_of_reach(plan, hypothesis)
        if why:
            yield f'hypothesis "{hypothesis.id}" could never be supported: {why}'


def _sequential_power(plan: Plan) -> Iterator[str]:
    yield f"By {plan.rule}, it stops {when_it_stops(plan)}."
    claim = "a loss"
    if plan.decision.goal in (None, "better"):
        claim = "a benefit"
        needs = []
        for points in _STEADY_GAINS:
            rounds = rounds_to_show(plan, gain=points / 100, over=0)
            needs.append(f"{_rounds(rounds)} for {points} points")
        yield f"A steady gain shows in {', '.join(needs)}. Noisy scores take longer."
    yield _about_ties(plan, claim, _rounds(rounds_for_ties(plan)))


def _fixed_size_power(plan: Plan) -> Iterator[str]:
    size = power.size_of(plan)
    smallest = size.detectable()
    if smallest:
        scores = "preferences" if size.preference else "pass-or-fail scores"
        yield (
            f"Smallest effect that it can detect: about {smallest} points, in 4 runs of 5, "
            f"with {scores} at their noisiest."
        )
    else:
        yield "It is too small to detect any effect reliably, however large."

    smaller_effects = [points for points in _EFFECTS_TO_DETECT if points < (smallest or 100)]
    needs = []
    for points in smaller_effects[:3]:
        needed = _larger_plan(plan, partial(Size.detects, points=points))
        if needed:
            needs.append(f"{needed} for {points} points")
    if needs:
        effect = "a smaller effect" if smallest else "one"
        yield f"To detect {effect}, it needs {', '.join(needs)}."

    def retires_on_ties(candidate: Size) -> bool:
        return candidate.half_width() < plan.decision.margin

    if not retires_on_ties(size):
        needed = _larger_plan(plan, retires_on_ties)
        if needed:
            yield _about_ties(plan, "a benefit", needed)


def _about_ties(plan: Plan, claim: str, needed: str) -> str:
    margin = plain(plan.decision.margin * 100)
    return f"If the arms always tie, ruling out {claim} of {margin} points takes {needed}."


def _about_the_confirmation(screening: Plan) -> Iterator[str]:
    """Yield warnings for a suite or a budget with which `slim` will probably confirm nothing."""
    score = screening.decision.score
    assertions = max(len(case.checks) + len(case.checklist) for case in screening.scored_cases)
    if score == "all" or (score != "rubric" and assertions < 2):
        yield (
            f"{_TOO_COARSE}, unless its answers hardly vary: each trial only passes or fails. Give "
            'each case several assertions, scored by their share (score = "mean")'
        )
    confirmation = expected_confirmation(screening)
    rounds = rounds_for_ties(confirmation)
    if rounds is None:
        yield f"{_TOO_COARSE} at this margin; widen --margin"
        return
    calls = calls_of_both_runs(screening, rounds)
    max_calls = screening.budget.max_calls
    if rounds > confirmation.repeats or (max_calls is not None and calls > max_calls):
        yield (
            "these limits are too low to afford a confirmation: a slim skill that always ties needs "
            f"{counted(rounds, 'round')}, and {calls:,} calls with the screening; raise --repeats "
            "or --max-calls, or widen --margin"
        )


def _why_out_of_reach(plan: Plan, hypothesis: Hypothesis) -> str | None:
    if hypothesis.sign is None:
        if power.can_show_equivalence(plan, hypothesis):
            return None
        return "it has too few pairs for its margin, even if the arms always tie"
    smallest = power.smallest_exact_p(plan, hypothesis)
    if smallest > plan.analysis.alpha:
        return f"its p cannot be under {smallest}"
    if power.has_too_few_resamples(plan, hypothesis):
        return f"{resamples_for(plan):,} resamples cannot give a p as small as alpha"
    return None


def _larger_plan(plan: Plan, is_enough: Callable[[Size], bool]) -> str | None:
    larger = power.smallest_larger_plan(plan, is_enough)
    return counted(larger.number, larger.unit) if larger else None


def _rounds(rounds: int | None) -> str:
    return "more rounds than a plan may have" if rounds is None else counted(rounds, "round")
