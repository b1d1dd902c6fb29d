import numpy as np
import pytest

from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf
from portfolio_plugins.sample.samplesat import SampleSat
from tests.support.direct_sampling import (
    assert_valid_and_repeatable,
    compute_uniformity_p_value,
    count_model_occurrences,
    draw_samples,
    prepare_sampler,
)

CONNECTED = Cnf.of([[1, 2], [2, 3], [3, 4], [-4, 5]])


def test_samplesat_samples_are_valid_and_reproducible():
    assert_valid_and_repeatable(SampleSat(), generate_ksat(100, 380))


def test_annealing_removes_walksat_bias():
    assert (
        compute_uniformity_p_value(
            CONNECTED, draw_samples(prepare_sampler(SampleSat(), CONNECTED, walk=1), 5000)
        )
        < 1e-9
    )
    assert (
        compute_uniformity_p_value(CONNECTED, draw_samples(prepare_sampler(SampleSat(), CONNECTED), 5000))
        > 0.001
    )


def test_samplesat_covers_disconnected_models():
    formula = generate_pigeonhole_cnf(3, 3)
    assert (
        count_model_occurrences(formula, draw_samples(prepare_sampler(SampleSat(), formula), 300)).min() > 20
    )


def test_samplesat_projection_selects_columns():
    full_samples, projected_samples = (
        draw_samples(prepare_sampler(SampleSat(), CONNECTED, projection), 20) for projection in (None, [2, 5])
    )
    assert np.array_equal(full_samples[:, [1, 4]], projected_samples)


def test_samplesat_returns_none_for_unsatisfiable_formula():
    assert prepare_sampler(SampleSat(), generate_pigeonhole_cnf(4)) is None


@pytest.mark.parametrize("options", [{"walk": 2}, {"temperature": 0}, {"linger": -1}, {"heat": 1}])
def test_samplesat_rejects_invalid_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        prepare_sampler(SampleSat(), CONNECTED, **options)
