"""The built-in QBF algorithms, run on the clauses, on extracted gates, or after preprocessing."""

from importlib import import_module

import numpy as np

from portfolio.engine import Capabilities, QbfEngine, Run, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Gates, Qbf, Sat, Winner
from portfolio.solvers.native import solve_with_kissat

_CONFIGURATIONS = {
    # name: method, whether it uses gates, whether it preprocesses, share on clauses, share on a circuit
    "abstraction": ("abstraction", True, False, 10, 4),
    "duel": ("duel", True, False, 5, 8),
    "expansion": ("expansion", True, False, 5, 6),
    "clausal-pre": ("abstraction", False, True, 6, 5),
    "expansion-pre": ("expansion", False, True, 1, 1),
    "clausal": ("abstraction", False, False, 0.5, 0),
}


class QbfAlgorithm(QbfEngine):
    version = "1"
    capabilities = Capabilities(compiled=True)

    def __init__(self, name: str, method: str, use_gates: bool, preprocess: bool, *shares: float) -> None:
        self.name, self._method, self._shares = name, method, shares
        self.options = {"gates": use_gates, "preprocess": preprocess}

    def solve(self, problem: Qbf, run: Run) -> Winner | None:
        # Imported lazily, so that listing the engines does not load Numba.
        from portfolio_plugins.qbf.game import build_game
        from portfolio_plugins.qbf.preprocess import preprocess_qbf

        options, variable_count = resolve_options(self, run), problem.formula.variables
        if options["preprocess"]:
            problem = preprocess_qbf(problem)
        if problem.depth == 0 and len(problem.formula.literals):
            result = solve_with_kissat(problem.formula, {"seed": run.seed})
            model = result.model if isinstance(result, Sat) else np.zeros(variable_count, np.bool_)
            winner = result and Winner(isinstance(result, Sat), model)
        else:
            winner = import_module(f"{__package__}.{self._method}").solve_game(
                build_game(problem, options["gates"])
            )
        return (
            Winner(winner.true, winner.move[:variable_count]) if winner and winner.move is not None else None
        )

    def share(self, problem: Qbf) -> float:
        return self._shares[problem.circuit is not None]

    def warm_up(self) -> None:
        """Solve small XOR formulas that need a few refinements, as clauses and as a circuit."""
        xor_clauses = [[1, 2, -3], [-1, -2, -3], [1, -2, 3], [-1, 2, 3]]
        formula = Cnf.of([*xor_clauses, [3, 4, 5], [-3, -4, -5], [2, 4, -5], [-2, -4, 5]])
        for levels in ([1, 1, 2, 2, 2], [0, 1, 2, 2, 2]):
            self.solve(Qbf(formula, np.array(levels, np.int32)), Run())
        gates = Gates(2, Cnf.of([[1, 2], [-1, -2], [-3, -4]], variables=5), 5)
        self.solve(Qbf.from_circuit(gates, np.array([0, 1], np.int32)), Run())


@hookimpl
def portfolio_engines() -> list[QbfEngine]:
    return [QbfAlgorithm(name, *configuration) for name, configuration in _CONFIGURATIONS.items()]
