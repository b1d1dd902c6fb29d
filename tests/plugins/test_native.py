import pytest

from portfolio.checks.model import find_model_error
from portfolio.engine import Run
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Unsat
from portfolio.solvers.native import solve_with_kissat
from portfolio_plugins.sat.cadical import Cadical


def solve_with_cadical(formula, options):
    return Cadical().solve(formula, Run(options=options))


SOLVERS = [solve_with_kissat, solve_with_cadical]


@pytest.mark.usefixtures("kernel_mode")
@pytest.mark.parametrize("solve", SOLVERS)
def test_solver_returns_sat_and_unsat(solve):
    formula = generate_ksat(150, 500)
    assert find_model_error(formula, solve(formula, {}).model) is None
    assert solve(generate_pigeonhole_cnf(6), {}) == Unsat()


@pytest.mark.parametrize("solve", SOLVERS)
def test_solver_rejects_unknown_option(solve):
    with pytest.raises(ValueError, match="no option sede"):
        solve(generate_pigeonhole_cnf(2), {"sede": 0})


@pytest.mark.parametrize(
    "solve",
    [
        lambda formula, seed: solve_with_kissat(formula, {"seed": seed}),
        lambda formula, seed: Cadical().solve(formula, Run(seed)),
    ],
)
def test_solver_model_depends_on_seed(solve):
    formula = generate_ksat(250, 1020, seed=1)
    assert len({solve(formula, seed).model.tobytes() for seed in (1, 2, 3)}) > 1
