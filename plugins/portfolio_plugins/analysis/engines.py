"""Analysis engines. The algorithms are imported lazily, so listing engines loads neither Numba nor SciPy."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from portfolio.engine import AnalysisEngine, Capabilities, Run, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf
from portfolio.problems.explanation import Backdoor, Facts, Study
from portfolio_plugins.analysis.run_times import sample_runs

_WARM_UP_STUDY = Study(Cnf.of([[1, 2, 3], [-1, -2, 4], [1, -3], [2, -3], [-4, 5, 6]]), effort=60)


class BackdoorSearch(AnalysisEngine):
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"backdoor"}), compiled=True)

    def __init__(self, method: str, share: float) -> None:
        self.name, self._method, self._share = f"backdoor-{method}", method, share

    def solve(self, problem: Study, run: Run) -> Backdoor | None:
        from portfolio_plugins.analysis.backdoors import SEARCHES
        from portfolio_plugins.analysis.propagation import UnitPropagator

        deadline, propagator = time.process_time() + problem.effort, UnitPropagator(problem.formula)
        if propagator.refuted or propagator.satisfied:
            return Backdoor(np.zeros(1, np.int32), strong=True, smallest=True)
        best_backdoor: Backdoor | None = None
        for backdoor in SEARCHES[self._method](
            problem, propagator, np.random.default_rng(run.seed), deadline
        ):
            if backdoor:
                best_backdoor = backdoor._replace(smallest=backdoor.smallest or len(backdoor.variables) == 1)
                run.report(best_backdoor)
            if (best_backdoor and best_backdoor.smallest) or time.process_time() > deadline:
                break
        return best_backdoor

    def share(self, problem: Study) -> float:
        """Return 0 for uninformed subset search above 40 variables, where it exceeds `problem.effort`."""
        return self._share if self._method == "heuristic" or problem.formula.variables <= 40 else 0

    def warm_up(self) -> None:
        self.solve(_WARM_UP_STUDY, Run())


class StructureAnalysis(AnalysisEngine):
    name, version = "structure", "1"
    capabilities = Capabilities(accepts=frozenset({"structure", "xor"}), compiled=True)

    def solve(self, problem: Study, run: Run) -> Facts:
        from portfolio_plugins.analysis.structure import compute_metrics

        facts: dict[str, Any] = {}
        for metrics in compute_metrics(problem.formula):
            facts |= metrics
            run.report(facts, urgent=True)
        return facts

    def warm_up(self) -> None:
        self.solve(_WARM_UP_STUDY, Run())


class RunTimeAnalysis(AnalysisEngine):
    name, version = "run-times", "1, with CaDiCaL 3.0.0"
    capabilities = Capabilities(accepts=frozenset({"run-times", "xor"}))
    options: Mapping[str, Any] = {"runs": 200}

    def solve(self, problem: Study, run: Run) -> Facts | None:
        facts, rng = None, np.random.default_rng(run.seed)
        formula, max_runs = problem.formula.without_xors(), resolve_options(self, run)["runs"]
        for facts in sample_runs(formula, max_runs, problem.effort, rng):
            run.report(facts)
        return facts

    def warm_up(self) -> None:
        self.solve(_WARM_UP_STUDY, Run(options={"runs": 1}))


@hookimpl
def portfolio_engines() -> list[AnalysisEngine]:
    shares = {"heuristic": 8, "deterministic": 4, "randomised": 0}
    return [
        *(BackdoorSearch(*method_and_share) for method_and_share in shares.items()),
        StructureAnalysis(),
        RunTimeAnalysis(),
    ]
