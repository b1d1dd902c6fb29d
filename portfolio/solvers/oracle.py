"""An incremental SAT solver interface with NumPy array arguments and results."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pysat.solvers import Solver

from portfolio.problems import Cnf, Literals, Model

_CONFLICTS_PER_CALL = 2000


class Oracle(Protocol):
    """Implemented by `NativeCadical`, which documents the methods."""

    def add(self, clauses: Cnf) -> None: ...
    def set_conflict_limit(self, conflicts: int | None) -> None: ...
    def set_phases(self, literals: Literals) -> None: ...
    def clear_phases(self, literals: Literals) -> None: ...
    def solve_assuming(self, assumptions: Literals) -> bool | None: ...
    def get_values(self, variables: Literals) -> Model: ...
    def get_failed_mask(self, assumptions: Literals) -> NDArray[np.bool_]: ...


OracleFactory = Callable[[], Oracle]


class PySatOracle:
    def __init__(self, name: str) -> None:
        self._solver, self._conflict_limit, self._variable_count = Solver(name=name), -1, 0

    def add(self, clauses: Cnf) -> None:
        if clauses.variables > self._variable_count:
            self._variable_count = clauses.variables
            self._solver.add_clause([self._variable_count, -self._variable_count])
        self._solver.append_formula(clauses.clauses())

    def set_conflict_limit(self, conflicts: int | None) -> None:
        self._conflict_limit = conflicts or -1

    def set_phases(self, literals: Literals) -> None:
        self._solver.set_phases(literals.tolist())

    def clear_phases(self, literals: Literals) -> None:
        """A no-op: phase saving has already overwritten the phases."""

    def solve_assuming(self, assumptions: Literals) -> bool | None:
        self._solver.conf_budget(self._conflict_limit)
        self._conflict_limit = -1
        satisfiable: bool | None = self._solver.solve_limited(assumptions.tolist())
        return satisfiable

    def get_values(self, variables: Literals) -> Model:
        return np.asarray(np.fromiter(self._solver.get_model() or (), np.int32)[variables - 1] > 0)

    def get_failed_mask(self, assumptions: Literals) -> NDArray[np.bool_]:
        return np.isin(assumptions, self._solver.get_core() or ())


def solve_until_deadline(oracle: Oracle, assumptions: Literals, deadline: float) -> bool | None:
    """Solve under `assumptions`. Return None once the process CPU time exceeds `deadline`."""
    while True:
        oracle.set_conflict_limit(_CONFLICTS_PER_CALL)
        satisfiable = oracle.solve_assuming(assumptions)
        if satisfiable is not None or time.process_time() > deadline:
            return satisfiable


def list_variables(formula: Cnf) -> Literals:
    return np.arange(1, formula.variables + 1, dtype=np.int32)


def to_signed_literals(variables: Literals, values: Model) -> Literals:
    return np.where(values, variables, -variables)


def add_units(oracle: Oracle, literals: Literals) -> None:
    oracle.add(Cnf(0, np.stack([literals, np.zeros_like(literals)], axis=1).ravel()))
