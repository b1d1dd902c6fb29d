"""Conditioning a counting problem on a literal."""

from dataclasses import replace

import numpy as np

from portfolio.problems import Counting


def condition_on_literal(problem: Counting, literal: int) -> Counting:
    """Assign `literal`, run unit propagation, and remove the assigned variables from the projection.

    `problem` must have no XORs or weights. A conflict produces an empty clause.
    """
    formula, units = problem.formula, np.array([literal])
    is_assigned = np.zeros(formula.variables + 1, np.bool_)
    while len(units):
        # Of two complementary units, one is assigned and the other becomes the empty clause.
        formula, is_assigned[np.abs(units)] = formula.given(units), True
        clause_lengths = formula.clause_lengths()
        units = formula.literals[np.repeat(clause_lengths == 1, clause_lengths + 1) & (formula.literals != 0)]
    counted_variables = problem.columns + 1
    return replace(
        problem, formula=formula, projection=counted_variables[~is_assigned[counted_variables]].tolist()
    )
