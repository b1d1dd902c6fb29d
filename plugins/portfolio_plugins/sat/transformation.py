"""Engines that transform or split a formula and delegate to the engine named by the option `then`."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from portfolio.engine import Capabilities, Cubes, Run, SatEngine
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.transforms.normalise import normalise_cnf


def delegate_solve(formula: Cnf, run: Run) -> Sat | Unsat | None:
    normalised = normalise_cnf(formula)
    if normalised.refuted:
        return Unsat()
    if not len(normalised.formula.literals):
        return Sat(np.zeros(formula.variables, np.bool_))
    if run.then is None:
        raise ValueError("run.then is None: expected an engine to delegate the formula to")
    engine, next_run = run.then
    result = (engine.solve_as_chain_stage if isinstance(engine, Transformation) else engine.solve)(
        normalised.formula, next_run
    )
    if isinstance(result, Cubes):
        cube_results = (result.conquer(normalised.formula, index, next_run) for index in range(len(result)))
        result = next(
            (cube_result for cube_result in cube_results if not isinstance(cube_result, Unsat)), Unsat()
        )
    if isinstance(result, Sat):
        return Sat(normalised.restore_model(result.model))
    return result if isinstance(result, Unsat) and engine.capabilities.complete else None


class Transformation(SatEngine):
    """Preserves only satisfiability, so it supports no assumptions, counting or sampling."""

    version = "1"
    capabilities = Capabilities(specialist=True)
    options: Mapping[str, Any] = {"then": "kissat"}

    @abstractmethod
    def transform_formula(self, problem: Cnf, run: Run) -> Cnf | None:
        """Return an equisatisfiable formula whose models extend models of `problem`, or None on failure."""

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        transformed = self.transform_formula(problem, run)
        return None if transformed is None else _truncate_model(delegate_solve(transformed, run), problem)

    def solve_as_chain_stage(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        """Solve as a later stage of a chain: if the transformation fails, delegate `problem` unchanged."""
        return _truncate_model(delegate_solve(self.transform_formula(problem, run) or problem, run), problem)


def _truncate_model(result: Sat | Unsat | None, problem: Cnf) -> Sat | Unsat | None:
    return Sat(result.model[: problem.variables]) if isinstance(result, Sat) else result


@dataclass(frozen=True)
class ListedCubes(Cubes):
    cubes: list[list[int]]

    def __len__(self) -> int:
        return len(self.cubes)

    def conquer(self, problem: Cnf, number: int, run: Run) -> Sat | Unsat | None:
        return delegate_solve(problem.with_clauses([literal] for literal in self.cubes[number]), run)
