"""Checks each specialist against CaDiCaL, on formulas with planted structure and on mutations of them."""

import functools
import itertools
import random

import numpy as np
import pytest

from portfolio.checks.model import find_model_error
from portfolio.engine import Cubes, Setting
from portfolio.engine.registry import Registry
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf, generate_tseitin, shuffle_formula
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.cutoffs import generate_luby_sequence
from portfolio.transforms.normalise import normalise_cnf
from portfolio_plugins.sat.addition import add_variables
from portfolio_plugins.sat.implied import add_implied_clauses
from tests.support.formulas import encode_dimacs, is_model
from tests.support.oracle import assert_correct_answer


def draw_literals(rng, variable_count, size):
    return [rng.choice([1, -1]) * variable for variable in rng.sample(range(1, variable_count + 1), size)]


def generate_two_sat(rng):
    return [draw_literals(rng, 12, rng.choice([1, *[2] * 20])) for _ in range(rng.randint(5, 30))]


def generate_horn(rng):
    sign = rng.choice([1, -1])
    bodies = (rng.sample(range(1, 9), rng.choice([1, 1, 2, 2, 3])) for _ in range(rng.randint(5, 20)))
    return [
        [sign * head * rng.choice([1, 1, 1, -1]), *(-sign * variable for variable in tail_literals)]
        for head, *tail_literals in bodies
    ]


def generate_parity(rng):
    return list(generate_tseitin(rng.randint(6, 14), 4, rng.random() < 0.5, rng.randrange(999)).clauses())


def generate_pigeonhole(rng):
    return list(generate_pigeonhole_cnf(holes := rng.randint(2, 5), holes + rng.randint(0, 1)).clauses())


def generate_symmetric_formula(rng):
    """Random clauses, closed under a random signed permutation."""
    images = dict(zip(range(1, 9), draw_literals(rng, 8, 8), strict=True))
    images |= {-variable: -image for variable, image in images.items()}
    clauses = {frozenset(draw_literals(rng, 8, rng.choice([2, 3, 3]))) for _ in range(rng.randint(2, 6))}
    while (
        mapped_clauses := {frozenset(images[literal] for literal in clause) for clause in clauses}
    ) - clauses:
        clauses |= mapped_clauses
    return sorted(map(sorted, clauses))


def generate_circuit(rng):
    clauses = []
    for gate in range(7, 30):
        operands = draw_literals(rng, gate - 1, rng.choice([2, 2, 3]))
        if rng.random() < 0.5:
            clauses += [
                [gate, *(-literal for literal in operands)],
                *([-gate, literal] for literal in operands),
            ]
        else:
            for signs in itertools.product([1, -1], repeat=len(operands)):
                clauses.append([*(np.array(signs) * operands).tolist(), gate * rng.choice([1, -1])])
    return clauses + [draw_literals(rng, 29, rng.randint(1, 2)) for _ in range(rng.randint(1, 6))]


def generate_random_cnf(rng):
    return [draw_literals(rng, 30, rng.choice([2, *[3] * 12, 5])) for _ in range(rng.randint(90, 140))]


def mutate_clauses(rng, clauses):
    index, variable_count = (
        rng.randrange(len(clauses)),
        max(abs(literal) for clause in clauses for literal in clause),
    )
    first_literal, *tail_literals = clauses[index]
    replacement = rng.choice(
        [
            [],
            [[-first_literal, *tail_literals]],
            [[first_literal, *tail_literals, *draw_literals(rng, variable_count, 1)]],
            [clauses[0]],
        ]
    )
    return clauses[:index] + replacement + clauses[index + 1 :]


@functools.cache
def get_registry(name, *options):
    return Registry({name: Setting(options=dict(options))})


def solve_with_engine(name, formula, **options):
    registry = get_registry(name, *options.items())
    answer = registry.engines[name].solve(formula, run := registry.make_run(name))
    if not isinstance(answer, Cubes):
        return answer
    cube_results = [answer.conquer(formula, index, run) for index in range(len(answer))]
    return next((cube_result for cube_result in cube_results if isinstance(cube_result, Sat)), Unsat())


