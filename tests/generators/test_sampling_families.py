import itertools
import math

import numpy as np
import pytest

from portfolio.generators import generate_bounded_degree, generate_permutations
from tests.support.direct_sampling import enumerate_models


@pytest.mark.parametrize(("variable_count", "intersection"), [(60, 1), (60, 3), (64, 3), (6, 6)])
def test_bounded_degree_respects_degree_and_intersection(variable_count, intersection):
    formula = generate_bounded_degree(variable_count, 6, 4, intersection)
    clauses = [{abs(literal) for literal in clause} for clause in formula.clauses()]
    assert [len(clause) for clause in clauses] == [6] * (variable_count // 6 * 4)
    assert np.bincount(np.abs(formula.literals))[1:].max() == 4
    intersection_sizes = {
        len(left_clause & right_clause) for left_clause, right_clause in itertools.combinations(clauses, 2)
    }
    assert min(intersection_sizes - {0}) == intersection


def test_bounded_degree_is_deterministic_per_seed():
    first_output, same_seed_output, other_seed_output = (
        list(generate_bounded_degree(20, 4, 2, seed=seed).clauses()) for seed in (1, 1, 2)
    )
    assert first_output == same_seed_output != other_seed_output


@pytest.mark.parametrize(("k", "intersection", "expected_message"), [(11, 1, "distinct"), (4, 3, "divide")])
def test_bounded_degree_rejects_invalid_arguments(k, intersection, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        generate_bounded_degree(10, k, 2, intersection)


@pytest.mark.parametrize(("item_count", "position_count"), [(1, 1), (4, 1), (4, 3), (3, 3), (2, 3)])
def test_permutations_model_count_matches_closed_form(item_count, position_count):
    assert len(enumerate_models(generate_permutations(item_count, position_count))) == math.perm(
        item_count, position_count
    )
