"""Formulas with a large, known model count, in which no two models are at Hamming distance 1."""

import numpy as np

from portfolio.generators.pigeonhole import generate_pigeonhole_cnf
from portfolio.problems import Cnf


def generate_permutations(item_count: int, position_count: int) -> Cnf:
    """P(n, k): the n! / (n - k)! models are the k-permutations (n = `item_count`, k = `position_count`)."""
    base_formula = generate_pigeonhole_cnf(holes=item_count, pigeons=position_count)
    variables = np.arange(1, base_formula.variables + 1, dtype=np.int32).reshape(position_count, item_count)
    left_variables, right_variables = (
        variables[:, item_indices] for item_indices in np.triu_indices(item_count, 1)
    )
    at_most_one = np.stack([-left_variables, -right_variables, np.zeros_like(left_variables)], axis=-1)
    return Cnf(base_formula.variables, np.concatenate([base_formula.literals, at_most_one.ravel()]))
