"""Engines that are each specialised to one formula structure.

`share` uses only sizes, since it delays the start of the race. Structure detection runs in the engine's first
time slice, while the top-ranked engine is already running, and returns None if it finds nothing. Algorithms
are imported lazily, so that listing the engines does not load Numba or SciPy.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from portfolio.engine import Capabilities, Cubes, Run, SatEngine, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.cnf import THRESHOLDS
from portfolio.solvers.gauss import solve_by_elimination
from portfolio.solvers.tractable import get_horn_sign, solve_horn, solve_two_sat
from portfolio_plugins.sat.features import get_uniform_length
from portfolio_plugins.sat.transformation import ListedCubes, Transformation, delegate_solve

_COMPILED_SPECIALIST = Capabilities(specialist=True, compiled=True)
_WARM_UP_FORMULA = Cnf.of([[1, 2, 3], [-1, -2, 3], [1, -3], [2, -3]])


class Specialist(SatEngine):
    version = "1"
    capabilities = Capabilities(specialist=True)


class TwoSat(Specialist):
    name = "two-sat"

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        return solve_two_sat(problem)

    def share(self, problem: Cnf) -> float:
        return 12 if len(problem.literals) <= 3 * problem.clause_count and problem.variables > 10**4 else 0


class Horn(Specialist):
    name = "horn"

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        return solve_horn(problem)

    def share(self, problem: Cnf) -> float:
        return 12 if problem.variables > 10**4 and get_horn_sign(problem.literals[:100_000]) else 0

    def warm_up(self) -> None:
        solve_horn(_WARM_UP_FORMULA.given([3]))


class Gauss(Specialist):
    name, sprint = "gauss", 0.05
    capabilities = Capabilities(specialist=True, accepts=frozenset({"xor"}))

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        return solve_by_elimination(problem)

    def share(self, problem: Cnf) -> float:
        return 2 if len(problem.literals) < 500_000 else 0


class Cardinality(Specialist):
    name, sprint = "cardinality", 0.1

    def solve(self, problem: Cnf, run: Run) -> Unsat | None:
        from portfolio_plugins.sat.cardinality import refute_by_counting

        return refute_by_counting(problem)

    def share(self, problem: Cnf) -> float:
        has_short_clauses = len(problem.literals) < 5 * problem.clause_count
        return 1 if has_short_clauses and problem.clause_count < 100_000 and problem.variables < 5000 else 0

    def warm_up(self) -> None:
        """Import the LP solver without calling it, since a call starts threads."""
        import_module("scipy.optimize")


class Circuit(Specialist):
    name, sprint = "circuit", 0.5
    capabilities = _COMPILED_SPECIALIST
    options: Mapping[str, Any] = {"then": "kissat", "steps": 43}

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        from portfolio_plugins.sat.recovery import solve_as_circuit

        return solve_as_circuit(problem, 1 << resolve_options(self, run)["steps"], run)

    def share(self, problem: Cnf) -> float:
        return 12 if len(problem.literals) < 3 * 10**6 else 0

    def warm_up(self) -> None:
        for log2_steps in (0, 42):
            formula = _WARM_UP_FORMULA.with_clauses([[-1, 4], [-3, 4], [1, 3, -4], [4, 5]])
            self.solve(formula, Run(options={"steps": log2_steps}, then=(Gauss(), Run())))


class Lookahead(Specialist):
    name = "lookahead"
    capabilities = Capabilities(compiled=True)

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        from portfolio_plugins.sat.lookahead import split_into_cubes

        result = split_into_cubes(problem, problem.variables + 1)
        assert not isinstance(result, list)
        return result

    def share(self, problem: Cnf) -> float:
        clause_length = get_uniform_length(problem) if problem.variables < 500 else 0
        return 0 if clause_length < 3 else 20 if clause_length == 3 else 4

    def warm_up(self) -> None:
        self.solve(_WARM_UP_FORMULA, Run())


class CubeAndConquer(Specialist):
    """Cube-and-conquer (Heule, Kullmann, Wieringa and Biere). Cubes run on otherwise idle cores."""

    name = "cubes"
    capabilities = _COMPILED_SPECIALIST
    options: Mapping[str, Any] = {"then": "kissat", "depth": 7}

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | Cubes | None:
        from portfolio_plugins.sat.lookahead import split_into_cubes

        result = split_into_cubes(problem, resolve_options(self, run)["depth"])
        return ListedCubes(result) if isinstance(result, list) else result

    def share(self, problem: Cnf) -> float:
        return 0.1 if len(problem.literals) < 10**6 else 0


class Survey(Specialist):
    name = "survey"
    capabilities = Capabilities(specialist=True, compiled=True, complete=False)
    options: Mapping[str, Any] = {"then": "probsat", "fixed": 0.005}

    def solve(self, problem: Cnf, run: Run) -> Sat | None:
        from portfolio_plugins.sat.survey import decimate_formula

        if problem.clause_lengths().max() > 64:
            return None
        if (decimated := decimate_formula(problem, resolve_options(self, run)["fixed"], run.seed)) is None:
            return None
        fixed_literals, residual = decimated
        if not isinstance(result := delegate_solve(residual, run), Sat):
            return None
        result.model[abs(fixed_literals) - 1] = fixed_literals > 0
        return result

    def share(self, problem: Cnf) -> float:
        clause_length = get_uniform_length(problem)
        threshold = THRESHOLDS[clause_length] * problem.variables if 3 <= clause_length <= 5 else 0
        if not 0.92 * threshold < problem.clause_count < threshold or problem.variables < 2000:
            return 0
        return 8 if problem.variables < 20_000 else 100

    def warm_up(self) -> None:
        from portfolio_plugins.sat.survey import decimate_formula

        decimate_formula(_WARM_UP_FORMULA, 0.5, 0)


class Symmetry(Transformation):
    name, sprint = "symmetry", 0.1

    def transform_formula(self, problem: Cnf, run: Run) -> Cnf | None:
        from portfolio_plugins.sat.symmetry import break_symmetries

        return break_symmetries(problem, run.seed)

    def share(self, problem: Cnf) -> float:
        return 2 if len(problem.literals) < 500_000 else 0


class Addition(Transformation):
    name = "bva"

    def transform_formula(self, problem: Cnf, run: Run) -> Cnf | None:
        from portfolio_plugins.sat.addition import add_variables

        return add_variables(problem)

    def share(self, problem: Cnf) -> float:
        """Zero, since Kissat has built-in bounded variable addition."""
        return 0


class Implied(Transformation):
    name = "walksat-implied"
    capabilities = Capabilities(complete=False, compiled=True)
    options: Mapping[str, Any] = {"then": "walksat", "added": 0.2}

    def solve(self, problem: Cnf, run: Run) -> Sat | None:
        return result if isinstance(result := super().solve(problem, run), Sat) else None

    def transform_formula(self, problem: Cnf, run: Run) -> Cnf:
        from portfolio_plugins.sat.implied import add_implied_clauses

        return add_implied_clauses(problem, resolve_options(self, run)["added"], run.seed)

    def share(self, problem: Cnf) -> float:
        return 0


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    solvers = [TwoSat(), Horn(), Gauss(), Cardinality(), Circuit(), Lookahead(), CubeAndConquer(), Survey()]
    return [*solvers, Symmetry(), Addition(), Implied()]
