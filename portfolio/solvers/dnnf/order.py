"""Variable ordering that minimises clause spans, by Aloul, Markov and Sakallah's FORCE.

Each round moves every variable to the mean of its clauses' centres. This finds only a local optimum, so it
starts both from the input order and from the slowest-decaying eigenvector of the averaging operator.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf

_MAX_ROUNDS = 300
_WORK_LIMIT = 20_000_000


def order_variables(formula: Cnf) -> NDArray[np.intp]:
    """Return each variable's position in the order."""
    clause_lengths = formula.clause_lengths()
    variables = np.abs(formula.literals[formula.literals != 0]).astype(np.intp) - 1
    clauses = np.repeat(np.arange(len(clause_lengths)), clause_lengths)
    weights = 1 / clause_lengths[clauses]
    weight_sums = np.bincount(variables, weights)
    rounds = range(min(_MAX_ROUNDS, _WORK_LIMIT // len(variables)))

    def average_positions(positions: NDArray[np.float64] | NDArray[np.intp]) -> NDArray[np.float64]:
        centres = np.bincount(clauses, positions[variables]) / clause_lengths
        return np.bincount(variables, centres[clauses] * weights) / weight_sums

    def refine_order(initial_positions: NDArray[np.float64]) -> NDArray[np.intp]:
        positions = _compute_ranks(initial_positions)
        for _ in rounds:
            previous_positions, positions = positions, _compute_ranks(average_positions(positions))
            if (previous_positions == positions).all():
                break
        return positions

    def compute_total_span(positions: NDArray[np.intp]) -> float:
        clause_starts = clause_lengths.cumsum() - clause_lengths
        spans = np.maximum.reduceat(positions[variables], clause_starts) - np.minimum.reduceat(
            positions[variables], clause_starts
        )
        return float(spans.sum())

    input_order = eigenvector = np.arange(formula.variables, dtype=np.float64)
    for _ in rounds:
        eigenvector = average_positions(eigenvector)
        eigenvector = (eigenvector - eigenvector.mean()) / (eigenvector.std() or 1)
    return min(refine_order(input_order), refine_order(eigenvector), key=compute_total_span)


def _compute_ranks(values: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.argsort(np.argsort(values, kind="stable"))
