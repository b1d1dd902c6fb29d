from pysat.solvers import Cadical153

from portfolio.checks.model import find_model_error
from portfolio.problems import Sat, Unsat


def assert_correct_answer(answer, formula):
    with Cadical153() as oracle:
        for clause in formula.clauses():
            oracle.add_clause(clause)
        assert isinstance(answer, Sat if oracle.solve() else Unsat)
    assert isinstance(answer, Unsat) or find_model_error(formula, answer.model) is None
