import io

from hypothesis import strategies as st

from portfolio.formats.dimacs import write_dimacs
from portfolio.generators import generate_ksat


def encode_dimacs(formula):
    file = io.BytesIO()
    write_dimacs(formula, file)
    return file.getvalue()


def is_model(model, formula):
    true_literals = set(model)
    is_complete = [abs(literal) for literal in model] == list(range(1, formula.variables + 1))
    return is_complete and all(true_literals.intersection(clause) for clause in formula.clauses())


def generate_clauses(variable_count, max_clauses=12, min_length=0):
    literal = st.integers(-variable_count, variable_count).filter(bool)
    return st.lists(st.lists(literal, min_size=min_length, max_size=5), max_size=max_clauses)


EASY = generate_ksat(40, 120)
LARGE = generate_ksat(60_000, 150_000)
"""Also easy, but large enough to be uploaded in several chunks."""

INTRACTABLE = encode_dimacs(generate_ksat(1000, 4500))
"""Unsatisfiable random 3-SAT that no engine solves within a test timeout."""
