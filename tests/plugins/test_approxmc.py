import math
import statistics

import pytest
from hypothesis import assume, given

from portfolio.engine import Run
from portfolio.engine.count_conformance import compute_model_weights
from portfolio.problems import Cnf, Counting, Tolerance
from portfolio.solvers.counting.cells import find_first_true
from portfolio.solvers.counting.support import find_independent_support
from portfolio.transforms.normalise_counting import normalise_counting
from portfolio_plugins.count.approxmc import ApproxMC, compute_round_count
from tests.support.formulas import generate_clauses


@given(generate_clauses(6, max_clauses=10, min_length=1), generate_clauses(6, max_clauses=1, min_length=1))
def test_independent_support_preserves_model_count(clauses, xors):
    normalised = normalise_counting(Counting(Cnf.of(clauses, xors)))
    assume(normalised.known_count is None)
    problem = normalised.problem
    variable_count, normalised_clauses = problem.formula.variables, list(problem.formula.clauses())
    cell_counts = [
        len(compute_model_weights(variable_count, normalised_clauses, [], projection, {}))
        for projection in (find_independent_support(problem), problem.counted)
    ]
    assert cell_counts[0] == cell_counts[1]


def test_independent_support_excludes_gates():
    and_gates = Cnf.of([[-3, 1], [-3, 2], [3, -1, -2], [-5, 3], [-5, 4], [5, -3, -4]])
    assert find_independent_support(Counting(and_gates)) == [1, 2, 4]


@pytest.mark.parametrize("initial_guess", [1, 2, 7, 40])
def test_find_first_true_returns_minimum(initial_guess):
    assert [
        find_first_true(lambda index, minimum=minimum: index >= minimum, initial_guess)
        for minimum in range(1, 30)
    ] == [*range(1, 30)]


def test_round_count_matches_binomial_tail():
    assert [compute_round_count(delta) for delta in (0.36, 0.3, 0.2)] == [1, 3, 9]


def count_outside_tolerance(estimates, exact_count, epsilon):
    return sum(
        not exact_count / (1 + epsilon) <= estimate <= exact_count * (1 + epsilon) for estimate in estimates
    )


def test_single_round_meets_tolerance_and_biased_control_fails():
    pairs = Cnf.of([[variable, variable + 1] for variable in range(1, 21, 2)])
    problem = Counting(pairs, tolerance=Tolerance(0.8, 0.36))
    rounds = (ApproxMC().solve(problem, Run(seed)) for seed in range(100))
    estimates = [
        statistics.median_low(map(seed_rounds.estimate, range(len(seed_rounds)))) for seed_rounds in rounds
    ]
    assert (
        count_outside_tolerance(estimates, 3**10, 0.8)
        <= 36
        < count_outside_tolerance([2 * estimate for estimate in estimates], 3**10, 0.8)
    )
    assert math.fsum(estimates) / 100 == pytest.approx(3**10, rel=0.06)
    assert len(set(estimates)) > 10
