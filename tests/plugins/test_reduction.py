"""Tests the preprocessing for counters and samplers, and knowledge compilation, against brute force."""

import random

import numpy as np
import pytest

from portfolio.engine import Run
from portfolio.engine.conformance import draw_clauses
from portfolio.problems import Cnf, Counting
from portfolio.solvers.counting.gates import find_circuit
from portfolio.solvers.counting.reduce import compute_count_factor, project_onto_support, reduce_problem
from portfolio.solvers.counting.support import find_defined_variables
from portfolio.solvers.dnnf.bdd import build_bdd
from portfolio.solvers.dnnf.d4 import compile_with_d4
from portfolio.transforms.normalise_counting import normalise_counting
from portfolio_plugins.count.bdd import BddCounter
from portfolio_plugins.sample.simulation import simulate_circuit
from tests.support.direct_sampling import enumerate_models


def draw_gate_clauses(rng, output, candidates):
    inputs = [literal * rng.choice([1, -1]) for literal in rng.sample(candidates, min(len(candidates), 3))]
    if rng.random() < 0.5:
        return [[output, *(-literal for literal in inputs)], *([-output, literal] for literal in inputs)]
    rows = np.array(np.meshgrid(*[[1, -1]] * len(inputs))).reshape(len(inputs), -1).T
    return [[*(row * inputs).tolist(), output * rng.choice([1, -1])] for row in rows]


def generate_problems(problem_count):
    """Yield circuits with a few clauses added and removed, so that only some variables are defined."""
    rng = random.Random(1)
    for _ in range(problem_count):
        variables = rng.sample(range(1, 12), 11)
        clauses = [
            clause
            for index in range(5, 11)
            for clause in draw_gate_clauses(rng, variables[index], variables[:index])
        ]
        clauses = rng.sample(clauses, len(clauses) - rng.randint(0, 3)) + draw_clauses(
            rng, 11, rng.randint(0, 6)
        )
        projection = rng.choice([None, sorted(variables[:5]), sorted(rng.sample(variables, 6))])
        yield normalise_counting(Counting(Cnf.of(clauses), projection)).problem


def enumerate_projected_models(problem):
    return np.unique(enumerate_models(problem.formula)[:, problem.columns], axis=0)


def test_reduction_preserves_model_count():
    reduced_count = 0
    for problem in generate_problems(200):
        reduction = reduce_problem(project_onto_support(problem))
        residual_count = (
            len(enumerate_projected_models(reduction.problem))
            if reduction.known_count is None
            else reduction.known_count
        )
        assert (
            residual_count * compute_count_factor(reduction)
            == len(enumerate_projected_models(problem))
            == BddCounter().solve(problem, Run()).value
        )
        reduced_count += reduction.problem.formula.variables < problem.formula.variables
    assert reduced_count > 150


def test_projection_onto_defined_variables_preserves_count():
    for problem in generate_problems(100):
        assert len(
            enumerate_projected_models(Counting(problem.formula, find_defined_variables(problem)))
        ) == len(enumerate_projected_models(problem))


def test_extracted_gates_match_every_model():
    gate_count = 0
    for problem in generate_problems(200):
        circuit, models = (
            find_circuit(problem.formula, problem.columns + 1),
            enumerate_models(problem.formula),
        )
        values = np.zeros((problem.formula.variables + 1, len(models)), np.uint64)
        values[circuit.inputs] = models.T[circuit.inputs - 1]
        simulate_circuit(circuit.gate_clauses, problem.formula.literals, values)
        assert ((values[circuit.gates] & 1) == models.T[circuit.gates - 1]).all()
        gate_count += len(circuit.gates)
    assert gate_count > 400


def test_gate_extraction_finds_wide_gate():
    wide_gate = Cnf.of([[1000, *range(-999, 0)], *([-1000, literal] for literal in range(1, 1000))])
    assert find_circuit(wide_gate, np.arange(1, 1001)).gates.tolist() == [1000]


@pytest.mark.parametrize(
    "compiler", [compile_with_d4, lambda problem: build_bdd(problem).to_dnnf()], ids=["d4", "bdd"]
)
def test_compiled_dnnf_matches_count_and_marginals(compiler):
    for problem in generate_problems(40):
        if len(models := enumerate_projected_models(problem)):
            dnnf = compiler(problem)
            assert dnnf.compute_weighted_count(problem.chances()).mass * 2 ** len(problem.counted) == len(
                models
            )
            assert dnnf.compute_marginals(problem) == pytest.approx(models.mean(axis=0))
