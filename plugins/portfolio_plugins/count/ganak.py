"""Ganak, by Shubham Sharma, Mate Soos and others: component caching after Arjun's preprocessing.

Its cache is keyed by hashes, so it is exact with overwhelming probability and not with certainty.
"""

import math
from fractions import Fraction
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from portfolio.engine import Capabilities, CountEngine, Run, hookimpl
from portfolio.problems import Count, Counting, Weight

_MAX_ROUNDED_WEIGHTS = 4000
"""Ganak takes float weights. With more inexact weights, rounding error could reach the 12th digit."""

_SAFE_RANGE = 1e-290, 1e290
_STEP_BITS = 950
"""Two scale factors of 2**_STEP_BITS shift a result by slightly less than the width of `_SAFE_RANGE`."""


class Ganak(CountEngine):
    name = "ganak"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights"}))

    def __init__(self) -> None:
        self.version = version("pyganak")

    def solve(self, problem: Counting, run: Run) -> Count | None:
        import pyganak

        if run.options:
            raise ValueError(f"ganak accepts no options, got {sorted(run.options)}")
        if not problem.weighted:
            return Count(_load_problem(pyganak.Counter(seed=run.seed), problem, []).count())
        if not _can_use_float_weights(problem):
            return None
        # The result is also a float. If it is outside `_SAFE_RANGE`, rescale and count again.
        min_log2_weight = sum(min(0.0, math.log2(min(weight))) for weight in problem.weights.values())
        scale_steps = 0
        while True:
            scales = [2.0 ** math.copysign(_STEP_BITS, scale_steps)] * 2 * abs(scale_steps)
            scaled_count = _load_problem(pyganak.WeightedCounter(seed=run.seed), problem, scales).count()
            if _SAFE_RANGE[0] <= scaled_count <= _SAFE_RANGE[1]:
                return Count(Fraction(scaled_count) / Fraction(2) ** (2 * _STEP_BITS * scale_steps))
            if scaled_count == 0 and min_log2_weight + 2 * _STEP_BITS * scale_steps > math.log2(
                _SAFE_RANGE[0]
            ):
                return Count(0)
            direction = 1 if scaled_count < _SAFE_RANGE[0] else -1
            if direction * scale_steps < 0:
                return None
            scale_steps += direction

    def share(self, problem: Counting) -> float:
        return 10


def _can_use_float_weights(problem: Counting) -> bool:
    weights = problem.weights.values()
    return all(
        _SAFE_RANGE[0] <= literal_weight <= _SAFE_RANGE[1] for weight in weights for literal_weight in weight
    ) and (
        sum(any(literal_weight != float(literal_weight) for literal_weight in weight) for weight in weights)
        <= _MAX_ROUNDED_WEIGHTS
    )


def _load_problem(counter: Any, problem: Counting, scales: list[float]) -> Any:
    """Each entry of `scales` is the weight of an auxiliary variable fixed to true."""
    scale_variables = range(problem.formula.variables + 1, problem.formula.variables + len(scales) + 1)
    counter.new_vars(problem.formula.variables + len(scales))
    counter.add_clauses([*problem.formula.clauses(), *([variable] for variable in scale_variables)])
    if problem.projection is not None:
        counter.set_sampling_set([*problem.projection, *scale_variables])
    scale_weights = {
        variable: Weight(Fraction(scale), Fraction(scale))
        for variable, scale in zip(scale_variables, scales, strict=True)
    }
    for variable, (true_weight, false_weight) in {**problem.weights, **scale_weights}.items():
        counter.set_lit_weight(variable, float(true_weight))
        counter.set_lit_weight(-variable, float(false_weight))
    return counter


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [Ganak()] if find_spec("pyganak") else []
