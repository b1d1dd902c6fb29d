import numpy as np

from portfolio.generators import generate_ksat
from portfolio_plugins.sample.unigen import UniGen
from tests.support.direct_sampling import (
    compute_uniformity_p_value,
    count_model_occurrences,
    draw_samples,
    enumerate_models,
    prepare_sampler,
)


def test_unigen_samples_are_uniform_and_independent():
    formula = generate_ksat(12, 24, seed=1)
    model_count = len(enumerate_models(formula))
    samples = draw_samples(prepare_sampler(UniGen(), formula), 20 * model_count)
    assert model_count > 100
    assert compute_uniformity_p_value(formula, samples) > 1e-3
    # Consecutive samples drawn from one cell without replacement would never be equal.
    assert 8 <= np.count_nonzero((samples[1:] == samples[:-1]).all(axis=1)) <= 36
    assert count_model_occurrences(formula, samples).min() > 0
