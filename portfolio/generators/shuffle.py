"""Random isomorphic copies of a formula, to test that a result is independent of numbering and order."""

import numpy as np

from portfolio.problems import Cnf, Literals
from portfolio.problems.cnf import draw_variable_map, rename_literals


def shuffle_formula(formula: Cnf, seed: int = 0) -> Cnf:
    """Rename and negate variables, and reorder the clauses and the literals within them."""
    rng = np.random.default_rng(seed)
    literal_map = draw_variable_map(formula.variables, rng)

    def shuffle_clauses(literals: Literals) -> Literals:
        is_terminator = literals == 0
        clause_ranks = rng.permutation(int(is_terminator.sum()))[np.cumsum(is_terminator) - is_terminator]
        order = np.lexsort((rng.random(len(literals)) + is_terminator, clause_ranks))
        return rename_literals(literals[order], literal_map)

    return Cnf(formula.variables, shuffle_clauses(formula.literals), shuffle_clauses(formula.xor_literals))
