"""The tests that every counter must pass. See `portfolio.engine.conformance` for usage."""

import math
import random
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import pytest

from portfolio.client import Client, Options
from portfolio.engine.conformance import (
    TIMEOUT_SECONDS,
    Clauses,
    Conformance,
    draw_clauses,
    enumerate_models,
    to_dimacs,
)
from portfolio.engine.planted import PlantedFormula, plant_few_models, plant_many_models

Weights = dict[int, Fraction]
"""Maps a literal to its weight."""

_WEIGHTS = ["0", "1", "1", "1/3", "0.7", "0.001", "25"]


class CountingCase(NamedTuple):
    text: bytes
    weighted: bool
    models: dict[tuple[int, ...], Fraction]
    """Maps each model, projected on the counted variables, to its weight. Zero weights are omitted."""


def compute_model_weights(
    variable_count: int, clauses: Clauses, xors: Clauses, projection: list[int], weights: Weights
) -> dict[tuple[int, ...], Fraction]:
    """Return the nonzero weight of each model projected on `projection`, by brute force."""
    projected_models = {
        tuple(model[variable - 1] for variable in sorted(projection))
        for model in enumerate_models(variable_count, clauses, xors)
    }
    model_weights = {
        model: Fraction(math.prod(weights.get(literal, 1) for literal in model)) for model in projected_models
    }
    return {model: weight for model, weight in sorted(model_weights.items()) if weight}


def generate_counting_case(rng: random.Random, accepts: list[str], max_variables: int) -> CountingCase:
    variable_count = rng.randint(1, max_variables)
    clauses = draw_clauses(rng, variable_count, rng.randint(1, 2 * variable_count))
    xors = draw_clauses(rng, variable_count, rng.choice([0, 0, 0, 2]))
    projection, annotations = list(range(1, variable_count + 1)), ""
    if "projection" in accepts and rng.random() < 0.5:
        projection = rng.sample(projection, rng.randint(0, variable_count))
        annotations += f"c p show {' '.join(map(str, [*projection, 0]))}\n"
    weights: Weights = {}
    if "weights" in accepts and rng.random() < 0.5:
        weight_choices = [*_WEIGHTS, "-2"] if "negative-weights" in accepts else _WEIGHTS
        weighted_variables = rng.sample(range(1, variable_count + 1), rng.randint(1, variable_count))
        weights = {
            sign * variable: Fraction(rng.choice(weight_choices))
            for variable in weighted_variables
            for sign in (1, -1)
        }
        annotations += "".join(f"c p weight {literal} {weight} 0\n" for literal, weight in weights.items())
    text = to_dimacs(variable_count, clauses, xors) + annotations.encode()
    return CountingCase(
        text, bool(weights), compute_model_weights(variable_count, clauses, xors, projection, weights)
    )


class CountConformance(Conformance):
    """The engine may return unknown on individual cases, but must answer at least one."""

    def test_engine_matches_brute_force(self, client: Client, engine_description: dict[str, Any]) -> None:
        rng, answer_count = random.Random(4), 0
        for _ in range(self.rounds):
            case = generate_counting_case(rng, engine_description["accepts"], 10)
            options: Options = {
                "engines": [self.engine],
                "timeout": TIMEOUT_SECONDS,
                "guarantee": engine_description["guarantee"],
            }
            options["delta"] = 0.001 if engine_description["guarantee"] == "pac" else None
            options["marginals"] = (
                "marginals" in engine_description["accepts"]
                and b" -2 0" not in case.text
                and rng.random() < 0.5
            )
            result, expected = client.count(case.text, **options), sum(case.models.values(), Fraction())
            context = f"expected {expected}, got {result.to_json()} on\n{case.text.decode()}"
            assert {attempt["outcome"] for attempt in result.attempts} <= {"answered", "gave-up"}, context
            assert result.status in ("counted", "unknown"), context
            if result.count is None:
                continue
            answer_count += result.engine == self.engine
            actual = Fraction(Decimal(result.count))
            if result.guarantee == "exact":
                assert abs(actual - expected) <= (abs(expected) / 10**12 if case.weighted else 0), context
            else:
                error_factor = 1.8 if result.guarantee == "pac" else 4
                assert expected / error_factor <= actual <= expected * error_factor, context
            assert (result.marginals is not None) == bool(options["marginals"] and expected), context
            for variable, marginal in (result.marginals or {}).items():
                true_weight = sum(weight for model, weight in case.models.items() if variable in model)
                assert abs(marginal - Fraction(true_weight) / expected) < 1e-9, context
        assert answer_count

    @pytest.mark.parametrize("plant_formula", [plant_few_models, plant_many_models])
    def test_engine_is_sound_on_hard_instance(
        self,
        client: Client,
        engine_description: dict[str, Any],
        plant_formula: Callable[[], tuple[PlantedFormula, int]],
    ) -> None:
        (formula, expected), guarantee = plant_formula(), engine_description["guarantee"]
        options = self.make_hard_options()
        options |= {"guarantee": guarantee, "delta": 0.001 if guarantee == "pac" else None}
        result = client.count(to_dimacs(*formula, []), **options)
        self.assert_correct_or_unanswered(result, "counted")
        if result.count is not None:
            ratio = Fraction(int(result.count), expected)
            max_ratio = {"exact": 1, "pac": 1.8}.get(result.guarantee or "", math.inf)
            context = f"expected {expected}, got {result.count} with guarantee={result.guarantee}"
            assert ratio > 0, context
            assert max(ratio, 1 / ratio) <= max_ratio, context
