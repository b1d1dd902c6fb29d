from collections import Counter

import pytest

from portfolio.engine.conformance import is_satisfiable
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf, shuffle_formula


def test_random_ksat_clauses_are_uniformly_distributed():
    clause_frequencies = Counter(frozenset(clause) for clause in generate_ksat(5, 40_000).clauses())
    assert len(clause_frequencies) == 10 * 2**3
    chi_square = sum((frequency - 500) ** 2 / 500 for frequency in clause_frequencies.values())
    assert chi_square < 125  # The critical value at significance 0.001 for 79 degrees of freedom.


def test_random_ksat_is_deterministic_per_seed():
    first_output, same_seed_output, other_seed_output = (
        list(generate_ksat(20, 30, seed=seed).clauses()) for seed in (1, 1, 2)
    )
    assert first_output == same_seed_output != other_seed_output


@pytest.mark.parametrize(("holes", "pigeons"), [(1, 2), (2, 2), (2, 3), (3, 3), (3, 4), (3, 1)])
def test_pigeonhole_is_sat_iff_pigeons_do_not_exceed_holes(holes, pigeons):
    for formula in (
        generate_pigeonhole_cnf(holes, pigeons),
        shuffle_formula(generate_pigeonhole_cnf(holes, pigeons)),
    ):
        assert is_satisfiable(formula.variables, list(formula.clauses()), []) == (pigeons <= holes)


def test_shuffle_changes_clauses_and_preserves_lengths():
    original_formula = generate_pigeonhole_cnf(4)
    assert list(shuffle_formula(original_formula).clauses()) != list(original_formula.clauses())
    assert sorted(shuffle_formula(original_formula).clause_lengths()) == sorted(
        original_formula.clause_lengths()
    )
