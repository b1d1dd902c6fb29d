"""Refutes cardinality problems that have no short resolution proof, such as pigeonhole and matching.

Binary clauses are merged into at-most-one constraints. If the LP relaxation of those and the other clauses is
infeasible, a weighted sum of the rows is a contradiction (Farkas' lemma). A linear program finds the weights,
and the sum is then checked in integer arithmetic.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from portfolio.problems import Cnf, Unsat

_WEIGHT_SCALE = 1 << 20
_LP_TIMEOUT_SECONDS = 5.0


def find_at_most_one_groups(binary_clauses: list[list[int]]) -> list[list[int]]:
    """Return a greedy clique cover of `binary_clauses`, as at-most-one groups of literals."""
    neighbors = defaultdict[int, set[int]](set)
    for first_literal, second_literal in binary_clauses:
        neighbors[-first_literal].add(-second_literal)
        neighbors[-second_literal].add(-first_literal)
    uncovered, groups = {literal: set(adjacent) for literal, adjacent in neighbors.items()}, []
    for literal, uncovered_neighbors in uncovered.items():
        while uncovered_neighbors:
            group = [literal, uncovered_neighbors.pop()]
            candidates = neighbors[literal] & neighbors[group[1]]
            while candidates:
                group.append(next(iter(candidates & uncovered_neighbors or candidates)))
                candidates &= neighbors[group[-1]]
            for group_literal in group:
                uncovered[group_literal].difference_update(group)
            groups.append(group)
    return groups


def refute_by_counting(formula: Cnf) -> Unsat | None:
    clauses = list(formula.clauses())
    groups = find_at_most_one_groups([clause for clause in clauses if len(clause) == 2])
    if all(len(group) == 2 for group in groups):
        return None
    # Each row is (literals, minimum number of true literals).
    rows = [(clause, 1) for clause in clauses if len(clause) != 2]
    rows += [([-literal for literal in group], len(group) - 1) for group in groups]
    matrix, bounds = _build_inequalities(rows, formula.variables)
    if (weights := _find_farkas_weights(matrix, bounds)) is None:
        return None
    return Unsat() if np.maximum(weights @ matrix, 0).sum() < weights @ bounds else None


def _build_inequalities(rows: list[tuple[list[int], int]], variable_count: int) -> tuple[Any, np.ndarray]:
    """Encode `rows` as the integer system `matrix @ values >= bounds`."""
    from scipy.sparse import csr_array

    literals = np.array([literal for row, _ in rows for literal in row])
    row_starts = np.cumsum([0, *(len(row) for row, _ in rows)])
    matrix = csr_array(
        (np.sign(literals), np.abs(literals) - 1, row_starts), shape=(len(rows), variable_count)
    )
    negation_counts = np.add.reduceat(literals < 0, row_starts[:-1], dtype=int)
    return matrix, np.array([lower_bound for _, lower_bound in rows]) - negation_counts


def _find_farkas_weights(matrix: Any, bounds: np.ndarray) -> np.ndarray | None:
    """Return the scaled dual values of the LP that minimises the total violation, or None if that is 0."""
    from scipy.optimize import linprog
    from scipy.sparse import eye_array, hstack

    row_count, variable_count = matrix.shape
    costs, variable_bounds = (
        np.repeat([0, 1], [variable_count, row_count]),
        [(0, 1)] * variable_count + [(0, None)] * row_count,
    )
    solution = linprog(
        costs,
        -hstack([matrix, eye_array(row_count)]),
        -bounds,
        bounds=variable_bounds,
        options={"time_limit": _LP_TIMEOUT_SECONDS},
    )
    if not solution.success or solution.fun < 1e-6:
        return None
    return np.asarray(np.rint(-solution.ineqlin.marginals * _WEIGHT_SCALE).clip(0, _WEIGHT_SCALE), np.int64)
