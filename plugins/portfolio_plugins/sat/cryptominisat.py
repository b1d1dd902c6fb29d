"""CryptoMiniSat, by Mate Soos and others: takes XOR constraints and applies Gaussian elimination."""

import numpy as np
import pycryptosat

from portfolio.engine import Capabilities, Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat


class CryptoMiniSat(SatEngine):
    name = "cryptominisat"
    version = pycryptosat.__version__
    capabilities = Capabilities(accepts=frozenset({"xor"}))

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        options = {"seed": run.seed, **run.options}
        solver = pycryptosat.Solver(options={name: str(value) for name, value in options.items()})
        if len(problem.literals):
            solver.add_clauses(problem.literals)
        for xor in problem.xors():
            negation_count = sum(literal < 0 for literal in xor)
            solver.add_xor_clause([abs(literal) for literal in xor], negation_count % 2 == 0)
        satisfiable, values = solver.solve()
        if not satisfiable:
            return None if satisfiable is None else Unsat()
        # `values` starts at index 1 and ends at the highest variable that occurs.
        model = np.zeros(problem.variables, np.bool_)
        model[: len(values) - 1] = values[1:]
        return Sat(model)

    def share(self, problem: Cnf) -> float:
        # The engine that is most often fastest on instances where Kissat is slow.
        return 8


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [CryptoMiniSat()]
