"""A formula as a conjunction of binary decision diagrams, with variable-by-variable quantification."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

from portfolio.problems import Cnf
from portfolio.solvers.dnnf.order import order_variables

MAX_VARIABLES = 4000
"""OxiDD recurses once per variable, and above this limit rounding error could reach a weight's 12th digit."""

_MAX_NODES = 1 << 24
_CACHE_ENTRIES = 1 << 20


class _Factor(NamedTuple):
    function: Any
    levels: frozenset[int]
    """The levels of the variables that `function` may depend on."""


class Factors:
    """Every variable must occur in `formula`. Methods raise OxiDD's `DDMemoryError` above `_MAX_NODES`."""

    def __init__(self, formula: Cnf) -> None:
        from oxidd.bdd import BDDManager

        self.levels = order_variables(formula)
        """Each variable's BDD level."""
        self.manager = manager = BDDManager(_MAX_NODES, _CACHE_ENTRIES, 1)
        manager.add_vars(formula.variables)
        self._factors: dict[int, _Factor] = {}
        self._factor_ids_by_level: list[set[int]] = [set() for _ in self.levels]
        levels = self.levels.tolist()
        for factor_id, clause in enumerate(formula.clauses()):
            level_signs = sorted(
                ((levels[abs(literal) - 1], literal > 0) for literal in clause), reverse=True
            )
            literals = (
                manager.var(level) if positive else manager.not_var(level) for level, positive in level_signs
            )
            self._add_factor(factor_id, reduce(or_, literals), frozenset(level for level, _ in level_signs))

    def quantify_existentially(self, levels: Iterable[int]) -> None:
        """Quantify `levels` in min-degree order: by ascending support size of their factors."""
        from oxidd.util import BooleanOperator

        heap = sorted((len(self._compute_support(level)), -level) for level in levels)
        while heap:
            support_size, level = heapq.heappop(heap)
            if len(support := self._compute_support(level := -level)) > support_size:
                heapq.heappush(heap, (len(support), -level))
            elif support:
                factor_ids = sorted(
                    self._factor_ids_by_level[level],
                    key=lambda factor_id: (len(self._factors[factor_id].levels), factor_id),
                )
                *smaller_functions, largest_function = (
                    self._pop_factor(factor_id).function for factor_id in factor_ids
                )
                conjunction = reduce(and_, smaller_functions, self.manager.true())
                quantified = conjunction.apply_exists(
                    BooleanOperator.AND, largest_function, self.manager.var(level)
                )
                self._add_factor(factor_ids[0], quantified, support - {level})

    def quantify_universally(self, levels: Iterable[int]) -> None:
        """Universal quantification distributes over AND, so each factor is quantified separately."""
        for level in levels:
            for factor_id in sorted(self._factor_ids_by_level[level]):
                factor = self._pop_factor(factor_id)
                self._add_factor(
                    factor_id, factor.function.forall(self.manager.var(level)), factor.levels - {level}
                )

    def get_functions(self) -> list[Any]:
        return [factor.function for factor in self._factors.values()]

    def conjoin_factors(self) -> Any:
        """Conjoin the factors bottom-up, which limits the size of the intermediate BDDs."""
        functions_by_top_level = defaultdict(list)
        for factor in self._factors.values():
            functions_by_top_level[min(factor.levels, default=0)].append(factor.function)
        return reduce(
            and_,
            (
                reduce(and_, functions_by_top_level[top_level])
                for top_level in sorted(functions_by_top_level, reverse=True)
            ),
            self.manager.true(),
        )

    def _compute_support(self, level: int) -> frozenset[int]:
        return frozenset().union(
            *(self._factors[factor_id].levels for factor_id in self._factor_ids_by_level[level])
        )

    def _add_factor(self, factor_id: int, function: Any, levels: frozenset[int]) -> None:
        if not function.valid():
            self._factors[factor_id] = _Factor(function, levels)
            for level in levels:
                self._factor_ids_by_level[level].add(factor_id)

    def _pop_factor(self, factor_id: int) -> _Factor:
        for level in self._factors[factor_id].levels:
            self._factor_ids_by_level[level].remove(factor_id)
        return self._factors.pop(factor_id)
