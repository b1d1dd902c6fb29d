"""The pigeonhole principle, on which resolution needs exponential time."""

import numpy as np

from portfolio.problems import Cnf


def generate_pigeonhole_cnf(holes: int, pigeons: int | None = None) -> Cnf:
    """Each pigeon is in a hole, and each hole has at most one pigeon. `pigeons` defaults to `holes` + 1."""
    pigeons = holes + 1 if pigeons is None else pigeons
    if pigeons * holes >= 2**31:
        raise ValueError(f"too many variables: pigeons ({pigeons}) * holes ({holes}) must be below 2**31")
    variables = np.arange(1, pigeons * holes + 1, dtype=np.int32).reshape(pigeons, holes)
    at_least_one = np.pad(variables, ((0, 0), (0, 1)))
    left_variables, right_variables = (variables[pigeon].T for pigeon in np.triu_indices(pigeons, 1))
    at_most_one = np.stack([-left_variables, -right_variables, np.zeros_like(left_variables)], axis=-1)
    return Cnf(pigeons * holes, np.concatenate([at_least_one.ravel(), at_most_one.ravel()]))
