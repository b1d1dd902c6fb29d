"""Solvers used through PySAT's Python API. They accept no seed and no options."""

from collections.abc import Sequence
from functools import partial

import pysat
import pysolvers
from pysat.solvers import Solver

from portfolio.engine import Capabilities, IncrementalSolver, Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat

_NATIVE_CALLS = {
    "glucose42": (pysolvers.glucose421_add_cl, "glucose"),
    "minisat22": (pysolvers.minisat22_add_cl, "minisat"),
}


class _Backend(IncrementalSolver):
    def __init__(self, name: str, conflict_limit: int | None) -> None:
        self._solver = Solver(name=name)
        # PySAT's two wrappers around this call cost more than solving a small formula.
        add_clause, handle_name = _NATIVE_CALLS[name]
        self._add_clause = partial(add_clause, getattr(self._solver.solver, handle_name))
        self._conflict_limit = conflict_limit
        self._variable_count = 0

    def add(self, clauses: Cnf) -> None:
        self._variable_count = clauses.variables
        for clause in clauses.clauses():
            self._add_clause(clause)

    def solve(self, assumptions: Sequence[int]) -> Sat | Unsat | None:
        if self._conflict_limit is None:
            satisfiable = self._solver.solve(assumptions)
        else:
            # With a conflict budget set, plain solve() would report an exhausted budget as UNSAT.
            self._solver.conf_budget(self._conflict_limit)
            satisfiable = self._solver.solve_limited(assumptions)
        if satisfiable:
            return Sat.of(self._solver.get_model(), self._variable_count)
        return None if satisfiable is None else Unsat(tuple(self._solver.get_core() or ()))


class PySatSolver(SatEngine):
    def __init__(self, name: str, backend: str, share: float, quick: bool = False) -> None:
        self.name, self._backend, self._share = name, backend, share
        self.version = f"{backend} in PySAT {pysat.__version__}"
        self.capabilities = Capabilities(accepts=frozenset({"assumptions"}), quick=quick)

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        solver = self.open(run)
        solver.add(problem)
        return solver.solve([])

    def open(self, run: Run) -> IncrementalSolver:
        if run.options:
            raise ValueError(f"{self.name} accepts no options, got {', '.join(run.options)}")
        return _Backend(self._backend, run.conflicts)

    def share(self, problem: Cnf) -> float:
        return self._share


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [PySatSolver("glucose", "glucose42", 1), PySatSolver("minisat", "minisat22", 0.25, quick=True)]
