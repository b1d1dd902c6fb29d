"""Implied binary clauses that span long implication chains, to speed up local search (Wei and Selman)."""

import numpy as np

from portfolio.problems import Cnf
from portfolio.problems.circuit import as_literals
from portfolio.problems.clause_index import ClauseIndex


def add_implied_clauses(formula: Cnf, clause_ratio: float, seed: int) -> Cnf:
    """Add up to `clause_ratio * formula.clause_count` clauses, each spanning 2, 4, 8, ... implications."""
    index, rng = ClauseIndex.from_cnf(formula), np.random.default_rng(seed)
    clause_starts = index.clause_starts[:-1][formula.clause_lengths() == 2]
    binary_clauses = index.literals[clause_starts[:, None] + np.arange(2)].astype(np.intp)
    edges = rng.permutation(np.vstack([binary_clauses, binary_clauses[:, ::-1]]))
    literals = np.arange(2 * formula.variables)
    successors, batches = literals.copy(), [np.empty((0, 2), np.intp)]
    successors[edges[:, 0] ^ 1] = edges[:, 1]
    for _ in range(formula.variables.bit_length()):
        next_successors = successors[successors]
        is_new = (next_successors != successors) & (next_successors != literals)
        batches.append(np.column_stack([literals[is_new] ^ 1, next_successors[is_new]]))
        successors = next_successors
    clauses = rng.permutation(np.unique(np.sort(np.vstack(batches)), axis=0))
    return formula.with_clauses(as_literals(clauses[: int(clause_ratio * formula.clause_count)]).tolist())
