"""Plain Glauber dynamics: select a variable and resample it conditioned on all other variables.

It is uniform over the models reachable from the initial model by single flips, and never reaches others.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Counting, Model, Samples, Sat, Unsat
from portfolio.solvers.native import solve_with_kissat
from portfolio.solvers.walk_policy import Policy
from portfolio_plugins.sample.batching import compute_mixing_steps, compute_quota, generate_batch_sizes

_RESAMPLE_POLICY = Policy(annealing=1.0, acceptance=np.array([0.5, 0.0]))
"""A variable with break count 0 is resampled uniformly; all other variables are unchanged."""

_STEP_WORK, _CALL_WORK = 5, 3000


class GlauberSampler(Sampler):
    def __init__(self, problem: Counting, initial_model: Model, steps: int) -> None:
        self._formula, self._columns, self._initial_model, self._step_count = (
            problem.formula,
            problem.columns,
            initial_model,
            steps,
        )
        self.quota = compute_quota(_STEP_WORK * steps + _CALL_WORK)

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        # Lazy import: listing engines must not load Numba.
        from portfolio.solvers.walk import Walk

        walk = Walk(self._formula, _RESAMPLE_POLICY, random)
        walk.restart_search(self._initial_model)
        for batch_size in generate_batch_sizes(self.quota, self._formula.variables):
            batch = np.empty((batch_size, len(self._columns)), np.bool_)
            for sample in batch:
                walk.run_flips(self._step_count, mixing_moves=self._step_count)
                sample[:] = walk.model[self._columns]
            yield batch


class Glauber(SampleEngine):
    name = "glauber"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), compiled=True, guarantee="heuristic")
    preference = 90
    options: Mapping[str, float] = {"epsilon": 0.05}

    def solve(self, problem: Counting, run: Run) -> Sampler | Unsat | None:
        step_count = compute_mixing_steps(problem.formula.variables, resolve_options(self, run)["epsilon"])
        result = solve_with_kissat(problem.formula, {})
        return GlauberSampler(problem, result.model, step_count) if isinstance(result, Sat) else result

    def share(self, problem: Counting) -> float:
        return 0


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [Glauber()]
