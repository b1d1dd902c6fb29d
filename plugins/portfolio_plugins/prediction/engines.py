"""The backtracking solvers as engines. Solvers are imported lazily: listing engines must not load Numba."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from portfolio.engine import Capabilities, Run, SatEngine, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio_plugins.prediction import restarts
from portfolio_plugins.prediction.model import BUNDLED_MODEL_DIRECTORY


class BacktrackingEngine(SatEngine):
    version = "1"
    options: Mapping[str, Any] = {"restarts": "none", "cutoff": 100, "model": ""}
    """`cutoff` is in steps. `model` is the path of a trained model, or empty for the bundled one."""

    @abstractmethod
    def create_solver(self, problem: Cnf, seed: int, options: Mapping[str, Any]) -> InstrumentedSolver | None:
        """Return None if the solver does not support `problem`."""

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        options = resolve_options(self, run)
        if (solver := self.create_solver(problem, run.seed, options)) is None:
            return None
        model_path = Path(options["model"] or BUNDLED_MODEL_DIRECTORY / f"{self.name}.npz")
        return restarts.solve_with_restarts(solver, options["restarts"], int(options["cutoff"]), model_path)[
            0
        ]

    def share(self, problem: Cnf) -> float:
        return 0

    def warm_up(self) -> None:
        self.solve(Cnf.of([[1]]), Run())


class Satz(BacktrackingEngine):
    name = "satz"
    capabilities = Capabilities(compiled=True)
    options: Mapping[str, Any] = {**BacktrackingEngine.options, "branching": "satz", "noise": 0.4}

    def create_solver(self, problem: Cnf, seed: int, options: Mapping[str, Any]) -> InstrumentedSolver | None:
        from portfolio.solvers.dpll.search import DpllSolver
        from portfolio.solvers.dpll.trail import is_within_size_limit

        return (
            DpllSolver(problem, options["branching"], seed, options["noise"])
            if is_within_size_limit(problem)
            else None
        )


class Quasigroup(BacktrackingEngine):
    name = "quasigroup"
    capabilities = Capabilities(specialist=True, compiled=True)

    def create_solver(self, problem: Cnf, seed: int, options: Mapping[str, Any]) -> InstrumentedSolver | None:
        from portfolio.solvers.quasigroup.search import BrelazSolver

        return BrelazSolver.from_formula(problem, seed)


@hookimpl
def portfolio_engines() -> list[BacktrackingEngine]:
    return [Satz(), Quasigroup()]
