"""Uniform random k-SAT, hardest near 4.26 clauses per variable for k = 3."""

import numpy as np

from portfolio.problems import Cnf


def generate_ksat(variable_count: int, clause_count: int, k: int = 3, seed: int = 0) -> Cnf:
    """Each clause has k distinct variables, each negated with probability one half."""
    if not 1 <= k <= variable_count < 2**31:
        raise ValueError(
            f"k={k} distinct variables cannot be drawn from variable_count={variable_count}:"
            " expected 1 <= k <= variable_count < 2**31"
        )
    rng = np.random.default_rng(seed)
    rows = np.zeros((clause_count, k + 1), np.int32)
    # Floyd's sampling: a duplicate is replaced by `upper_bound`, which preserves uniformity.
    for column, upper_bound in enumerate(range(variable_count - k + 1, variable_count + 1)):
        samples = rng.integers(1, upper_bound, clause_count, np.int32, endpoint=True)
        rows[:, column] = np.where((rows[:, :column] == samples[:, None]).any(axis=1), upper_bound, samples)
    rows[:, :k] *= 1 - 2 * rng.integers(0, 2, (clause_count, k), np.int8)
    return Cnf(variable_count, rows.ravel())


def generate_two_plus_p(variable_count: int, clause_count: int, p: float, seed: int = 0) -> Cnf:
    """A fraction `p` of the clauses is ternary and the rest binary. Up to p = 0.4 it behaves as 2-SAT."""
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, got {p}")
    ternary_count = round(p * clause_count)
    subformulas = (
        generate_ksat(variable_count, clause_count - ternary_count, 2, 2 * seed),
        generate_ksat(variable_count, ternary_count, 3, 2 * seed + 1),
    )
    return Cnf(variable_count, np.concatenate([subformula.literals for subformula in subformulas]))
