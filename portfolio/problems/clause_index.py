"""A formula indexed for kernels: the literals of each clause, and the occurrence list of each literal.

Variables are 0-based, and the literals of variable v are 2v and, negated, 2v + 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import kernel
from portfolio.problems.cnf import Cnf, Literals

Indices = NDArray[np.uint32]


class ClauseIndex(NamedTuple):
    """The arrays stay read-only after unpickling: Numba would recompile each kernel for writable ones."""

    clause_starts: Indices
    literals: Indices
    occurrence_starts: Indices
    occurrences: Indices

    @classmethod
    def from_cnf(cls, formula: Cnf) -> "ClauseIndex":
        literal_count = len(formula.literals) - formula.clause_count
        if literal_count >= 2**32:
            raise ValueError(f"expected fewer than 2**32 literals for a clause index, got {literal_count:,}")
        array_lengths = formula.clause_count + 1, literal_count, 2 * formula.variables + 2, literal_count
        arrays = [np.zeros(length, np.uint32) for length in array_lengths]
        _fill_index(_get_read_only_view(formula.literals), *arrays)
        return _create_read_only_index(*arrays)

    @property
    def variables(self) -> int:
        return len(self.occurrence_starts) // 2 - 1

    @property
    def clause_count(self) -> int:
        return len(self.clause_starts) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_read_only_index, tuple(self)


def _create_read_only_index(*arrays: Indices) -> ClauseIndex:
    return ClauseIndex(*map(_get_read_only_view, arrays))


def _get_read_only_view(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _fill_index(
    dimacs: Literals,
    clause_starts: Indices,
    literals: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
) -> None:
    clause_count = literal_count = 0
    for dimacs_literal in dimacs:
        if dimacs_literal == 0:
            clause_count += 1
            clause_starts[clause_count] = literal_count
        else:
            literals[literal_count] = 2 * (abs(dimacs_literal) - 1) + (dimacs_literal < 0)
            occurrence_starts[literals[literal_count] + 2] += 1
            literal_count += 1
    for literal in range(2, len(occurrence_starts)):
        occurrence_starts[literal] += occurrence_starts[literal - 1]
    # `occurrence_starts` is offset by one: each entry is a cursor that ends at the next list's start.
    for clause in range(clause_count):
        for index in range(clause_starts[clause], clause_starts[clause + 1]):
            cursor = literals[index] + 1
            occurrences[occurrence_starts[cursor]] = clause
            occurrence_starts[cursor] += 1
