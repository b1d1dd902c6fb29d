import sys

import numba  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from portfolio.problems import Cnf
from portfolio.problems.fingerprint import compute_fingerprint
from tests.support.formulas import EASY, generate_clauses

SECRET = bytes(range(200, 216))
FORMULAS = st.tuples(
    generate_clauses(2, max_clauses=2), generate_clauses(2, max_clauses=1), st.integers(2, 3)
)


def canonicalise_formula(clauses, xors, variables):
    return sorted(map(sorted, clauses)), sorted(map(sorted, xors)), variables


@given(st.lists(FORMULAS, max_size=40))
def test_fingerprint_distinguishes_formulas(formulas):
    contents = {repr(canonicalise_formula(*formula)) for formula in formulas}
    assert len({compute_fingerprint(Cnf.of(*formula), SECRET) for formula in formulas}) == len(contents)


@given(generate_clauses(9), st.randoms())
def test_fingerprint_ignores_clause_and_literal_order(clauses, rng):
    reordered = [rng.sample(clause, len(clause)) for clause in rng.sample(clauses, len(clauses))]
    assert compute_fingerprint(Cnf.of(clauses), SECRET) == compute_fingerprint(Cnf.of(reordered), SECRET)


def test_fingerprint_depends_on_clause_membership():
    assert compute_fingerprint(Cnf.of([[1, 2], [3, 4]]), SECRET) != compute_fingerprint(
        Cnf.of([[1, 3], [2, 4]]), SECRET
    )


def test_fingerprint_matches_between_compiled_and_interpreted_kernels(monkeypatch):
    compiled_fingerprint = compute_fingerprint(EASY, SECRET)
    monkeypatch.delitem(sys.modules, "numba")
    assert compute_fingerprint(EASY, SECRET) == compiled_fingerprint != compute_fingerprint(EASY, bytes(16))
