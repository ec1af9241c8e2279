import itertools
import random
from collections import Counter
from fractions import Fraction

import numpy
import pytest
from scipy import stats

from governor.analysis import resampling
from governor.analysis.contrast import Cell, Contrast, Sampling, Sides
from governor.analysis.power import Size
from governor.analysis.proportions import holm, wilson
from governor.seal.digests import key_of

SAMPLING = Sampling(4000, key_of("test"))
TAIL = Fraction(1, 20)


def contrast(*groups, **options):
    def cell(value):
        if value is None:
            return Cell(Fraction(0), Fraction(1), False)
        return Cell(Fraction(value), Fraction(value))

    cases = [[Sides(*([*map(cell, side)] for side in case)) for case in g] for g in groups]
    return Contrast(cases, options.pop("width", Fraction(1)), **options)


def thirds(seed, cases, rounds):
    rng = random.Random(seed)
    return [
        [[Fraction(rng.randint(0, 3), 3) for _ in range(rounds)] for _ in range(2)]
        for _ in range(cases)
    ]


def pooled(cases):
    """As whole numbers, since floats would break ties that scipy should count."""
    return [[int(value * 3) for case in cases for value in case[side]] for side in (0, 1)]


def gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.fixture
def sampled(monkeypatch):
    """Switches exact counting off."""

    def forget():
        resampling.permutations.cache_clear()
        resampling.bootstrap.cache_clear()

    yield lambda: (monkeypatch.setattr(resampling, "EXACT_STEPS", 0), forget())
    forget()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("sign", "alternative"), [(1, "greater"), (-1, "less"), (0, "two-sided")])
def test_permutation_tests_agree_with_scipy(seed, sign, alternative):
    cases = thirds(seed, 2, 3)
    for options, kind in (({"stratified": False}, "independent"), ({"paired": True}, "samples")):
        found = contrast(cases, **options).infer(TAIL, sign, SAMPLING)
        theirs = stats.permutation_test(
            pooled(cases), gap, permutation_type=kind, alternative=alternative
        )
        assert found.exact and float(found.p) == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize("seed", range(4))
def test_a_difference_of_differences_counts_every_relabelling_within_cases(seed):
    cases, weights = thirds(seed, 3, 2), (1, Fraction(-1, 2), Fraction(-1, 2))
    options = [
        [w * (2 * sum(half) - sum(a + b)) / 2 for half in itertools.combinations(a + b, 2)]
        for w, (a, b) in zip(weights, cases, strict=True)
    ]
    totals = [sum(picks) for picks in itertools.product(*options)]
    ours = contrast(cases[:1], cases[1:])
    assert ours.estimate == totals[0]
    assert ours.infer(TAIL, 1, SAMPLING).p == Fraction(sum(t >= totals[0] for t in totals), 216)


def test_the_exact_bootstrap_counts_every_draw_of_cases_and_then_runs():
    cases = (((1, 4), (0, -2)), ((7, 7), (-1, -5)))
    runs = [sum(picks) for a, b in cases for picks in itertools.product(a, a, b, b)]
    expected = Counter(map(sum, itertools.product(runs, runs)))
    assert resampling.bootstrap((cases,), *SAMPLING) == (expected, True)


def test_the_bootstrap_agrees_with_scipy_over_runs_and_over_cases():
    rng = random.Random(1)
    arm, versus = ([rng.randint(0, 10**4) for _ in range(40)] for _ in range(2))
    over_cases = [[[a], [v]] for a, v in zip(arm, versus, strict=True)]
    for cases, paired in (([[arm, versus]], False), (over_cases, True)):
        found = contrast(cases, width=None).infer(TAIL, 0, SAMPLING)
        options = {"confidence_level": 0.9, "method": "percentile", "paired": paired}
        theirs = stats.bootstrap((arm, versus), gap, rng=numpy.random.default_rng(0), **options)
        assert not found.exact
        assert [*map(float, found.interval)] == pytest.approx(theirs.confidence_interval, abs=70)


@pytest.mark.parametrize("options", [{}, {"stratified": False}, {"paired": True}])
def test_sampling_comes_close_to_counting(sampled, options):
    groups = thirds(1, 3, 4), thirds(2, 2, 4)
    exact = contrast(*groups, **options).infer(TAIL, 1, SAMPLING)
    sampled()
    close = contrast(*groups, **options).infer(TAIL, 1, SAMPLING)
    assert exact.exact and not close.exact and abs(close.p - exact.p) < 0.025
    assert all(abs(a - b) < 0.05 for a, b in zip(close.interval, exact.interval, strict=True))


def test_sampling_gives_the_same_numbers_on_every_machine(sampled):
    sampled()
    cases = [[[3, 14, 15], [9, 2, 6]], [[53, 5, 8], [9, 7, 32]]]
    found = contrast(cases, width=None).infer(TAIL, 1, SAMPLING)
    assert [str(found.p), *map(str, found.interval)] == ["1102/4001", "-19/3", "109/6"]


@pytest.mark.parametrize("sign", [1, -1, 0])
def test_losing_a_value_never_helps_a_conclusion(sign):
    for seed in range(60):
        rng = random.Random(seed)
        cases = [[[int(rng.random() < p) for _ in range(4)] for p in (0.7, 0.3)] for _ in range(3)]
        whole = contrast(cases[:2], *[cases[2:]] * (seed % 2)).infer(TAIL, sign, SAMPLING)
        rng.choice(rng.choice(cases))[rng.randrange(4)] = None
        holed = contrast(cases[:2], *[cases[2:]] * (seed % 2)).infer(TAIL, sign, SAMPLING)
        assert holed.p >= whole.p
        assert holed.interval.low <= whole.interval.low
        assert holed.interval.high >= whole.interval.high


def test_wilson_agrees_with_scipy():
    for trials in (1, 2, 5, 25, 1000):
        for passes in {0, 1, trials // 3, trials}:
            theirs = stats.binomtest(passes, trials).proportion_ci(method="wilson")
            assert [*map(float, wilson(passes, trials))] == pytest.approx(theirs, abs=1e-8)


def test_holm_rejects_what_the_step_down_procedure_rejects():
    rng = random.Random(0)
    for _ in range(200):
        given = [Fraction(rng.randint(1, 60), 1000) for _ in range(rng.randint(1, 6))]
        steps = itertools.takewhile(
            lambda step: step[1] <= TAIL / step[0],
            zip(range(len(given), 0, -1), sorted(given), strict=True),
        )
        rejected = [p for p, after in zip(given, holm(given), strict=True) if after <= TAIL]
        assert sorted(rejected) == [p for _, p in steps]


def test_more_pairs_detect_less():
    effects = [Size(5, rounds).detectable() for rounds in (2, 5, 20, 100)]
    assert effects == sorted(set(effects), reverse=True) and Size(1, 2).detectable() is None
    textbook = (stats.norm.ppf(0.96) + stats.norm.ppf(0.8)) * (0.5 / 500) ** 0.5
    assert effects[-1] == pytest.approx(textbook * 100, abs=1)
