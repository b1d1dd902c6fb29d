"""Removes forced and equivalent variables, since the cost of an oracle call grows with the formula size."""

from typing import NamedTuple

import numpy as np

from portfolio.problems import Cnf, Literals
from portfolio.problems.circuit import as_literals
from portfolio.problems.cnf import rename_literals
from portfolio.problems.explanation import Backbone
from portfolio.solvers.oracle import list_variables, to_signed_literals
from portfolio.solvers.tractable import find_implication_components
from portfolio.solvers.units import Propagator
from portfolio.transforms.normalise import normalise_cnf

_TRUE, _FREE = 1, 2
_MAX_ROUNDS = 2


class FoldedFormula(NamedTuple):
    formula: Cnf
    images: Literals
    """Per original variable, signed: `_TRUE`, `_FREE`, or a variable of `formula` plus 2."""

    @classmethod
    def create_identity(cls, formula: Cnf) -> "FoldedFormula":
        return cls(formula, list_variables(formula) + _FREE)

    def lift_backbone(self, backbone: Backbone) -> Backbone:
        image_variables = np.abs(self.images)
        model = np.append([False, True, False], backbone.model)[image_variables] == (self.images > 0)
        is_forced = np.zeros(self.formula.variables + _FREE + 1, np.bool_)
        is_forced[np.append(np.abs(backbone.literals) + _FREE, _TRUE)] = True
        literals = to_signed_literals(np.arange(1, len(image_variables) + 1, dtype=np.int32), model)[
            is_forced[image_variables]
        ]
        return Backbone(model, literals, backbone.complete)


def fold_formula(formula: Cnf) -> FoldedFormula | None:
    """Return None if simplification proves `formula` unsatisfiable."""
    folded = FoldedFormula.create_identity(formula)
    for _ in range(_MAX_ROUNDS):
        if not folded.formula.variables:
            break
        if not (propagator := Propagator(folded.formula)).consistent:
            return None
        residual = folded.formula.given(forced_literals := propagator.get_true_literals())
        components = find_implication_components(residual.only(residual.clause_lengths() == 2))
        if (components[:, 0] == components[:, 1]).any():
            return None
        # The representative of an equivalence class and of its negation is the minimum variable.
        representatives = as_literals(np.unique(components, return_index=True)[1][components[:, 0]])
        normalised = normalise_cnf(
            Cnf(residual.variables, rename_literals(residual.literals, np.append(0, representatives))),
            dense=True,
        )
        variable_map = np.full(residual.variables + 1, _FREE, np.int32)
        variable_map[normalised.restore_literals(list_variables(normalised.formula))] = (
            list_variables(normalised.formula) + _FREE
        )
        variable_map[np.abs(forced_literals)] = np.sign(forced_literals) * _TRUE
        folded = FoldedFormula(
            normalised.formula,
            rename_literals(
                folded.images, np.append([0, _TRUE, _FREE], rename_literals(representatives, variable_map))
            ),
        )
    return folded
