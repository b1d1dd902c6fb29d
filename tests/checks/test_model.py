import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.checks.model import find_model_error
from portfolio.engine.conformance import satisfies_formula
from portfolio.problems import Cnf
from tests.support.formulas import generate_clauses

pytestmark = pytest.mark.usefixtures("kernel_mode")


@given(
    generate_clauses(5, max_clauses=3),
    generate_clauses(5, max_clauses=2),
    st.lists(st.booleans(), min_size=5, max_size=5),
)
def test_model_check_matches_reference_evaluation(clauses, xors, values):
    true_literals = {variable if value else -variable for variable, value in enumerate(values, 1)}
    error = find_model_error(Cnf.of(clauses, xors, 5), np.array(values))
    assert (error is None) == satisfies_formula(true_literals, clauses, xors)


def test_model_check_reports_falsified_clause_index():
    assert find_model_error(Cnf.of([[1], [2], [-1]]), np.array([True, False])) == "clause 2 is false"


@pytest.mark.parametrize("model", [[True, True], np.ones(1, bool), np.ones(3, bool), np.ones(2, int), None])
def test_model_check_rejects_wrong_shape_or_dtype(model):
    assert "not an array of 2 booleans" in find_model_error(Cnf.of([[1, 2]]), model)


def test_non_canonical_boolean_does_not_satisfy_both_polarities():
    assert find_model_error(Cnf.of([[1], [-1]]), np.array([2], np.uint8).view(bool))
