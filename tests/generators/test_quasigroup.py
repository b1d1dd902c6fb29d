import itertools
import random
from collections import Counter

import numpy as np
import pytest
from pysat.solvers import Cadical153
from scipy.stats import chisquare

from portfolio.generators import quasigroup
from portfolio.generators.quasigroup import (
    HOLE,
    encode_square,
    generate_qcp,
    generate_qwh,
    sample_latin_square,
)


def is_latin_square(square):
    return all(sorted(line) == list(range(len(square))) for line in [*square, *square.T])


def count_models(formula):
    with Cadical153() as solver:
        for clause in formula.clauses():
            solver.add_clause(clause)
        return sum(1 for _ in solver.enum_models())


@pytest.mark.parametrize("order", [1, 2, 3, 10])
def test_markov_chain_returns_latin_square(order):
    assert is_latin_square(sample_latin_square(order, random.Random(order)))


def test_markov_chain_samples_order_four_classes_proportionally():
    """Of the 576 squares, 144 have 12 subsquares of order 2. The rest, and the start state, have 4."""
    pairs, rng = list(itertools.combinations(range(4), 2)), random.Random(0)
    subsquare_counts = Counter(
        sum(square[a, c] == square[b, d] and square[a, d] == square[b, c] for a, b in pairs for c, d in pairs)
        for square in (sample_latin_square(4, rng) for _ in range(300))
    )
    assert set(subsquare_counts) == {4, 12}
    observed = [subsquare_counts[4], subsquare_counts[12]]
    assert chisquare(observed, [sum(observed) * 432 / 576, sum(observed) * 144 / 576]).pvalue > 0.01


def test_model_count_equals_completion_count():
    rows = list(itertools.permutations(range(4)))
    squares = np.array(
        [
            (first_row, *remaining_rows)
            for first_row in rows[:1]
            for remaining_rows in itertools.product(rows, repeat=3)
        ]
    )
    squares = squares[(np.sort(squares, axis=1) == np.arange(4)[:, None]).all(axis=(1, 2))]
    rng = np.random.default_rng(0)
    for square in squares:
        preassigned = rng.random((4, 4)) < 0.2
        preassigned[0] = True
        assert (
            count_models(encode_square(np.where(preassigned, square, HOLE)))
            == (squares == square)[:, preassigned].all(axis=1).sum()
        )
    assert count_models(generate_qwh(4, 16)) == 576


def test_generators_produce_exact_and_balanced_hole_counts(monkeypatch):
    monkeypatch.setattr(quasigroup, "encode_square", lambda square: square == HOLE)
    holes = generate_qwh(9, 40)
    assert {*holes.sum(axis=0), *holes.sum(axis=1)} == {4, 5}
    assert holes.sum() == generate_qwh(9, 40, False).sum() == generate_qcp(9, 40).sum() == 40


def test_qwh_is_always_sat_and_qcp_can_be_unsat():
    assert all(count_models(generate_qwh(7, 25, seed % 2 == 0, seed)) for seed in range(10))
    assert {count_models(generate_qcp(6, 22, seed)) > 0 for seed in range(20)} == {True, False}


@pytest.mark.parametrize("generator", [generate_qcp, generate_qwh])
def test_generator_is_deterministic_per_seed(generator):
    first_output, same_seed_output, other_seed_output = (
        generator(8, 40, seed=seed).literals.tolist() for seed in (1, 1, 2)
    )
    assert first_output == same_seed_output != other_seed_output


@pytest.mark.parametrize(
    ("order", "holes", "expected_message"),
    [(0, 0, "order"), (3, 10, "holes must be"), (20, 0, "preassignment")],
)
def test_qcp_rejects_invalid_arguments(order, holes, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        generate_qcp(order, holes)
