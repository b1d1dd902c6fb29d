"""Linear-time classes: 2-SAT (Aspvall, Plass and Tarjan) and Horn (Dowling and Gallier)."""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.units import Propagator


def find_implication_components(formula: Cnf) -> NDArray[np.int32]:
    """Return the implication-graph SCC of both literals of each variable. `formula` must be 2-CNF."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    index = ClauseIndex.from_cnf(formula)
    first, second = index.literals[index.clause_starts[:-1]], index.literals[index.clause_starts[1:] - 1]
    edges = np.append(first ^ 1, second ^ 1), np.append(second, first)
    graph = coo_array((np.ones(2 * len(first)), edges), shape=(2 * formula.variables,) * 2)
    return np.asarray(connected_components(graph.tocsr(), connection="strong")[1].reshape(-1, 2))


def solve_two_sat(formula: Cnf) -> Sat | Unsat | None:
    if formula.clause_lengths().max() > 2:
        return None
    # Pearce's algorithm numbers the components in reverse topological order.
    positive, negative = find_implication_components(formula).T
    return Unsat() if (positive == negative).any() else Sat(positive < negative)


def get_horn_sign(literals: np.ndarray) -> int:
    """Return 1 for Horn (at most one positive literal per clause), else -1 for dual Horn, else 0."""
    clause_indices = np.cumsum(literals == 0)
    return next((sign for sign in (1, -1) if np.diff(clause_indices[sign * literals > 0]).all()), 0)


def solve_horn(formula: Cnf) -> Sat | Unsat | None:
    if not (sign := get_horn_sign(formula.literals)):
        return None
    if not (propagator := Propagator(formula)).consistent:
        return Unsat()
    return Sat(propagator.is_true[0::2] == 1 if sign > 0 else propagator.is_true[1::2] == 0)
