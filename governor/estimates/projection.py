"""How many more rounds `sequential/1` would probably need, by playing out futures of the run.

A few pairs leave the true effect open, so a future first draws a world: either one with their
spread and no effect, or one in which each recurs at a rate of its own. It then draws rounds until
a claim is shown. This is advice, and so is worked in floats.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from operator import add, mul
from typing import NamedTuple

from governor.analysis.e_values import BETS, WEIGHTS
from governor.analysis.pairs import Pair
from governor.analysis.rules.sequential_1 import CHEAP, LITTLE_SAVING, Terms

MOST_PAIRS = 500  # of an extension that is worth proposing
_FUTURES, _FEWEST_FUTURES, _DRAWS = 100, 10, 50_000
_BETS, _WEIGHTS = [float(bet) for bet in BETS], [float(weight) for weight in WEIGHTS]


class Projection(NamedTuple):
    """Half of the futures are decided within `likely` more rounds, and `chance` of them within
    `enough`: nine in ten. Neither is more rounds than there is room for.
    """

    likely: int
    enough: int
    chance: float


class _Seen(NamedTuple):
    gain: float
    loss: float
    saving: float
    excess: float
    score: float
    baseline_cost: float
    cost: float


def project(
    terms: Terms, scores: Sequence[Pair], costs: Sequence[Pair], cases: int, room: int
) -> Projection | None:
    """None where four futures in five are still undecided after `room` more rounds."""
    seen = Counter(map(_seen, scores, costs))
    steps = [_step(terms, pair) for pair in seen]
    counts = list(seen.values())
    start = [sum(map(mul, column, counts)) for column in zip(*steps, strict=True)]
    effect = sum((pair.gain - pair.loss) * n for pair, n in seen.items()) / (2 * len(scores))
    useless = [_step(terms, _shifted(pair, -effect)) for pair in seen]
    helps, _, _, harms, _, _ = _e_values(start)
    doubt = 1 / (1 + max(helps, harms))  # From even odds that the skill does nothing.
    draw = random.Random(0)

    def future() -> float:
        if draw.random() < doubt:
            world, rates = useless, [float(count) for count in counts]
        else:
            world, rates = steps, [draw.gammavariate(count, 1) for count in counts]
        odds = list(accumulate(rates))
        totals = start
        for rounds in range(1, room + 1):
            for step in draw.choices(world, cum_weights=odds, k=cases):
                totals = list(map(add, totals, step))
            if _is_decided(terms, totals):
                return rounds
        return math.inf

    futures = max(_FEWEST_FUTURES, min(_FUTURES, _DRAWS // max(1, room * cases)))
    needs = sorted(future() for _ in range(futures))
    if needs[futures // 5] == math.inf:
        return None
    enough = int(min(needs[futures * 9 // 10], room))
    chance = sum(need <= enough for need in needs) / futures
    return Projection(int(min(needs[futures // 2], room)), enough, chance)


def _seen(scores: Pair, costs: Pair) -> _Seen:
    """As in the rule, what is missing counts against every claim."""
    judged = float(scores.worst), -float(scores.best)
    score = float(scores.treatment or 0)
    if costs.baseline is None or costs.treatment is None:
        return _Seen(*judged, -1, -1, score, 0, 0)
    baseline, cost = float(costs.baseline), float(costs.treatment)
    saving = (baseline - cost) / (max(baseline, cost) or 1)
    return _Seen(*judged, saving, -saving, score, baseline, cost)


def _shifted(pair: _Seen, by: float) -> _Seen:
    gain, loss = (max(-1.0, min(1.0, x)) for x in (pair.gain + by, pair.loss - by))
    return pair._replace(gain=gain, loss=loss)


def _step(terms: Terms, pair: _Seen) -> list[float]:
    """What a pair adds to the four totals, and to the logarithm of each bet on each claim."""
    margin = float(terms.margin)
    claims = (
        (pair.gain, 0.0),
        (pair.gain, -margin),
        (pair.loss, -margin),
        (pair.loss, 0.0),
        (pair.saving, 0.0),
        (pair.excess, -float(LITTLE_SAVING)),
    )
    logs = [math.log((1 + bet * x) / (1 + bet * theta)) for x, theta in claims for bet in _BETS]
    return [1, pair.score, pair.baseline_cost, pair.cost, *logs]


def _e_values(totals: list[float]) -> list[float]:
    grown, bets = [math.exp(min(log, 50)) for log in totals[4:]], len(_BETS)
    return [sum(map(mul, _WEIGHTS, grown[at : at + bets])) for at in range(0, len(grown), bets)]


def _is_decided(terms: Terms, totals: list[float]) -> bool:
    (pairs, score, baseline_cost, cost), bar = totals[:4], float(terms.bar)
    helps, not_worse, small, harms, saves, saves_little = (e >= bar for e in _e_values(totals))
    if harms or terms.goal == "not-worse":
        return harms or not_worse
    if terms.goal == "better" and helps and not small:
        return True
    if 0 < cost < float(CHEAP) * baseline_cost:
        return not_worse and saves and (not terms.absolute or score > float(terms.margin) * pairs)
    return small if terms.goal == "better" else saves_little
