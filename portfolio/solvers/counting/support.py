"""Definability. An independent support is a subset of the counted variables that defines all of them.

By Padoa's method, a set defines a variable if no two models agree on the set and differ on the variable. A
variable is treated as defined only when that is proved, so exhausting the budget affects only performance.
"""

from collections.abc import Collection, Iterable

import numpy as np
from pysat.solvers import Solver

from portfolio.problems import Cnf, Counting
from portfolio.solvers.counting.gates import find_circuit

_CONFLICT_LIMIT = 100
_PROPAGATION_LIMIT = 5_000_000
"""The total over all definability queries, since each query may compute two complete models."""


def find_independent_support(problem: Counting, required: Collection[int] = ()) -> list[int]:
    """The returned support includes `required`."""
    support = set(required)
    inputs = find_circuit(
        problem.formula, np.append(np.fromiter(required, np.intp), problem.columns + 1)
    ).inputs
    candidates = [variable for variable in inputs.tolist() if variable not in support]
    if candidates:
        with _PadoaSolver(problem.formula, support) as solver:
            selectors = [solver.add_equality_selector(variable) for variable in candidates]
            # Reverse order: encoders tend to number a gate after its inputs.
            while candidates and solver.has_budget:
                variable, selector = candidates.pop(), selectors.pop()
                if not solver.is_defined(variable, selectors):
                    support.add(variable)
                    solver.add_clause([selector])
    return sorted(support.union(candidates))


def find_defined_variables(problem: Counting) -> list[int]:
    """Return the counted variables and the variables that they define."""
    circuit = find_circuit(problem.formula, problem.columns + 1)
    defined = {*circuit.inputs.tolist(), *circuit.gates.tolist()}
    if not circuit.covers_all_variables(problem.formula):
        with _PadoaSolver(problem.formula, defined) as solver:
            candidates = set(range(1, problem.formula.variables + 1)) - defined
            while candidates and solver.has_budget:
                if solver.is_defined(variable := candidates.pop(), []):
                    defined.add(variable)
                    solver.add_clause([solver.add_equality_selector(variable)])
                elif model := solver.get_model():
                    candidates = {
                        candidate for candidate in candidates if solver.are_copies_equal(model, candidate)
                    }
    return sorted(defined)


class _PadoaSolver(Solver):  # type: ignore[misc]
    """Two copies of `formula` that share `shared_variables`. Any other v has the copy v + variable count."""

    def __init__(self, formula: Cnf, shared_variables: Iterable[int]) -> None:
        super().__init__(name="glucose42", bootstrap_with=formula.clauses())
        self._variable_count = formula.variables
        offsets = np.full(self._variable_count + 1, self._variable_count, np.int32)
        offsets[list(shared_variables)] = 0
        copy_literals = formula.literals + offsets[np.abs(formula.literals)] * np.sign(formula.literals)
        self.append_formula(Cnf(2 * self._variable_count, copy_literals).clauses())

    @property
    def has_budget(self) -> bool:
        return bool(self.accum_stats()["propagations"] < _PROPAGATION_LIMIT)

    def add_equality_selector(self, variable: int) -> int:
        """Return a selector literal that makes `variable` equal to its copy."""
        selector = variable + 2 * self._variable_count
        self.add_clause([-selector, -variable, variable + self._variable_count])
        self.add_clause([-selector, variable, -variable - self._variable_count])
        return selector

    def is_defined(self, variable: int, selectors: list[int]) -> bool:
        self.conf_budget(_CONFLICT_LIMIT)
        return self.solve_limited([variable, -variable - self._variable_count, *selectors]) is False

    def are_copies_equal(self, model: list[int], variable: int) -> bool:
        return (model[variable - 1] > 0) == (model[variable + self._variable_count - 1] > 0)
