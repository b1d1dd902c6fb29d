from functools import partial

import pytest

from benchmarks import neural
from portfolio.generators.sr import generate_sr
from portfolio_plugins.neural.guidance import select_max_weight_literal


def run_reference_dpll(formula, heuristic):
    """Return whether `formula` is satisfiable, and the decisions plus conflicts before the first model."""
    if not formula.clause_count:
        return True, 0
    if not formula.clause_lengths().all():
        return False, 1
    literal = heuristic(formula)
    satisfiable, step_count = run_reference_dpll(formula.given([literal]), heuristic)
    satisfiable, second_branch_steps = (
        (True, 0) if satisfiable else run_reference_dpll(formula.given([-literal]), heuristic)
    )
    return satisfiable, 1 + step_count + second_branch_steps


@pytest.mark.parametrize("base", [1, 2])
def test_padded_dpll_matches_reference_step_count(base):
    heuristic = partial(select_max_weight_literal, base=base)
    for formula in (generate_sr(12, seed=seed) for seed in range(5)):
        assert run_reference_dpll(formula, heuristic) == (
            True,
            neural.solve_without_propagation(heuristic, formula),
        )
