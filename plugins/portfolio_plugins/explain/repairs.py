"""Minimises the number of violated clauses: relaxes cores, then tightens a cardinality bound on them."""

import time
from collections.abc import Iterator

import numpy as np
from pysat.card import ITotalizer

from portfolio.problems import Cnf, Literals, Model
from portfolio.problems.explanation import Chosen, Explaining
from portfolio.solvers.oracle import Oracle, OracleFactory, list_variables, solve_until_deadline
from portfolio_plugins.explain.selectors import add_selectors

_MAX_TOTALIZER_CLAUSES = 1 << 21
_FIRST_MODEL_TIMEOUT_FACTOR = 10


def search_repairs(
    problem: Explaining, core: Chosen, open_oracle: OracleFactory, timeout_seconds: float
) -> Iterator[tuple[Model, bool]]:
    """Yield (assignment, is_optimal) pairs. Optimisation stops after about `timeout_seconds`."""
    # Relaxing one clause usually suffices. It must be in `core`, so only those clauses need selectors.
    relaxed, selectors = add_selectors(problem.formula, core)
    oracle = open_oracle()
    oracle.add(relaxed)
    at_most_one = _Totalizer(oracle, selectors[core], 1, relaxed.variables).encode_less_than(2)
    has_unit_repair = solve_until_deadline(oracle, at_most_one, time.process_time() + timeout_seconds)
    if has_unit_repair:
        yield oracle.get_values(list_variables(problem.formula)), True
    else:
        yield from _minimise_violations(
            problem, core, open_oracle(), timeout_seconds, lower_bound=1 if has_unit_repair is None else 2
        )


def _minimise_violations(
    problem: Explaining, core: Chosen, oracle: Oracle, timeout_seconds: float, lower_bound: int
) -> Iterator[tuple[Model, bool]]:
    formula, variables = problem.formula, list_variables(problem.formula)
    relaxed, selectors = add_selectors(formula, problem.soft)
    oracle.add(relaxed)
    oracle.set_phases(selectors[problem.soft])
    hard_selectors, relaxed_selectors, disjoint_core_count = (
        selectors[problem.soft & ~core],
        selectors[core],
        1,
    )
    # The formula without `core` may be much harder than `core`, so the first model also has a deadline.
    deadline = time.process_time() + _FIRST_MODEL_TIMEOUT_FACTOR * timeout_seconds
    while not (satisfiable := solve_until_deadline(oracle, hard_selectors, deadline)):
        if satisfiable is None:
            return
        failed_mask = oracle.get_failed_mask(hard_selectors)
        hard_selectors, relaxed_selectors, disjoint_core_count = (
            hard_selectors[~failed_mask],
            np.append(relaxed_selectors, hard_selectors[failed_mask]),
            disjoint_core_count + 1,
        )
    deadline, totalizer, lower_bound = (
        time.process_time() + timeout_seconds,
        None,
        max(lower_bound, disjoint_core_count),
    )
    while satisfiable is not None:
        if satisfiable:
            model = oracle.get_values(variables)
            violated_count = int(formula.violated(model).sum())
            yield model, violated_count == lower_bound
        if (
            violated_count == lower_bound
            or len(relaxed_selectors) * violated_count > _MAX_TOTALIZER_CLAUSES
            or time.process_time() > deadline
        ):
            return
        totalizer = totalizer or _Totalizer(oracle, relaxed_selectors, violated_count, relaxed.variables)
        assumptions = np.append(hard_selectors, totalizer.encode_less_than(violated_count))
        if (satisfiable := solve_until_deadline(oracle, assumptions, deadline)) is False:
            failed_mask = oracle.get_failed_mask(assumptions)[: len(hard_selectors)]
            if not failed_mask.any():
                yield model, True
                return
            totalizer.add_inputs(hard_selectors[failed_mask])
            hard_selectors, relaxed_selectors = (
                hard_selectors[~failed_mask],
                np.append(relaxed_selectors, hard_selectors[failed_mask]),
            )


class _Totalizer:
    """Counts the false `selectors`, up to `upper_bound`."""

    def __init__(self, oracle: Oracle, selectors: Literals, upper_bound: int, variable_count: int) -> None:
        self._oracle, self._tree = oracle, ITotalizer((-selectors).tolist(), upper_bound, variable_count)
        oracle.add(Cnf.of(self._tree.cnf.clauses))

    def add_inputs(self, selectors: Literals) -> None:
        old_clause_count = len(self._tree.cnf.clauses)
        self._tree.extend((-selectors).tolist(), top_id=self._tree.top_id)
        self._oracle.add(Cnf.of(self._tree.cnf.clauses[old_clause_count:]))

    def encode_less_than(self, bound: int) -> Literals:
        """Return assumptions that fewer than `bound` selectors are false; empty if that always holds."""
        return -np.array(self._tree.rhs[bound - 1 : bound], np.int32)
