import itertools

import numpy as np
import pytest
from hypothesis import given

from portfolio.engine.conformance import is_satisfiable, satisfies_formula
from portfolio.problems import Cnf
from portfolio.transforms.normalise import normalise_cnf
from tests.support.formulas import EASY, generate_clauses

pytestmark = pytest.mark.usefixtures("kernel_mode")


def to_literal_set(values):
    return {variable if value else -variable for variable, value in enumerate(values, 1)}


@given(
    generate_clauses(7, max_clauses=6, min_length=1) | generate_clauses(7, max_clauses=3),
    generate_clauses(7, max_clauses=3),
)
def test_normalise_preserves_models(clauses, xors):
    normalised = normalise_cnf(Cnf.of(clauses, xors, 7))
    if normalised.refuted:
        assert not is_satisfiable(7, clauses, xors)
        return
    formula = normalised.formula
    for constraint in (*formula.clauses(), *formula.xors()):
        assert 0 < len(constraint) == len(set(map(abs, constraint)))
    for values in itertools.product([False, True], repeat=formula.variables):
        restored = to_literal_set(normalised.restore_model(np.array(values, bool)))
        is_satisfied = satisfies_formula(
            to_literal_set(values), list(formula.clauses()), list(formula.xors())
        )
        assert is_satisfied == satisfies_formula(restored, clauses, xors)


def test_normalise_renumbers_sparse_variables():
    normalised = normalise_cnf(Cnf.of([[10**6, -5]]))
    assert (normalised.formula.variables, list(normalised.formula.clauses())) == (2, [[2, -1]])


def test_normalise_does_not_copy_normalised_formula():
    assert normalise_cnf(EASY).formula.literals is EASY.literals
