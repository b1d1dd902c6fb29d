"""Extracts CNF-encoded parity constraints and solves them by Gaussian elimination."""

from typing import NamedTuple

import numpy as np

from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.clause_index import ClauseIndex

_MAX_XOR_LENGTH = 10
_MAX_MATRIX_BITS = 1 << 30


class Parities(NamedTuple):
    rows: list[tuple[list[int], int]]
    """For each constraint, its zero-based variables and their sum modulo 2."""

    complete: bool
    """Whether `rows` is equivalent to the entire formula."""


def find_parities(formula: Cnf) -> Parities:
    """An XOR of k variables is encoded by the 2^(k-1) clauses whose negation counts have equal parity."""
    index, clause_lengths = ClauseIndex.from_cnf(formula), formula.clause_lengths()
    rows = [_xor_to_row(xor) for xor in formula.xors()]
    covered_count = 0
    for length in np.unique(clause_lengths[clause_lengths <= _MAX_XOR_LENGTH]).tolist():
        clause_starts = index.clause_starts[:-1][clause_lengths == length]
        clauses = np.sort(index.literals[clause_starts[:, None] + np.arange(length)])
        variables, signs = clauses >> 1, (clauses & 1) @ (1 << np.arange(length))
        sign_parities = np.bitwise_count(signs) & 1
        order = np.lexsort((signs, sign_parities, *variables.T))
        keys = np.column_stack([variables, sign_parities])[order]
        is_group_start = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        groups = is_group_start.cumsum() - 1
        is_distinct = is_group_start | (np.diff(signs[order], prepend=-1) != 0)
        is_full_group = np.bincount(groups, is_distinct) == 1 << (length - 1)
        covered_count += int(is_full_group[groups].sum())
        rows += [(row[:-1], 1 ^ row[-1]) for row in keys[is_group_start][is_full_group].tolist()]
    return Parities(rows, covered_count == formula.clause_count)


def _xor_to_row(xor: list[int]) -> tuple[list[int], int]:
    negation_count = sum(literal < 0 for literal in xor)
    return [abs(literal) - 1 for literal in xor], 1 - negation_count % 2


def solve_by_elimination(formula: Cnf) -> Sat | Unsat | None:
    """Return None if the parity constraints are consistent but do not cover the entire formula."""
    rows, is_complete = find_parities(formula)
    used_variables = sorted({variable for variables, _ in rows for variable in variables})
    if len(rows) * len(used_variables) > _MAX_MATRIX_BITS:
        return None
    # A row is an integer bit mask, with the right-hand side in bit 0. Its pivot is its highest bit.
    columns, pivots = (
        {variable: column for column, variable in enumerate(used_variables, 1)},
        dict[int, int](),
    )
    for variables, parity in rows:
        row = parity + sum(1 << columns[variable] for variable in variables)
        while (column := row.bit_length() - 1) in pivots:
            row ^= pivots[column]
        if row == 1:
            return Unsat()
        if row:
            pivots[column] = row
    if not is_complete:
        return None
    solution_bits, model = 1, np.zeros(formula.variables, np.bool_)
    for column in sorted(pivots):
        model[used_variables[column - 1]] = bit = (pivots[column] & solution_bits).bit_count() & 1
        solution_bits |= bit << column
    return Sat(model)
