import numpy as np
import pytest

from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf, Unsat
from portfolio_plugins.sample import cmsgen
from portfolio_plugins.sample.cmsgen import CmsGen
from tests.support.direct_sampling import (
    assert_valid_and_repeatable,
    compute_uniformity_p_value,
    count_model_occurrences,
    draw_samples,
    prepare_sampler,
)

pytest.importorskip("pycmsgen")


def test_cmsgen_samples_are_valid_and_reproducible():
    assert_valid_and_repeatable(CmsGen(), generate_ksat(100, 380))


def test_cmsgen_first_sample_depends_on_seed():
    sampler = prepare_sampler(CmsGen(), generate_ksat(100, 300))
    assert len({draw_samples(sampler, 1, seed).tobytes() for seed in range(10)}) == 10


def test_cmsgen_covers_all_models_non_uniformly():
    formula = Cnf.of([[-1, variable] for variable in range(2, 7)])
    samples = draw_samples(prepare_sampler(CmsGen(), formula), 3000)
    assert count_model_occurrences(formula, samples).all()
    assert compute_uniformity_p_value(formula, samples) < 1e-9


def test_cmsgen_projection_selects_columns():
    formula = generate_ksat(20, 40)
    full_samples, projected_samples = (
        draw_samples(prepare_sampler(CmsGen(), formula, projection), 20) for projection in (None, [2, 20])
    )
    assert np.array_equal(full_samples[:, [1, 19]], projected_samples)


def test_cmsgen_returns_unsat_for_unsatisfiable_formula():
    assert prepare_sampler(CmsGen(), generate_pigeonhole_cnf(4)) == Unsat()


def test_cmsgen_is_not_registered_without_pycmsgen(monkeypatch):
    monkeypatch.setattr(cmsgen, "find_spec", lambda name: None)
    assert cmsgen.portfolio_engines() == []
