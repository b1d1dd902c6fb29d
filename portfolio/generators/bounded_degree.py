"""Random k-SAT in which no variable is in more than d clauses, the setting of the local lemma."""

import numpy as np

from portfolio.problems import Cnf


def generate_bounded_degree(
    variable_count: int, k: int, degree: int, intersection: int = 1, seed: int = 0
) -> Cnf:
    """Partition the variables into clauses of length `k`, `degree` times, omitting any remainder.

    Variables are grouped in blocks of size `intersection`, so overlapping clauses share at least one block.
    """
    if not 1 <= k <= variable_count < 2**31:
        raise ValueError(
            f"k={k} distinct variables cannot be drawn from variable_count={variable_count}:"
            " expected 1 <= k <= variable_count < 2**31"
        )
    if intersection < 1 or k % intersection:
        raise ValueError(f"intersection ({intersection}) must be positive and divide k ({k})")
    rng = np.random.default_rng(seed)
    permuted_variables = rng.permutation(np.arange(1, variable_count + 1, dtype=np.int32))
    blocks = permuted_variables[: variable_count - variable_count % intersection].reshape(-1, intersection)
    clause_count = variable_count // k
    rows = np.zeros((degree, clause_count, k + 1), np.int32)
    for partition in rows:
        partition[:, :k] = blocks[rng.permutation(len(blocks))[: clause_count * k // intersection]].reshape(
            -1, k
        )
        partition[:, :k] *= 1 - 2 * rng.integers(0, 2, (clause_count, k), np.int8)
    return Cnf(variable_count, rows.ravel())
