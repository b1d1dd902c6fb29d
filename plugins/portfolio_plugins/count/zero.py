"""A SAT solver that runs alongside the counters and samplers, which can be slow to prove unsatisfiability."""

from portfolio.engine import Capabilities, CountEngine, Run, SampleEngine, hookimpl
from portfolio.problems import Count, Counting, Unsat
from portfolio.solvers.native import KISSAT_VERSION, solve_with_kissat

_SHARE = 5
"""These engines exit as soon as Kissat finds a model."""


class ZeroCounter(CountEngine):
    name = "zero"
    version = f"Kissat {KISSAT_VERSION}"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights", "negative-weights", "marginals"}))

    def solve(self, problem: Counting, run: Run) -> Count | None:
        return None if _refute_formula(problem, run) is None else Count(0)

    def share(self, problem: Counting) -> float:
        return _SHARE


class Refuter(SampleEngine):
    name = "refuter"
    version = ZeroCounter.version
    capabilities = Capabilities(accepts=frozenset({"projection", "weights"}))
    preference = 1000

    def solve(self, problem: Counting, run: Run) -> Unsat | None:
        return _refute_formula(problem, run)

    def share(self, problem: Counting) -> float:
        return _SHARE


def _refute_formula(problem: Counting, run: Run) -> Unsat | None:
    result = solve_with_kissat(problem.formula, {"seed": run.seed, **run.options})
    return result if isinstance(result, Unsat) else None


@hookimpl
def portfolio_engines() -> list[CountEngine | SampleEngine]:
    return [ZeroCounter(), Refuter()]
