"""Checks the Latin square solver against CaDiCaL, on shuffled and mutated encodings."""

import itertools
import random

import numpy as np
import pytest

from portfolio.generators import generate_ksat, generate_pigeonhole_cnf, shuffle_formula
from portfolio.generators.quasigroup import (
    HOLE,
    encode_square,
    generate_qcp,
    generate_qwh,
    sample_latin_square,
)
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.quasigroup.search import BrelazSolver
from portfolio.solvers.quasigroup.structure import recover_structure
from tests.support.oracle import assert_correct_answer


def observe_root_features(formula):
    return dict(
        zip(BrelazSolver.feature_names, BrelazSolver.from_formula(formula).observe_steps(1)[0], strict=True)
    )


def test_solver_agrees_with_cadical_on_shuffled_squares():
    outcomes = set()
    for seed in range(60):
        order = 5 + seed % 9
        formula = shuffle_formula(generate_qcp(order, order**2 * 3 // 5 - seed % 3 * order // 2, seed), seed)
        solver = BrelazSolver.from_formula(formula, seed)
        solver.run_search(2)
        solver.restart_search()
        assert_correct_answer(solver.run_search(), formula)
        outcomes.add(type(solver.answer))
    assert outcomes == {Sat, Unsat}


def test_solver_agrees_with_cadical_when_backtracking():
    """Random placements are forbidden, so that about half of the instances are unsatisfiable."""
    rng, empty_formula, outcomes = np.random.default_rng(0), encode_square(np.full((8, 8), HOLE)), set()
    for _ in range(25):
        formula = empty_formula.with_clauses(-1 - np.flatnonzero(rng.random(8**3) < 0.43)[:, None])
        solver = BrelazSolver.from_formula(formula)
        assert_correct_answer(solver.run_search(), formula)
        outcomes.add((type(solver.answer), solver.backtracks > 3))
    assert outcomes >= {(Sat, True), (Unsat, True)}


@pytest.mark.parametrize(("order", "holes"), [(1, 1), (2, 4), (5, 0), (5, 25), (12, 30), (12, 70), (20, 150)])
def test_solver_completes_qwh_instances(order, holes):
    formula = shuffle_formula(generate_qwh(order, holes, balanced=False), holes)
    assert_correct_answer(BrelazSolver.from_formula(formula).run_search(), formula)


def test_solver_accepts_full_encoding_with_unit_clauses():
    square = sample_latin_square(8, random.Random(0))
    unit_clauses = [[1 + 8 * cell + int(square.flat[cell])] for cell in range(0, 64, 3)]
    formula = shuffle_formula(encode_square(np.full((8, 8), HOLE)).with_clauses(unit_clauses))
    assert_correct_answer(BrelazSolver.from_formula(formula).run_search(), formula)


def test_features_are_invariant_under_shuffling():
    formula = generate_qwh(15, 120)
    original_features, shuffled_features = (
        observe_root_features(formula),
        observe_root_features(shuffle_formula(formula)),
    )
    for name in ("open cells", "variance of domain sizes", "cells tied for the choice"):
        assert original_features[name] == pytest.approx(shuffled_features[name])


def test_empty_square_has_expected_features():
    features = observe_root_features(shuffle_formula(encode_square(np.full((6, 6), HOLE))))
    assert (features["open cells"], features["mean domain size"]) == (36, 6)
    assert features["chosen cell's open neighbours"] == 10
    assert (features["cells tied for the choice"], features["variance of open cells across symbols"]) == (
        36,
        0,
    )


def test_all_different_filtering_matches_brute_force():
    """The oracle enumerates every permutation of every line, up to a fixed point."""
    rng, filtered_count = random.Random(0), 0
    for _ in range(12):
        cube = np.eye(5, dtype=np.bool_)[sample_latin_square(5, rng)]
        cube |= np.reshape([rng.random() < 0.45 for _ in range(125)], cube.shape)
        formula = encode_square(np.full((5, 5), HOLE)).with_clauses(
            [[-1 - index] for index in np.flatnonzero(~cube)]
        )
        permutation_matrices, previous_count = (
            np.eye(5, dtype=np.bool_)[list(itertools.permutations(range(5)))],
            None,
        )
        while cube.sum() != previous_count:
            previous_count = cube.sum()
            for line in (line for axis in range(3) for line in np.moveaxis(cube, axis, 0)):
                line[:] = permutation_matrices[(permutation_matrices <= line).all(axis=(1, 2))].any(axis=0)
        if len(features := BrelazSolver.from_formula(formula).observe_steps(1)):
            cells, mean = (
                features[0, BrelazSolver.feature_names.index(name)]
                for name in ("open cells", "mean domain size")
            )
            assert cells * mean + 25 - cells == pytest.approx(cube.sum())
            filtered_count += cells * mean < len(recover_structure(formula).placements)
        else:
            assert cube.sum() == 25
    assert filtered_count


def test_seeded_run_is_reproducible_across_pauses():
    solver = BrelazSolver.from_formula(generate_qwh(20, 180), seed=3)
    expected = solver.observe_steps(10_000)
    solver.restart_search(3)
    solver.run_search(2)
    assert np.array_equal(solver.observe_steps(10_000), expected[2:])
    solver.restart_search(4)
    assert not np.array_equal(solver.observe_steps(10_000), expected)


def test_solver_rejects_other_formulas_and_is_sound_on_mutated_encodings():
    assert [
        BrelazSolver.from_formula(other_formula)
        for other_formula in (generate_ksat(30, 100), generate_pigeonhole_cnf(4))
    ] == [
        None,
        None,
    ]
    rng, clauses = random.Random(0), list(encode_square(np.full((3, 3), HOLE)).clauses())
    for index in range(0, len(clauses), 5):
        assert BrelazSolver.from_formula(Cnf.of(clauses[:index] + clauses[index + 1 :])) is None
        extra_clause = [
            rng.choice([1, -1]) * variable for variable in rng.sample(range(1, 28), rng.randint(1, 3))
        ]
        if solver := BrelazSolver.from_formula(formula := Cnf.of([*clauses, extra_clause])):
            assert_correct_answer(solver.run_search(), formula)
