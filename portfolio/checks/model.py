"""Checks that an assignment satisfies a formula."""

import numpy as np

from portfolio.kernel import kernel
from portfolio.problems import Cnf, Literals, Model


def find_model_error(formula: Cnf, model: Model) -> str | None:
    """Return an error message if `model` does not satisfy `formula`, else None."""
    if error := find_shape_error(formula.variables, model):
        return error
    values = np.ascontiguousarray(model)
    if constraint_id := _find_violated_constraint(formula.literals, values, False):
        return f"clause {constraint_id} is false"
    if constraint_id := _find_violated_constraint(formula.xor_literals, values, True):
        return f"XOR {constraint_id} is false"
    return None


def find_shape_error(variable_count: int, model: object) -> str | None:
    if isinstance(model, np.ndarray) and model.dtype == np.bool_ and model.shape == (variable_count,):
        return None
    return f"the model is not an array of {variable_count} booleans"


@kernel
def _find_violated_constraint(literals: Literals, model: Model, is_xor: bool) -> int:
    """Return the 1-based index of the first violated clause or XOR, or 0."""
    constraint_id = 1
    true_count = 0
    for literal in literals:
        if literal != 0:
            true_count += model[abs(literal) - 1] == (literal > 0)
        elif (true_count % 2 if is_xor else true_count) == 0:
            return constraint_id
        else:
            constraint_id += 1
            true_count = 0
    return 0
