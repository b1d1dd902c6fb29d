"""Preprocessing for every counter and sampler. It preserves the count up to a computed factor.

Some counters omit the factor of a variable that occurs in no clause, interpret an empty projection
as absent, and infer the complementary literal's weight. Normalisation avoids these cases: every
variable occurs, the projection is not empty, no weight is zero, and XORs are encoded as clauses.
"""

from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.problems.counting import NO_MULTIPLIER, UNWEIGHTED, Counting, Weight
from portfolio.transforms.normalise import normalise_cnf


@dataclass(frozen=True, eq=False)
class NormalisedCounting:
    problem: Counting
    factors: Counter[Fraction]
    """The original count is the normalised count times each key raised to its multiplicity."""

    columns: NDArray[np.intp]
    """The indices of the normalised problem's counted variables among the original's. The others are free."""

    known_count: int | None = None
    """The normalised problem's count, if it is trivial."""

    def restore_values(self, values: NDArray[Any], free: NDArray[Any]) -> NDArray[Any]:
        """Scatter `values` into the `columns` of `free`, which spans the original counted variables."""
        free[..., self.columns] = values[..., : len(self.columns)]
        return free


def normalise_counting(original: Counting) -> NormalisedCounting:
    counted_variables = None if original.projection is None else set(original.projection)
    weights = {
        old_variable: weight
        for old_variable, weight in original.weights.items()
        if counted_variables is None or old_variable in counted_variables
    }
    default_weight = original.default_weight
    normalised = normalise_cnf(original.possible(), dense=True)
    if normalised.refuted:
        return NormalisedCounting(original, Counter(), np.empty(0, np.intp), known_count=0)
    formula = normalised.formula
    old_variables = normalised.original_numbers
    old_variables = np.arange(1, formula.variables + 1) if old_variables is None else old_variables
    if original.projection is None:
        new_variables, columns = np.arange(1, len(old_variables) + 1), old_variables - 1
    else:
        old_variables, new_variables, columns = np.intersect1d(
            old_variables, original.projection, assume_unique=True, return_indices=True
        )
        new_variables += 1

    new_weights = {}
    if weights or default_weight != UNWEIGHTED:
        for new_variable, old_variable in zip(new_variables.tolist(), old_variables.tolist(), strict=True):
            if (weight := weights.pop(old_variable, default_weight)) != UNWEIGHTED:
                new_weights[new_variable] = Weight(weight.true or Fraction(1), weight.false or Fraction(1))
    factors = Counter(weight.true + weight.false for weight in weights.values())
    factors[default_weight.true + default_weight.false] += (
        len(original.counted) - len(new_variables) - len(weights)
    )
    factors[original.multiplier.base] += original.multiplier.exponent

    known_count = None if formula.variables else 1
    formula = formula.without_xors()
    projection = None if 0 < len(new_variables) == formula.variables else new_variables.tolist()
    if projection == []:
        projection = [formula.variables + 1]
        formula = formula.with_clauses([projection])
    problem = replace(
        original,
        formula=formula,
        projection=projection,
        weights=new_weights,
        default_weight=UNWEIGHTED,
        multiplier=NO_MULTIPLIER,
    )
    return NormalisedCounting(problem, +factors, columns, known_count)