@pytest.mark.parametrize(
    ("name", "family", "options"),
    [
        ("two-sat", generate_two_sat, {}),
        ("horn", generate_horn, {}),
        ("gauss", generate_parity, {}),
        ("cardinality", generate_pigeonhole, {}),
        ("symmetry", generate_pigeonhole, {}),
        ("symmetry", generate_symmetric_formula, {"then": "minisat"}),
        ("symmetry", generate_parity, {}),
        ("symmetry", generate_symmetric_formula, {"then": "bva"}),
        ("bva", generate_pigeonhole, {"then": "cubes"}),
        ("bva", generate_pigeonhole, {"then": "cadical"}),
        ("circuit", generate_circuit, {}),
        ("circuit", generate_circuit, {"steps": 0}),
        ("circuit", generate_two_sat, {}),
        ("lookahead", generate_random_cnf, {}),
        ("lookahead", generate_circuit, {}),
        ("cubes", generate_random_cnf, {"depth": 2, "then": "minisat"}),
    ],
)
def test_specialist_agrees_with_cadical(name, family, options):
    unsat_count = 0
    for seed in range(100):
        clauses = family(rng := random.Random(seed))
        formula = Cnf.of(mutate_clauses(rng, clauses) if seed % 2 else clauses)
        formula = normalise_cnf(
            formula if family is generate_horn else shuffle_formula(formula, seed)
        ).formula
        if answer := solve_with_engine(name, formula, **options):
            assert_correct_answer(answer, formula)
            unsat_count += isinstance(answer, Unsat)
    assert unsat_count >= 5


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("cardinality", generate_pigeonhole_cnf(20)),
        ("symmetry", generate_pigeonhole_cnf(14)),
        ("gauss", generate_tseitin(1000)),
        ("gauss", generate_tseitin(1002, 6)),
    ],
)
def test_specialist_refutes_formula_hard_for_resolution(name, formula):
    assert solve_with_engine(name, shuffle_formula(formula)) == Unsat()


def test_variable_addition_reduces_clause_count():
    assert (
        add_variables(generate_pigeonhole_cnf(12)).clause_count < generate_pigeonhole_cnf(12).clause_count / 2
    )


def test_implied_clauses_are_entailed_and_span_long_chains():
    chain = Cnf.of([[-variable, variable + 1] for variable in range(1, 200)])
    added_clauses = list(add_implied_clauses(chain, 1, 0).clauses())[199:]
    assert all(-min(clause) < max(clause) for clause in added_clauses)
    assert max(map(sum, added_clauses)) > 50


def test_survey_propagation_solves_near_threshold():
    formula = generate_ksat(10_000, 41_800)
    assert not find_model_error(formula, solve_with_engine("survey", formula).model)


@pytest.mark.parametrize("restarts", ["fixed", "luby"])
def test_walksat_finds_model_with_restarts(restarts):
    formula = generate_ksat(100, 380)
    assert not find_model_error(
        formula, solve_with_engine("walksat", formula, restarts=restarts, cutoff=1).model
    )
    assert list(itertools.islice(generate_luby_sequence(), 15)) == [
        1,
        1,
        2,
        1,
        1,
        2,
        4,
        1,
        1,
        2,
        1,
        1,
        2,
        4,
        8,
    ]


def test_cubes_engine_solves_through_daemon(client):
    unsat_formula, sat_formula = generate_pigeonhole_cnf(7), generate_pigeonhole_cnf(12, 12)
    assert client.solve(encode_dimacs(unsat_formula), engines=["cubes"], timeout=100).status == "unsat"
    assert is_model(
        client.solve(encode_dimacs(sat_formula), engines=["cubes"], timeout=100).model, sat_formula
    )


def test_lookahead_satisfies_long_clauses():
    formula = Cnf.of([range(1, 301), range(301, 601)])
    assert not find_model_error(formula, solve_with_engine("lookahead", formula).model)


def test_engine_version_and_enabled_depend_on_delegate():
    def describe_symmetry_engine(**settings):
        return next(
            engine for engine in Registry(settings).describe_engines() if engine["name"] == "symmetry"
        )

    assert (
        describe_symmetry_engine()["version"]
        != describe_symmetry_engine(kissat=Setting(options={"phase": 0}))["version"]
    )
    assert not describe_symmetry_engine(kissat=Setting(enabled=False))["enabled"]
    assert not describe_symmetry_engine(symmetry=Setting(options={"then": "symmetry"}))["enabled"]
