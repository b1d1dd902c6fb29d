"""`neural` runs inference before each decision, and `neural-phases` runs it once.

Both are complete, and search unguided if no model is available. Solvers are imported lazily, so that listing
the engines does not load Numba or SciPy.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from portfolio.engine import Capabilities, Run, SatEngine, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.native import NativeCadical
from portfolio_plugins.neural.phases import solve_with_phases

if TYPE_CHECKING:
    from portfolio_plugins.neural.model import Model

MAX_FORMULA_SIZE = 200_000
"""Inference is skipped if the variable count plus `len(literals)` exceeds this."""

_INFERENCE_OVERHEAD = 1000
"""The fixed cost of one inference, in units of formula size."""

_WARM_UP_FORMULA = Cnf.of([[1, 2, 3], [-1, -2, 3], [1, -3], [2, -3]])


class NeuralEngineBase(SatEngine):
    version = "1"
    capabilities = Capabilities(compiled=True)

    def share(self, problem: Cnf) -> float:
        """Return 0: inference time exceeds the search time saved."""
        return 0

    def warm_up(self) -> None:
        self.solve(_WARM_UP_FORMULA, Run())

    def _load_model(self, problem: Cnf, path: str) -> "Model | None":
        from portfolio_plugins.neural.model import DEFAULT_MODEL_PATH, Model

        if problem.variables + len(problem.literals) > MAX_FORMULA_SIZE:
            return None
        try:
            return Model.from_file(path or DEFAULT_MODEL_PATH)
        except ValueError as error:
            print(f"{self.name}: falling back to unguided search: {error}", file=sys.stderr)
            return None


class Neural(NeuralEngineBase):
    name = "neural"
    options: Mapping[str, Any] = {
        "search": "dpll",
        "threshold": 0.3,
        "weighted": True,
        "budget": 2_000_000,
        "model": "",
    }

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        from portfolio.solvers.cdcl import stepwise
        from portfolio.solvers.dpll import search, trail
        from portfolio_plugins.neural.guidance import make_network_heuristic, run_guided_search

        options = resolve_options(self, run)
        if options["search"] not in ("dpll", "cdcl"):
            raise ValueError(f"search must be dpll or cdcl, got {options['search']}")
        if not 0 <= options["threshold"] <= 1:
            raise ValueError(f"threshold must be from 0 to 1, got {options['threshold']}")
        use_cdcl = options["search"] == "cdcl" or not trail.is_within_size_limit(problem)
        if use_cdcl and not stepwise.fits_capacity(problem):
            return None
        solver = (
            stepwise.StepwiseSolver(problem) if use_cdcl else search.DpllSolver(problem, "jw-os", run.seed)
        )
        if model := self._load_model(problem, options["model"]):
            heuristic = make_network_heuristic(model, options["threshold"], options["weighted"])
            max_steps = options["budget"] // (problem.variables + len(problem.literals) + _INFERENCE_OVERHEAD)
            return run_guided_search(solver, problem, heuristic, max_steps) or solver.run_search()
        return solver.run_search()

    def warm_up(self) -> None:
        for search in ("dpll", "cdcl"):
            self.solve(_WARM_UP_FORMULA, Run(options={"search": search}))


class NeuralPhases(NeuralEngineBase):
    """Phase initialisation as in NeuroBack (Wang et al.)."""

    name = "neural-phases"
    options: Mapping[str, Any] = {"conflicts": 1000, "model": ""}

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        options, solver = resolve_options(self, run), NativeCadical({})
        if not 0 <= options["conflicts"] < 2**31:
            raise ValueError(f"conflicts must be from 0 to {2**31 - 1}, got {options['conflicts']}")
        solver.add(problem)
        if model := self._load_model(problem, options["model"]):
            return solve_with_phases(solver, model.run_inference(problem).phases, options["conflicts"])
        return solver.solve([])


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [Neural(), NeuralPhases()]
