import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.engine import Run
from portfolio.engine.registry import NoEngineError
from portfolio.generators import generate_bounded_degree, generate_permutations, generate_pigeonhole_cnf
from portfolio.problems import Cnf, Counting
from portfolio_plugins.count.approxcount import ApproxCount, select_literal
from portfolio_plugins.count.conditioning import condition_on_literal
from tests.support.direct_sampling import enumerate_models
from tests.support.formulas import generate_clauses

UNDERCONSTRAINED = generate_bounded_degree(16, 4, 3)


def estimate_count(formula, projection=None, seed=0, **options):
    count_result = ApproxCount().solve(Counting(formula, projection), Run(seed, options))
    assert not count_result.exact
    return count_result.value


def test_approxcount_estimates_permutation_count():
    assert estimate_count(generate_permutations(8, 4), samples=600) == pytest.approx(
        math.perm(8, 4), rel=0.25
    )


@pytest.mark.parametrize("sampler", ["samplesat", "prs", "glauber", "projected-glauber"])
def test_approxcount_supports_each_sampler(sampler):
    assert estimate_count(UNDERCONSTRAINED, sampler=sampler) == pytest.approx(
        len(enumerate_models(UNDERCONSTRAINED)), rel=0.25
    )


def test_approxcount_estimates_projected_count():
    formula_with_and_gate = UNDERCONSTRAINED.with_clauses([[-17, 1], [-17, 2], [17, -1, -2], [18, 19]])
    assert estimate_count(formula_with_and_gate, range(1, 17)) == pytest.approx(
        len(enumerate_models(UNDERCONSTRAINED)), rel=0.25
    )


def test_approxcount_doubles_count_per_free_variable():
    assert estimate_count(Cnf.of([range(1, 201)])) == pytest.approx(2**200, rel=0.15)


def test_approxcount_enumerates_small_counts():
    assert (estimate_count(generate_pigeonhole_cnf(3)), estimate_count(generate_pigeonhole_cnf(3, 3))) == (
        0,
        6,
    )


def test_approxcount_is_deterministic_per_seed():
    assert (
        estimate_count(UNDERCONSTRAINED, samples=50)
        == estimate_count(UNDERCONSTRAINED, samples=50)
        != estimate_count(UNDERCONSTRAINED, seed=1, samples=50)
    )


def test_approxcount_returns_none_when_sampler_fails():
    assert ApproxCount().solve(Counting(generate_permutations(8, 4)), Run(options={"sampler": "prs"})) is None


def test_approxcount_rejects_non_sampler_engine():
    with pytest.raises(NoEngineError, match="kissat"):
        estimate_count(UNDERCONSTRAINED, sampler="kissat")


def test_select_literal_has_no_selection_bias():
    uniform_samples = np.random.default_rng(0).random((4000, 40, 1)) < 0.5
    assert np.mean([float(1 / select_literal(samples)[2]) for samples in uniform_samples]) == pytest.approx(
        2, abs=0.03
    )


@given(generate_clauses(6, min_length=1), st.integers(-6, 6).filter(bool))
def test_conditioning_preserves_models_satisfying_literal(clauses, literal):
    formula = Cnf.of(clauses, variables=6)
    conditioned_problem = condition_on_literal(Counting(formula), literal)
    expected = {
        tuple(model[conditioned_problem.columns])
        for model in enumerate_models(formula.with_clauses([[literal]]))
    }
    if [] in conditioned_problem.formula.clauses():
        assert not expected
    else:
        models = enumerate_models(conditioned_problem.formula.with_clauses([[1, -1]]))
        assert {tuple(model[conditioned_problem.columns]) for model in models} == expected
