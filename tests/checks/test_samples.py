import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portfolio.checks.samples import InvalidSampleError, SampleChecker
from portfolio.engine.count_conformance import compute_model_weights
from portfolio.problems import Cnf, Counting
from tests.support.formulas import generate_clauses


@pytest.mark.usefixtures("kernel_mode")
@settings(max_examples=60)
@given(
    generate_clauses(6, min_length=1),
    generate_clauses(6, max_clauses=2, min_length=1),
    st.sets(st.integers(1, 6)),
    st.integers(0, 130),
)
def test_checker_accepts_only_samples_that_extend_to_models(clauses, xors, projection, index):
    projection = sorted(projection)
    checker = SampleChecker(Counting(Cnf.of(clauses, xors, 6), projection))
    valid_samples = [
        [literal > 0 for literal in model]
        for model in compute_model_weights(6, clauses, xors, projection, {})
    ]
    batch = (valid_samples * 130)[:130]
    assert not valid_samples or checker.verify_samples(np.array(batch, bool))
    for candidate in map(list, itertools.product([False, True], repeat=len(projection))):
        if candidate not in valid_samples:
            with pytest.raises(InvalidSampleError):
                checker.verify_samples(np.array([*batch[:index], candidate, *batch[index:]], bool))


def test_checker_returns_false_when_work_budget_is_exceeded(monkeypatch):
    monkeypatch.setattr("portfolio.checks.samples._MAX_GUIDE_MODELS", 0)
    checker, samples = SampleChecker(Counting(Cnf.of([[1, 2]]), [1])), np.zeros((100, 1), bool)
    assert checker.verify_samples(samples)
    monkeypatch.setattr("portfolio.checks.samples._SOLVER_WORK_BUDGET", 70_000)
    assert not checker.verify_samples(samples)
