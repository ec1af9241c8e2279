import random
from fractions import Fraction
from itertools import product

import pytest

from governor.analysis.agreement import chance_of, kappa


@pytest.mark.parametrize("seed", range(20))
def test_the_chance_is_that_of_every_possible_set_of_guesses(seed):
    rng = random.Random(seed)
    choices = [rng.randint(2, 4) for _ in range(rng.randint(1, 6))]
    hits = [guesses.count(0) for guesses in product(*map(range, choices))]
    for right in range(len(choices) + 1):
        assert chance_of(right, choices) == Fraction(sum(h >= right for h in hits), len(hits))


def test_many_guesses_agree_with_the_binomial():
    from scipy.stats import binom

    assert float(chance_of(2560, [2] * 5000)) == pytest.approx(binom.sf(2559, 5000, 0.5))


def pairs(table):
    return [
        (Fraction(a), Fraction(b))
        for a, row in enumerate(table)
        for b, count in enumerate(row)
        for _ in range(count)
    ]


def test_kappa_on_two_answers_is_cohens():
    # They agree on 70%, where chance gives 50%.
    assert kappa(pairs([[20, 5], [10, 15]])) == Fraction(2, 5)
    assert kappa(pairs([[7, 0], [0, 0]])) is None


@pytest.mark.parametrize("seed", range(5))
def test_kappa_matches_its_definition_from_the_table(seed):
    rng = random.Random(seed)
    table = [[rng.randint(0, 6) for _ in range(4)] for _ in range(4)]
    rows, columns = list(map(sum, table)), list(map(sum, zip(*table, strict=True)))
    cells = list(product(range(4), repeat=2))
    seen = sum((a - b) ** 2 * table[a][b] for a, b in cells)
    expected = Fraction(sum((a - b) ** 2 * rows[a] * columns[b] for a, b in cells), sum(rows))
    assert kappa(pairs(table)) == 1 - seen / expected
