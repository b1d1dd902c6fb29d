"""Checks DPLL against CaDiCaL, and its branching rules and features against their definitions."""

import random
from collections import Counter

import numpy as np
import pytest

from portfolio.engine.conformance import draw_clauses
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf
from portfolio.solvers.dpll.branching import RULES
from portfolio.solvers.dpll.search import DpllSolver
from portfolio.transforms.normalise import normalise_cnf
from tests.support.oracle import assert_correct_answer


def generate_formulas():
    rng = random.Random(0)
    yield from (Cnf.of([]), Cnf.of([[1], []]), Cnf.of([[1], [-1]]), generate_pigeonhole_cnf(4))
    for seed in range(60):
        yield generate_ksat(40, 170, seed=seed)
        yield normalise_cnf(Cnf.of(draw_clauses(rng, 12, rng.randint(1, 30)))).formula


def get_residual_clauses(solver, formula):
    variables = np.flatnonzero(solver.assignment) + 1
    return list(formula.given(variables * solver.assignment[variables - 1]).clauses())


@pytest.mark.parametrize("rule", RULES)
def test_dpll_agrees_with_cadical_after_restart(rule):
    for formula in generate_formulas():
        solver = DpllSolver(formula, rule)
        solver.run_search(3)
        solver.restart_search()
        assert_correct_answer(solver.run_search(), formula)


def test_dpll_is_correct_with_random_external_decisions():
    rng = random.Random(1)
    for formula in generate_formulas():
        solver = DpllSolver(formula, "dlis")
        while solver.answer is None:
            solver.decide_literal(
                rng.choice([1, -1]) * (rng.choice(np.flatnonzero(solver.assignment == 0)) + 1)
            )
        assert_correct_answer(solver.answer, formula)


@pytest.mark.parametrize("rule", RULES)
def test_seeded_run_is_unchanged_by_pausing_observing_and_suggested_decisions(rule):
    solver = DpllSolver(generate_pigeonhole_cnf(6), rule, seed=5)
    solver.run_search()
    expected_counts = solver.steps, solver.backtracks
    solver.restart_search(5)
    assert (solver.run_search(4), len(solver.observe_steps(3)), solver.steps) == (None, 3, 7)
    while solver.answer is None:
        solver.decide_literal(solver.suggested_literal)
    assert (solver.steps, solver.backtracks) == expected_counts
    assert solver.backtracks == solver.steps + 1


@pytest.mark.parametrize(("rule", "weight"), [("dlis", lambda size: 1), ("jw-os", lambda size: 2**-size)])
def test_scores_and_features_match_definitions(rule, weight):
    formula = generate_ksat(50, 230)
    solver = DpllSolver(formula, rule)
    while solver.answer is None:
        clauses, scores, assignment = get_residual_clauses(solver, formula), Counter(), solver.assignment
        for clause in clauses:
            scores.update(dict.fromkeys(clause, weight(len(clause))))
        assert scores[solver.suggested_literal] == max(scores.values())
        features = dict(zip(DpllSolver.feature_names, solver.observe_steps(1)[0], strict=True))
        length_frequencies = Counter(map(len, clauses))
        assert (features["binary clauses"], features["ternary clauses"], 0) == (
            length_frequencies[2],
            length_frequencies[3],
            length_frequencies[1],
        )
        assert (features["open variables"], features["true variables"]) == (
            sum(assignment == 0),
            sum(assignment > 0),
        )


def test_lookahead_reduces_steps_and_noise_diversifies_decisions():
    formula = generate_ksat(100, 450)
    solvers = [DpllSolver(formula, rule) for rule in RULES]
    assert all(solver.run_search() for solver in solvers)
    assert 3 * solvers[0].steps < min(solvers[1].steps, solvers[2].steps)
    noiseless, noisy = (
        {abs(DpllSolver(formula, seed=seed, noise=noise).suggested_literal) for seed in range(20)}
        for noise in (0, 0.8)
    )
    assert len(noiseless) < len(noisy)


@pytest.mark.parametrize("literal", [0, 1, -1, 4])
def test_decide_rejects_assigned_or_out_of_range_literal(literal):
    with pytest.raises(ValueError, match="expected an unassigned literal"):
        DpllSolver(Cnf.of([[1], [2, 3]]), "dlis").decide_literal(literal)


@pytest.mark.parametrize("options", [{"branching": "vsids"}, {"noise": 2}])
def test_invalid_option_error_names_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DpllSolver(Cnf.of([[1]]), **options)
