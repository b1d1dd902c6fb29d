"""Exact sampling from a list of all models, which is fastest when the model count is small."""

import itertools
from collections.abc import Iterator

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Counting, Samples, Unsat
from portfolio.solvers.counting.models import enumerate_models
from portfolio_plugins.sample.batching import generate_batch_sizes

_MAX_MODELS = 20_000
_MAX_VALUES = 1 << 22


class ModelListSampler(Sampler):
    def __init__(self, problem: Counting, models: Samples) -> None:
        log_true, log_false = np.log(problem.chances())
        log_weights = np.where(models, log_true, log_false).sum(axis=1)
        weights = np.exp(log_weights - log_weights.max())
        self._models, self._probabilities = models, weights / weights.sum()

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        for batch_size in generate_batch_sizes(self.quota, self._models.shape[1]):
            yield self._models[random.choice(len(self._models), batch_size, p=self._probabilities)]


class EnumerationEngine(SampleEngine):
    name = "enumerated"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights"}))
    preference = 40

    def solve(self, problem: Counting, run: Run) -> Sampler | Unsat | None:
        max_models = max(1, min(_MAX_MODELS, _MAX_VALUES // len(problem.counted)))
        models = list(itertools.islice(enumerate_models(problem), max_models + 1))
        if len(models) > max_models:
            return None
        return ModelListSampler(problem, np.array(models) > 0) if models else Unsat()

    def share(self, problem: Counting) -> float:
        return 2


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [EnumerationEngine()]
