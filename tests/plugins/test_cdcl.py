import random

import numpy as np
import pytest
from numba import njit
from pysat.solvers import Cadical153

from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import restrict_domain
from portfolio.solvers.cdcl.search import (
    SATISFIED,
    STEPWISE,
    UNDECIDED,
    UNLIMITED,
    begin_query,
    decide_literal,
    end_query,
    solve_query,
)
from portfolio.solvers.cdcl.state import ORIGINAL, TEMPORARY_RANK, UNASSIGNED, VALUE_TRUE, Solver
from portfolio.solvers.records import allocate_record


@njit
def add_ranked_clause(solver, clause, rank):
    end_query(solver)
    add_clause(solver, clause, rank, ORIGINAL)
    restrict_domain(solver, clause, True)


@njit
def run_query(solver, rank, temporary, assumptions, stepwise):
    begin_query(solver, rank)
    add_clause(solver, temporary, TEMPORARY_RANK, ORIGINAL)
    while True:
        answer = solve_query(solver, assumptions, STEPWISE if stepwise else UNLIMITED)
        if answer != UNDECIDED:
            return answer
        decide_literal(solver, np.argmax(solver.values[: 2 * solver.variable_count] == UNASSIGNED))


def to_aig_literals(clause):
    return np.array([2 * abs(literal) + (literal < 0) for literal in clause], np.int32)


@pytest.mark.parametrize(("variables", "stepwise"), [(12, False), (30, True), (130, False)])
def test_solver_matches_cadical_at_every_rank(variables, stepwise):
    rng, answers = random.Random(variables), set()

    def draw_clause(size):
        return [rng.choice([1, -1]) * variable for variable in rng.sample(range(1, variables + 1), size)]

    for _ in range(6):
        solver = allocate_record(Solver)
        clause_lengths = [1, 2, *[3] * int(4.6 * variables)]
        clauses = [(draw_clause(size), rng.choice([1, 2, 3, *[4] * 20])) for size in clause_lengths]
        for clause, rank in [*clauses, *(([variable, -variable], 4) for variable in range(1, variables + 1))]:
            add_ranked_clause(solver, to_aig_literals(clause), rank)
        for _ in range(15):
            rank = rng.randint(1, 4)
            temporary, assumptions = draw_clause(rng.randint(1, 3)), draw_clause(rng.randint(0, 2))
            active_clauses = [temporary, *(clause for clause, clause_rank in clauses if clause_rank >= rank)]
            satisfiable = (
                run_query(solver, rank, to_aig_literals(temporary), to_aig_literals(assumptions), stepwise)
                == SATISFIED
            )
            answers.add(satisfiable)
            if satisfiable:
                units = [[literal] for literal in assumptions]
                assert all(
                    (solver.values[to_aig_literals(clause)] == VALUE_TRUE).any()
                    for clause in active_clauses + units
                )
            else:
                core = [literal for literal in assumptions if solver.failed[to_aig_literals([literal])[0]]]
                with Cadical153(bootstrap_with=active_clauses) as oracle:
                    assert not oracle.solve(core)
    assert len(answers) == 2
