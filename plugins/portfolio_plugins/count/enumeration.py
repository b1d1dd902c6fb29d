"""Counting by model enumeration, which is fastest for small counts. It needs no optional dependency."""

import itertools
import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from portfolio.engine import Capabilities, CountEngine, Run, hookimpl
from portfolio.problems import Count, Counting
from portfolio.solvers.counting.models import enumerate_models

_MAX_QUICK_MODELS = 64


class Enumeration(CountEngine):
    name = "enumeration"
    version = "1"
    capabilities = Capabilities(
        accepts=frozenset({"projection", "weights", "negative-weights", "marginals"}), quick=True
    )

    def solve(self, problem: Counting, run: Run) -> Count | None:
        weighted_columns = [
            (index, problem.weights[variable])
            for index, variable in enumerate(problem.counted)
            if variable in problem.weights
        ]
        total_weight: Fraction | int = 0
        true_weights = np.zeros(len(problem.counted), object)
        models: Iterable[list[int] | None] = enumerate_models(problem, run.conflicts)
        if run.conflicts is not None:
            # Computing a model's weight can cost more than finding it, so check the model count first.
            models = list(itertools.islice(models, _MAX_QUICK_MODELS + 1))
            if len(models) > _MAX_QUICK_MODELS:
                return None
        for model in models:
            if model is None:
                return None
            weight = math.prod(
                literal_weights[model[index] < 0] for index, literal_weights in weighted_columns
            )
            total_weight += weight
            if problem.marginals:
                true_weights[np.array(model) > 0] += weight
        return Count(
            total_weight,
            marginals=(true_weights / total_weight).astype(float)
            if problem.marginals and total_weight
            else None,
        )

    def share(self, problem: Counting) -> float:
        return 0.25


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [Enumeration()]
