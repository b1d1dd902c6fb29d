"""Recovers a circuit from clauses: some counted variables are inputs, and those they define are gates.

A variable is a gate if its clauses over known variables never permit both of its values. In every model it
is then true exactly when one of those clauses forces it to be true.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf, Counting, Literals


class Circuit(NamedTuple):
    inputs: NDArray[np.int32]
    gates: NDArray[np.int32]
    """In topological order: each gate depends only on the inputs and on earlier gates."""

    gate_clauses: Literals
    """The clauses that force gates to be true, in the gates' order, each with its gate first."""

    def covers_all_variables(self, formula: Cnf) -> bool:
        return len(self.inputs) + len(self.gates) == formula.variables


def find_circuit(formula: Cnf, candidates: NDArray[np.intp]) -> Circuit:
    """When no more gates are found, the first of `candidates` that is unclassified becomes an input."""
    # Lazy import: listing engines must not load Numba.
    from portfolio.solvers.counting.gate_search import find_gates

    order, gate_clauses = find_gates(formula, candidates)
    return Circuit(order[order > 0], -order[order < 0], gate_clauses)


def is_projection_independent_support(problem: Counting) -> bool:
    """If True, uniform models project to uniform samples. False may also mean that no proof was found."""
    return problem.projection is None or find_circuit(
        problem.formula, problem.columns + 1
    ).covers_all_variables(problem.formula)
