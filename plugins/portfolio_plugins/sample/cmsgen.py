"""CMSGen, by Golia, Soos, Chakraborty and Meel: a SAT solver with random branching and random phases.

It samples any formula that it can solve, but not uniformly: the only model under an early decision receives
that decision's entire probability.
"""

from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Cnf, Counting, Samples, Unsat
from portfolio_plugins.sample.batching import compute_quota, generate_batch_sizes

_VARIABLE_WORK, _CALL_WORK = 100, 2000


class CmsGenSampler(Sampler):
    def __init__(self, problem: Counting) -> None:
        formula = problem.formula
        self._formula, self._columns = formula, problem.columns
        self.quota = compute_quota(_VARIABLE_WORK * formula.variables + len(formula.literals) + _CALL_WORK)

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        solver = _create_solver(self._formula, seed=int(random.integers(2**31)))
        for batch_size in generate_batch_sizes(self.quota, self._formula.variables):
            # A solution is None followed by the values.
            rows = b"".join(bytes(solver.solve()[1][1:]) for _ in range(batch_size))
            yield np.frombuffer(rows, np.bool_).reshape(batch_size, -1)[:, self._columns]


class CmsGen(SampleEngine):
    name = "cmsgen"
    capabilities = Capabilities(accepts=frozenset({"projection"}), guarantee="heuristic")
    preference = 80

    @property
    def version(self) -> str:  # type: ignore[override]
        return version("pycmsgen")

    def solve(self, problem: Counting, run: Run) -> Sampler | Unsat:
        satisfiable, _ = _create_solver(problem.formula, seed=0).solve()
        return CmsGenSampler(problem) if satisfiable else Unsat()


def _create_solver(formula: Cnf, seed: int) -> Any:
    import pycmsgen

    solver = pycmsgen.Solver(seed=seed)
    # pycmsgen drops empty clauses and omits unused variables, but a normalised formula has neither.
    solver.add_clauses(formula.literals)
    return solver


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [CmsGen()] if find_spec("pycmsgen") else []
