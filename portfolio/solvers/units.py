"""Unit propagation in linear time, by counting each clause's false literals."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import kernel
from portfolio.problems import Cnf, Literals
from portfolio.problems.circuit import as_literals
from portfolio.problems.clause_index import ClauseIndex, Indices


def get_unit_literals(index: ClauseIndex) -> Indices:
    return np.asarray(index.literals[index.clause_starts[:-1][np.diff(index.clause_starts) == 1]])


class Propagator:
    def __init__(self, formula: Cnf) -> None:
        self.index = ClauseIndex.from_cnf(formula)
        self.is_true = np.zeros(2 * formula.variables, np.uint8)
        """Truth flags, indexed by `ClauseIndex` literal."""
        self._non_false_counts = np.diff(self.index.clause_starts)
        self._queue = np.empty(formula.variables + 1, np.uint32)
        self.consistent = self.assign_literals(get_unit_literals(self.index), strict=True)

    def assign_literals(self, literals: Indices, strict: bool) -> bool:
        """Assign and propagate `literals`. Return False on a conflict.

        A literal that is already false is a conflict if `strict` is set, and is skipped otherwise.
        """
        return _propagate_units(
            self.index.literals,
            self.index.clause_starts,
            self.index.occurrence_starts,
            self.index.occurrences,
            self.is_true,
            self._non_false_counts,
            self._queue,
            literals.astype(np.uint32),
            strict,
        )

    def get_true_literals(self) -> Literals:
        """Return the true literals in DIMACS encoding."""
        return as_literals(np.flatnonzero(self.is_true))


@kernel
def _propagate_units(
    literals: Indices,
    clause_starts: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
    is_true: NDArray[np.uint8],
    non_false_counts: Indices,
    queue: Indices,
    assumptions: Indices,
    strict: bool,
) -> bool:
    for assumption in assumptions:
        if is_true[assumption ^ 1] and strict:
            return False
        if is_true[assumption] or is_true[assumption ^ 1]:
            continue
        is_true[assumption], queue[0], queue_size = 1, assumption, 1
        while queue_size:
            queue_size -= 1
            false_literal = queue[queue_size] ^ 1
            for occurrence in range(occurrence_starts[false_literal], occurrence_starts[false_literal + 1]):
                clause = occurrences[occurrence]
                non_false_counts[clause] -= 1
                if non_false_counts[clause] == 0:
                    return False
                for position in range(
                    clause_starts[clause], clause_starts[clause + (non_false_counts[clause] == 1)]
                ):
                    if not (is_true[literals[position]] or is_true[literals[position] ^ 1]):
                        is_true[literals[position]], queue[queue_size], queue_size = (
                            1,
                            literals[position],
                            queue_size + 1,
                        )
    return True
