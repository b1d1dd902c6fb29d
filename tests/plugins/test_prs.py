import itertools
import pickle

import numpy as np
import pytest

from portfolio.generators import generate_bounded_degree, generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf
from portfolio_plugins.sample.batching import generate_batch_sizes
from portfolio_plugins.sample.prs import Prs
from tests.support.direct_sampling import (
    are_models,
    assert_valid_and_repeatable,
    compute_uniformity_p_value,
    draw_samples,
    prepare_sampler,
)

PATH_FORMULA = Cnf.of([[1, 2], [2, 3]])
FORMULAS = [
    PATH_FORMULA,
    Cnf.of([[1], [-1, 2, 3], [-3, -4]]),
    Cnf.of([[variable, variable + 1] for variable in range(1, 11)]),
    Cnf.of([[-variable, variable % 9 + 1, -((variable + 1) % 9 + 1)] for variable in range(1, 10)]),
    *(generate_ksat(10, 14, seed=seed) for seed in range(3)),
    *(generate_bounded_degree(10, 2, 2, seed=seed) for seed in range(3)),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_prs_is_uniform(formula):
    assert compute_uniformity_p_value(formula, draw_samples(prepare_sampler(Prs(), formula), 40_000)) > 0.001


def test_uniformity_check_rejects_resampling_only_violated_clauses():
    rng = np.random.default_rng(0)
    samples = rng.random((40_000, 3)) < 0.5
    while not are_models(PATH_FORMULA, samples).all():
        for columns in ([0, 1], [1, 2]):
            violated = np.flatnonzero(~samples[:, columns].any(axis=1))
            samples[np.ix_(violated, columns)] = rng.random((len(violated), 2)) < 0.5
    assert compute_uniformity_p_value(PATH_FORMULA, samples) < 1e-9


def test_prs_samples_when_rejection_sampling_is_intractable():
    formula = generate_bounded_degree(40_000, 8, 3, intersection=4)
    assert (1 - 2**-8) ** formula.clause_count < 1e-20
    assert not prepare_sampler(Prs(), formula).slow
    assert_valid_and_repeatable(Prs(), formula, sample_count=3)


@pytest.mark.parametrize(
    "formula", [Cnf.of([[1], [-1]]), generate_pigeonhole_cnf(4), generate_ksat(300, 900)]
)
def test_prs_returns_none_when_pilot_run_finds_no_model(formula):
    assert prepare_sampler(Prs(), formula) is None


def test_prs_reports_slow_when_most_variables_are_resampled():
    assert prepare_sampler(Prs(), generate_ksat(20, 50)).slow


def test_prs_requires_projection_to_be_independent_support():
    assert prepare_sampler(Prs(), Cnf.of([[1, 2], [1, 3]]), projection=[1]) is None
    and_gate_formula = Cnf.of([[-1, 2], [-1, 3], [1, -2, -3]])
    samples = draw_samples(prepare_sampler(Prs(), and_gate_formula, projection=[2, 3]), 4000)
    assert np.bincount(samples @ [1, 2]) == pytest.approx([1000] * 4, abs=100)


@pytest.mark.parametrize("protocol", [4, 5])
def test_unpickled_sampler_arrays_stay_read_only_to_avoid_recompilation(protocol):
    sampler = pickle.loads(pickle.dumps(prepare_sampler(Prs(), PATH_FORMULA), protocol))
    assert not any(array.flags.writeable for array in sampler._index)


def test_batch_sizes_grow_and_align_with_quota():
    assert list(itertools.islice(generate_batch_sizes(quota=30, variable_count=10), 5)) == [1, 4, 16, 9, 30]
