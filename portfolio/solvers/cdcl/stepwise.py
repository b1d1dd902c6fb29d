"""The CDCL solver on a CNF formula, with decisions supplied by the caller. Importing it loads Numba."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.circuit import AigLiterals, make_literals
from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import NONE, restrict_domain
from portfolio.solvers.cdcl.search import (
    SATISFIED,
    STEPWISE,
    UNDECIDED,
    UNLIMITED,
    begin_query,
    decide_literal,
    solve_query,
)
from portfolio.solvers.cdcl.state import (
    MAX_VARIABLES,
    MAX_WORDS,
    ORIGINAL,
    UNASSIGNED,
    VALUE_FALSE,
    VALUE_TRUE,
    Solver,
)
from portfolio.solvers.records import allocate_record


def fits_capacity(formula: Cnf) -> bool:
    """Whether `formula` fits the solver's arrays, with capacity left for watches and learnt clauses."""
    return formula.variables < MAX_VARIABLES and len(formula.literals) < MAX_WORDS // 16


class StepwiseSolver:
    """Pauses before each decision until `answer` is set. It restarts only in `run_search`.

    A variable must not occur twice in a clause.
    """

    def __init__(self, formula: Cnf) -> None:
        if not fits_capacity(formula):
            raise ValueError(
                f"expected fewer than {MAX_VARIABLES} variables and {MAX_WORDS // 16} literals, "
                f"got {formula.variables} and {len(formula.literals)}"
            )
        self.answer: Sat | Unsat | None = None
        self.steps = 0
        self._solver = allocate_record(Solver)
        self._values = self._solver.values[2 : 2 * formula.variables + 2 : 2]
        _load_clauses(self._solver, make_literals(2 * np.abs(formula.literals) + (formula.literals < 0)))
        self._resume_search(NONE, STEPWISE)

    @property
    def assignment(self) -> NDArray[np.int8]:
        """At index v - 1: 1 if variable v is true, -1 if it is false, and 0 if it is unassigned.

        A variable that occurs in no clause is true.
        """
        return np.select([self._values == VALUE_TRUE, self._values == VALUE_FALSE], [1, -1]).astype(np.int8)

    def decide_literal(self, literal: int) -> Sat | Unsat | None:
        variable = abs(literal)
        is_unassigned = 0 < variable <= len(self._values) and self._values[variable - 1] == UNASSIGNED
        if self.answer is not None or not is_unassigned:
            raise ValueError(
                f"expected an unassigned literal in an unfinished search, got {literal}"
                f" ({is_unassigned=}, is_finished={self.answer is not None}, variables={len(self._values)})"
            )
        self.steps += 1
        return self._resume_search(int(2 * variable + (literal < 0)), STEPWISE)

    def run_search(self) -> Sat | Unsat | None:
        """Solve to completion with the built-in decision heuristic, without incrementing `steps`."""
        return self.answer or self._resume_search(NONE, UNLIMITED)

    def _resume_search(self, literal: int, conflict_budget: int) -> Sat | Unsat | None:
        if (
            outcome := _decide_and_solve(self._solver, literal, make_literals(), conflict_budget)
        ) != UNDECIDED:
            self.answer = Sat(self.assignment > 0) if outcome == SATISFIED else Unsat()
        return self.answer


@compiled
def _load_clauses(solver: Solver, literals: AigLiterals) -> None:
    start = 0
    for end in range(len(literals)):
        if literals[end] == 0:
            add_clause(solver, literals[start:end], 0, ORIGINAL)
            start = end + 1
    restrict_domain(solver, literals, True)
    begin_query(solver, 0)


@compiled
def _decide_and_solve(solver: Solver, literal: int, assumptions: AigLiterals, conflict_budget: int) -> int:
    if literal != NONE:
        decide_literal(solver, literal)
    return solve_query(solver, assumptions, conflict_budget)
