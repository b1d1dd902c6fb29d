"""Labelled training examples: SR(n) formulas, and their residual formulas under partial assignments.

A satisfiable SR(n) formula has few models. They are enumerated once, and label every residual formula.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pysat.solvers import Solver

from portfolio.generators.sr import generate_sr
from portfolio.problems import Cnf
from portfolio.solvers.units import Propagator

MIN_VARIABLES = 10
_MAX_MODELS = 2000


class Example(NamedTuple):
    formula: Cnf
    in_some_model: NDArray[np.bool_]
    """Indexed by signed literal (negative ones from the end): whether some model contains the literal."""


class SolvedFormula(NamedTuple):
    formula: Cnf
    models: NDArray[np.bool_]

    @classmethod
    def from_formula(cls, formula: Cnf) -> "SolvedFormula | None":
        """Return None if the model count reaches `_MAX_MODELS` or the last variable is in no clause."""
        with Solver(name="minisat22", bootstrap_with=formula.clauses()) as solver:
            models = np.array(list(islice(solver.enum_models(), _MAX_MODELS))) > 0
        if len(models) >= _MAX_MODELS or models.shape[1] != formula.variables:
            return None
        return cls(formula, models)

    @classmethod
    def generate_random_formula(cls, variable_count: int, rng: np.random.Generator) -> "SolvedFormula":
        """Seeds below 2**32 are reserved for tests."""
        formula = generate_sr(
            variable_count, seed=int(rng.integers(2**32, 2**63)), binary=rng.random() < 0.15
        )
        return cls.from_formula(formula) or cls.generate_random_formula(variable_count, rng)

    def make_sat_example(self) -> Example:
        return Example(self.formula, _compute_labels(self.models))

    def make_unsat_example(self) -> Example:
        literals = self.formula.literals.copy()
        literals[-1 - self.formula.clause_lengths()[-1]] *= -1
        return Example(Cnf(self.formula.variables, literals), _compute_labels(self.models[:0]))

    def sample_example(self, rng: np.random.Generator) -> Example:
        if rng.random() < 0.15:
            return self.make_sat_example() if rng.random() < 0.7 else self.make_unsat_example()
        return self._sample_residual(rng) or self.sample_example(rng)

    def _sample_residual(self, rng: np.random.Generator) -> Example | None:
        """Assign part of a model with random flips. Return None if the residual formula is trivial."""
        variable_count = self.formula.variables
        decided_variables = rng.permutation(variable_count)[
            : 1 + int(0.7 * variable_count * rng.random() ** 1.5)
        ]
        values = self.models[rng.integers(len(self.models)), decided_variables]
        values[: rng.geometric(0.55) - 1] ^= True
        true_literals = np.where(values, decided_variables + 1, -decided_variables - 1)
        # The remaining 15% of examples simulate a search without unit propagation.
        if rng.random() < 0.85:
            propagator = Propagator(self.formula)
            if not propagator.assign_literals(2 * decided_variables + ~values, True):
                return None
            true_literals = propagator.get_true_literals()
        residual = self.formula.given(true_literals)
        if not residual.clause_count or not residual.clause_lengths().all():
            return None
        consistent_models = (self.models[:, abs(true_literals) - 1] == (true_literals > 0)).all(1)
        return Example(residual, _compute_labels(self.models[consistent_models]))


def generate_dataset(formula_count: int, max_variables: int, seed: int) -> list[SolvedFormula]:
    rng = np.random.default_rng(seed)
    variable_counts = rng.integers(MIN_VARIABLES, max_variables, formula_count, endpoint=True)
    return [
        SolvedFormula.generate_random_formula(variable_count, rng)
        for variable_count in variable_counts.tolist()
    ]


def _compute_labels(models: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Index 0 holds whether the formula is satisfiable."""
    return np.concatenate([[len(models) > 0], models.any(0), (~models[:, ::-1]).any(0)])
