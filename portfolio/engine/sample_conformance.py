"""The tests that every sampler must pass. See `portfolio.engine.conformance` for usage."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pytest
from scipy.stats import chisquare

from portfolio.client import Client, Options
from portfolio.engine.conformance import TIMEOUT_SECONDS, Conformance, to_dimacs
from portfolio.engine.count_conformance import generate_counting_case
from portfolio.engine.planted import PlantedFormula, plant_few_models, plant_many_models

_SIGNIFICANCE_LEVEL = 1e-5
_MIN_EXPECTED_COUNT = 10
_HARD_SAMPLE_COUNT, _MIN_MODELS_WITHOUT_REPEATS = 500, 2**55


def find_distribution_error(
    samples: Sequence[Sequence[int]], models: Mapping[tuple[int, ...], Fraction], epsilon: float = 0.0
) -> str | None:
    """Return an error unless `samples` fit the weights in `models` within a factor of 1 + `epsilon`."""
    sample_counts = Counter(map(tuple, samples))
    if non_models := sample_counts.keys() - models.keys():
        return f"sample {min(non_models)} is not a model"
    observed = np.array([sample_counts[model] for model in models])
    expected = np.array([float(weight / sum(models.values())) for weight in models.values()]) * len(samples)
    # Rare models are pooled into one bin with the least frequent remaining model.
    order = np.argsort(expected)
    pooled_count = int(np.count_nonzero(expected < _MIN_EXPECTED_COUNT)) + 1
    bin_starts = [0, *range(pooled_count, len(order))]
    observed, expected = (
        np.add.reduceat(observed[order], bin_starts),
        np.add.reduceat(expected[order], bin_starts),
    )
    clipped_counts = np.clip(observed, expected / (1 + epsilon), expected * (1 + epsilon))
    adjusted_counts = expected + observed - clipped_counts
    p_value = (
        chisquare(adjusted_counts, expected * adjusted_counts.sum() / expected.sum()).pvalue
        if len(observed) > 1
        else 1.0
    )
    if p_value < _SIGNIFICANCE_LEVEL or math.isnan(p_value):
        return (
            f"chi-square test failed: expected a p-value of at least {_SIGNIFICANCE_LEVEL}, got {p_value:.1e}"
        )
    return None


class SampleConformance(Conformance):
    """The engine may return unknown on individual cases, but must answer at least one."""

    rounds = 30

    def test_sample_distribution_meets_guarantee(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        rng, answer_count = random.Random(4), 0
        options: Options = {
            "engines": [self.engine],
            "timeout": TIMEOUT_SECONDS,
            "guarantee": engine_description["guarantee"],
        }
        sample_count = 4000 if engine_description["guarantee"] == "exact" else 200
        for seed in range(self.rounds):
            case = generate_counting_case(rng, engine_description["accepts"], 6)
            result = client.sample(case.text, sample_count, **options | {"seed": seed})
            context = f"{result.to_json(model=False)} on\n{case.text.decode()}"
            assert {attempt["outcome"] for attempt in result.attempts} <= {"answered", "gave-up"}, context
            assert result.status in ("sampled" if case.models else "unsat", "unknown"), context
            answer_count += result.engine == self.engine
            if result.samples is not None:
                epsilon = (
                    1e9 if result.guarantee == "heuristic" else result.to_json(model=False).get("epsilon", 0)
                )
                assert (len(result.samples), result.checked) == (sample_count, True), context
                assert not (error_message := find_distribution_error(result.samples, case.models, epsilon)), (
                    f"{error_message}: {context}"
                )
                rerun_result = client.sample(case.text, 20, **options | {"seed": seed, "cache": False})
                assert rerun_result.samples == result.samples[:20], context
        assert answer_count

    @pytest.mark.parametrize("plant_formula", [plant_few_models, plant_many_models])
    def test_engine_is_sound_on_hard_instance(
        self,
        client: Client,
        engine_description: dict[str, Any],
        plant_formula: Callable[[], tuple[PlantedFormula, int]],
    ) -> None:
        """A sampler that draws from a partial enumeration repeats samples, or leaves variables constant."""
        (formula, model_count), options = plant_formula(), self.make_hard_options()
        options |= {"guarantee": engine_description["guarantee"], "seed": 1}
        result = client.sample(to_dimacs(*formula, []), _HARD_SAMPLE_COUNT, **options)
        self.assert_correct_or_unanswered(result, "sampled")
        if result.status != "sampled" or result.guarantee == "heuristic":
            return
        # The worker, not the engine, samples the variables that occur in no clause.
        used_literals = {literal for clause in formula.clauses for literal in clause}
        samples = {frozenset(used_literals.intersection(sample)) for sample in result.samples or ()}
        constant_literals = sorted(frozenset.intersection(*samples))
        assert not constant_literals, f"expected no literal in every sample, got {constant_literals}"
        assert len(samples) == _HARD_SAMPLE_COUNT or model_count < _MIN_MODELS_WITHOUT_REPEATS, (
            f"expected {_HARD_SAMPLE_COUNT} distinct samples of {model_count} models, got {len(samples)}"
        )
