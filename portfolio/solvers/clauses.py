"""Accessors for a `ClauseIndex` in Numba kernels."""

from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.jit import ONE, TWO, force_inline, inline_numba_ir

Values = NDArray[np.uint8]


@inline_numba_ir
def get_clause_literals(index: ClauseIndex, clause: Any) -> Indices:
    return index.literals[index.clause_starts[clause] : index.clause_starts[clause + ONE]]


@inline_numba_ir
def get_literal_occurrences(index: ClauseIndex, literal: Any) -> Indices:
    return index.occurrences[index.occurrence_starts[literal] : index.occurrence_starts[literal + ONE]]


@inline_numba_ir
def get_variable_occurrences(index: ClauseIndex, variable: Any) -> Indices:
    starts = index.occurrence_starts
    return index.occurrences[starts[TWO * variable] : starts[TWO * variable + TWO]]


@force_inline
def get_true_literal(values: Values, variable: Any) -> Any:
    return TWO * variable + (uint64(values[variable]) ^ ONE)


@force_inline
def is_satisfied(index: ClauseIndex, values: Values, clause: Any) -> bool:
    for literal in get_clause_literals(index, clause):  # noqa: SIM110 (Numba has no generator expressions)
        if values[literal >> ONE] != literal & ONE:
            return True
    return False
