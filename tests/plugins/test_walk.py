from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from portfolio.checks.model import find_model_error
from portfolio.engine import Run
from portfolio.generators import generate_ksat
from portfolio.problems import Cnf
from portfolio.solvers.walk import Walk
from portfolio.solvers.walk_policy import Policy
from portfolio.transforms.normalise import normalise_cnf
from portfolio_plugins.sat.local_search import ProbSat, WalkSat
from tests.support.formulas import generate_clauses

ENGINES = [ProbSat(), WalkSat()]
POLICIES = [Policy(weights=np.array([9.0, 3.0, 1.0])), Policy(noise=0.5), Policy(noise=0.5, annealing=0.5)]


@given(generate_clauses(8, max_clauses=40, min_length=1), st.sampled_from(POLICIES), st.integers(0, 50))
def test_walk_incremental_counts_match_recomputation(clauses, policy, flips):
    formula = normalise_cnf(Cnf.of(clauses)).formula
    assume(formula.clause_count)
    walk = Walk(formula, policy, seed=flips)
    is_solved = walk.run_flips(flips, mixing_moves=flips if policy.annealing else 0)
    true_variables = [
        [abs(literal) - 1 for literal in clause if walk.model[abs(literal) - 1] == (literal > 0)]
        for clause in formula.clauses()
    ]
    assert is_solved == all(true_variables)
    assert sorted(walk._state.violated[: walk._violations]) == [
        index for index, variables in enumerate(true_variables) if not variables
    ]
    assert list(walk._state.breaks) == [
        true_variables.count([variable]) for variable in range(formula.variables)
    ]


def measure_first_flip_frequencies(policy):
    """Return each variable's flip frequency from the all-false assignment, with break counts 1, 2 and 2."""
    formula = Cnf.of([[1, 2, 3], [-1], [-2], [-2], [-3], [-3]])
    frequencies = Counter()
    for seed in range(24_000):
        walk = Walk(formula, policy, seed)
        if not walk.model.any():
            walk.run_flips(1)
            frequencies[int(walk.model.argmax())] += 1
    return [frequencies[variable] / frequencies.total() for variable in range(3)]


def test_probsat_selection_is_proportional_to_weights():
    assert measure_first_flip_frequencies(Policy(weights=np.array([9.0, 3.0, 1.0]))) == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.03
    )


def test_walksat_picks_min_break_except_for_noise():
    assert measure_first_flip_frequencies(Policy(noise=0.3)) == pytest.approx([0.8, 0.1, 0.1], abs=0.03)


def test_annealing_samples_boltzmann_distribution():
    """Each violated clause halves an assignment's probability."""
    walk = Walk(Cnf.of([[1, 2], [1], [-2]]), Policy(annealing=1.0, acceptance=0.5 ** np.arange(4)), seed=0)
    frequencies = np.zeros(4)
    for _ in range(20_000):
        walk.run_flips(9, mixing_moves=9)
        frequencies[walk.model @ [1, 2]] += 1
    assert frequencies / frequencies.sum() == pytest.approx(np.array([1, 4, 1, 2]) / 8, abs=0.015)


@pytest.mark.parametrize("engine", ENGINES)
def test_local_search_solves_large_random_3sat(engine):
    formula = generate_ksat(5000, 20_000)
    assert find_model_error(formula, engine.solve(formula, Run()).model) is None
