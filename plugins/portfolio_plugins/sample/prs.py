"""Partial rejection sampling, by Guo, Jerrum and Liu: exactly uniform on any formula.

It resamples only the neighbourhood of the violated clauses. That takes linear time when clauses are long
and intersecting clauses share many variables. It is intractable on most other formulas, so a pilot run
decides whether to use it.
"""

from collections.abc import Iterator

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Counting, Samples
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.counting.gates import is_projection_independent_support
from portfolio_plugins.sample.batching import compute_quota, generate_batch_sizes

_PILOT_SAMPLES = 32
_PILOT_WORK = 1 << 21
_SLOW_PASSES = 16
"""A sample that costs more than this many passes over the formula is slow."""


class PrsSampler(Sampler):
    def __init__(self, problem: Counting, index: ClauseIndex, work_per_sample: float) -> None:
        self._index, self._columns = index, None if problem.projection is None else problem.columns
        self.quota = compute_quota(work_per_sample)
        self.slow = work_per_sample > _SLOW_PASSES * _compute_pass_work(index)

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        from portfolio_plugins.sample.prs_kernel import draw_models

        # No work budget: the pilot run found a model, so sampling terminates.
        for batch_size in generate_batch_sizes(self.quota, self._index.variables):
            models, _ = draw_models(self._index, batch_size, random)
            yield models if self._columns is None else models[:, self._columns]


class Prs(SampleEngine):
    name = "prs"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), complete=False, compiled=True)
    preference = 20

    def solve(self, problem: Counting, run: Run) -> Sampler | None:
        # Lazy import: listing engines must not load Numba.
        from portfolio_plugins.sample.prs_kernel import draw_models

        index = ClauseIndex.from_cnf(problem.formula)
        pass_work = _compute_pass_work(index)
        pilot_sample_count = min(_PILOT_SAMPLES, 1 + _PILOT_WORK // pass_work)
        work_budget = _PILOT_WORK + _SLOW_PASSES * pass_work
        pilot_models, pilot_work = draw_models(
            index, pilot_sample_count, np.random.default_rng(0), work_budget
        )
        # Uniform models are uniform over a sampling set only if each of its assignments has one extension.
        if not len(pilot_models) or not is_projection_independent_support(problem):
            return None
        return PrsSampler(problem, index, pilot_work / len(pilot_models))

    def share(self, problem: Counting) -> float:
        return 4


def _compute_pass_work(index: ClauseIndex) -> int:
    return index.variables + len(index.literals)


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [Prs()]
