import numpy as np
import pytest

from portfolio.generators import generate_bounded_degree, generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf, Counting, Unsat
from portfolio.problems.clause_index import ClauseIndex
from portfolio_plugins.sample.glauber import Glauber, GlauberSampler
from portfolio_plugins.sample.marking import MARKED_FRACTION, UNMARKED_FRACTION, mark_variables
from portfolio_plugins.sample.projected_glauber import ProjectedGlauber, check_theorem_condition
from tests.support.direct_sampling import (
    assert_valid_and_repeatable,
    compute_uniformity_p_value,
    count_model_occurrences,
    draw_samples,
    make_disconnected_formula,
    prepare_sampler,
)

FOR_BOTH_ENGINES = pytest.mark.parametrize("engine", [Glauber(), ProjectedGlauber()])
MIXED_WIDTH_FORMULA = Cnf.of([[1, 2, 3, 4], [-1, -2, 5], [-3, 6, 7, -8], [-5, 8], [2, -4, -6, -7, 8], [9]])


@FOR_BOTH_ENGINES
def test_glauber_samples_are_valid_and_reproducible(engine):
    assert_valid_and_repeatable(engine, generate_bounded_degree(400, 20, 10))


@FOR_BOTH_ENGINES
@pytest.mark.parametrize(
    "formula", [MIXED_WIDTH_FORMULA, generate_bounded_degree(8, 4, 3), Cnf.of([[1], [2, 3]])]
)
def test_glauber_is_uniform_on_rapidly_mixing_formulas(engine, formula):
    assert compute_uniformity_p_value(formula, draw_samples(prepare_sampler(engine, formula), 10_000)) > 0.001


@FOR_BOTH_ENGINES
def test_glauber_projection_selects_columns(engine):
    full_samples, projected_samples = (
        draw_samples(prepare_sampler(engine, MIXED_WIDTH_FORMULA, projection), 20)
        for projection in (None, [2, 5])
    )
    assert np.array_equal(full_samples[:, [1, 4]], projected_samples)


def test_only_projected_glauber_mixes_on_disconnected_models():
    formula = make_disconnected_formula(6)
    assert not draw_samples(GlauberSampler(Counting(formula), np.zeros(6, np.bool_), steps=100), 500).any()
    assert not count_model_occurrences(formula, draw_samples(prepare_sampler(Glauber(), formula), 5000)).all()
    projected_sampler = prepare_sampler(ProjectedGlauber(), formula)
    projected_sampler.start = np.zeros(6, np.bool_)
    assert projected_sampler.marks.any()
    assert compute_uniformity_p_value(formula, draw_samples(projected_sampler, 5000)) > 0.001


def test_glauber_terminates_on_unsatisfiable_formula():
    assert prepare_sampler(Glauber(), generate_pigeonhole_cnf(4)) == Unsat()
    assert prepare_sampler(ProjectedGlauber(), generate_pigeonhole_cnf(4)) is None


@pytest.mark.parametrize(
    "formula",
    [
        generate_bounded_degree(4000, 20, 10),
        generate_bounded_degree(2400, 240, 2),
        generate_ksat(300, 600),
        MIXED_WIDTH_FORMULA,
    ],
)
def test_marking_meets_both_fractions_per_clause(formula):
    marked_mask = mark_variables(ClauseIndex.from_cnf(formula), np.random.default_rng(0))
    for clause in formula.clauses():
        marked_count = marked_mask[np.abs(clause) - 1].sum()
        assert marked_count >= int(MARKED_FRACTION * len(clause))
        assert len(clause) - marked_count >= max(1, int(UNMARKED_FRACTION * len(clause)))


def test_marking_returns_none_when_infeasible():
    all_units_formula = Cnf.of([range(1, 10), *([variable] for variable in range(1, 10))])
    assert mark_variables(ClauseIndex.from_cnf(all_units_formula), np.random.default_rng(0)) is None


def test_components_stay_within_limit_on_large_formula():
    sampler = prepare_sampler(ProjectedGlauber(), generate_bounded_degree(50_000, 20, 10), component=100)
    assert len(draw_samples(sampler, 2)) == 2


@pytest.mark.parametrize(("component", "retries"), [(1, 1000), (1000, 1)])
def test_projected_glauber_yields_no_sample_at_limit(component, retries):
    formula = generate_bounded_degree(2000, 10, 4)
    assert prepare_sampler(ProjectedGlauber(), formula, component=component, retries=retries) is None
    sampler = prepare_sampler(ProjectedGlauber(), formula)
    sampler.limits = component, retries
    assert list(sampler.draw(np.random.default_rng(0))) == []


def test_pilot_run_accepts_only_productive_samplers():
    samplers = [prepare_sampler(ProjectedGlauber(), generate_ksat(14, 36, seed=seed)) for seed in range(8)]
    assert None in samplers
    assert {len(draw_samples(sampler, 30)) for sampler in samplers if sampler} == {30}


def test_projected_glauber_reports_theorem_condition():
    facts = prepare_sampler(ProjectedGlauber(), generate_bounded_degree(476, 238, 2)).facts
    assert facts == {"theorem_condition": {"met": True, "k": 238, "d": 2, "least_k": 238}}
    assert not check_theorem_condition(generate_bounded_degree(474, 237, 2))["met"]


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"retries": 0}, {"component": -1}])
def test_projected_glauber_rejects_invalid_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        prepare_sampler(ProjectedGlauber(), MIXED_WIDTH_FORMULA, **options)
