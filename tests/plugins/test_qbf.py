"""Checks each QBF algorithm and preprocessing step against brute force on random inputs, with no daemon."""

import io
import itertools
import random

import numpy as np
import pytest

from portfolio.engine import Run
from portfolio.engine.qbf_conformance import draw_qcir, draw_qdimacs
from portfolio.formats import Limits
from portfolio.kinds import solve
from portfolio.problems import Cnf, Qbf
from portfolio_plugins.qbf import bdd, engines, preprocess
from portfolio_plugins.qbf.game import build_game
from portfolio_protocol.messages import Params

ENGINES = {engine.name: engine for engine in (*engines.portfolio_engines(), *bdd.portfolio_engines())}


def parse_qbf(text):
    return solve.load_input(io.BytesIO(text), "text", Params().model_dump(), Limits())[0]


@pytest.mark.parametrize("draw", [draw_qdimacs, draw_qcir])
@pytest.mark.parametrize("name", ENGINES)
def test_engine_verdict_and_move_match_brute_force(name, draw):
    rng, verdicts = random.Random(1), []
    for _ in range(250):
        case = draw(rng)
        prepared = parse_qbf(case.text)
        if reply := prepared.solve_trivially() or prepared.solve(ENGINES[name], Run()):
            verdicts.append(is_true := reply.fields["status"] == "sat")
            assert is_true == case.is_true(), case.text.decode()
            assert not reply.frames or case.is_true(np.frombuffer(reply.frames[0], "<i4").tolist()) == is_true
    assert min(verdicts.count(True), verdicts.count(False)) > (5 if name == "duel" else 50)


def compute_truth_table(problem, free_variables):
    """Return the truth value of `problem` under each assignment to `free_variables`."""
    other_variables = [
        variable
        for variable in np.argsort(problem.levels, kind="stable")
        if variable not in free_variables and problem.occurring()[variable]
    ]
    rows = np.zeros((2 ** (len(free_variables) + len(other_variables)), problem.formula.variables), bool)
    rows[:, [*free_variables, *other_variables]] = list(
        itertools.product([False, True], repeat=len(free_variables) + len(other_variables))
    )
    table = np.ones(len(rows), bool)
    for clause in problem.formula.clauses():
        table &= (rows[:, np.abs(np.array(clause, int)) - 1] == (np.array(clause) > 0)).any(axis=1)
    for variable in reversed(other_variables):
        table = (np.all if problem.levels[variable] % 2 else np.any)(table.reshape(-1, 2), axis=1)
    return table.tolist()


@pytest.mark.parametrize(
    "step",
    [
        "reduce_universals",
        "remove_pure_literals",
        "remove_blocked_clauses",
        "move_existentials_inward",
        "eliminate_variables",
        "expand_universal",
    ],
)
def test_preprocessing_step_preserves_truth_under_every_first_move(step):
    rng, changed_count = random.Random(2), 0
    for _ in range(1000):
        if not (prepared := parse_qbf(draw_qdimacs(rng).text)).solve_trivially():
            problem = prepared.problem
            free_variables = np.flatnonzero(problem.levels == problem.levels.min())
            simplified = getattr(preprocess, step)(problem, free_variables)
            assert compute_truth_table(simplified, free_variables) == compute_truth_table(
                problem, free_variables
            )
            changed_count += not (
                np.array_equal(simplified.formula.literals, problem.formula.literals)
                and np.array_equal(simplified.levels, problem.levels)
            )
    assert changed_count > 10


def test_gate_extraction_removes_defined_variables():
    full_definition, one_sided_definition = [[3, -1, -2], [-3, 1], [-3, 2]], [[-5, 3], [-5, 4]]
    problem = Qbf(
        Cnf.of([*full_definition, *one_sided_definition, [5, -4, 6], [-6, 4, 1], [-4, -6, 2]]),
        np.array([1, 1, 2, 2, 2, 2], np.int32),
    )
    assert [len(block) for block in build_game(problem, gates=False).blocks] == [0, 2, 4]
    assert [len(block) for block in build_game(problem, gates=True).blocks] == [0, 2, 1]


def test_duel_learns_strategy_that_copies_inputs():
    """Constant countermoves would take 2 ** 40 iterations."""
    inputs, outputs = (", ".join(f"{letter}{index}" for index in range(40)) for letter in "xy")
    gates = [f"d{index} = xor(x{index}, y{index * 7 % 40})" for index in range(40)]
    text = "\n".join(
        [
            f"forall({inputs})",
            f"exists({outputs})",
            "output(all)",
            *gates,
            f"all = and({inputs.replace('x', 'd')})",
        ]
    )
    assert parse_qbf(text.encode()).solve(ENGINES["duel"], Run()).fields["status"] == "sat"
