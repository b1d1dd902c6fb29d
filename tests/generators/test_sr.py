import numpy as np
import pycryptosat
import pytest

from portfolio.generators.sr import generate_sr


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("variable_count", [1, 2, 5, 30])
def test_sr_pair_differs_in_one_literal_and_in_satisfiability(variable_count, binary):
    for seed in range(5):
        pair = [generate_sr(variable_count, satisfiable, seed, binary) for satisfiable in (False, True)]
        assert np.count_nonzero(pair[0].literals != pair[1].literals) == 1
        for satisfiable, formula in enumerate(pair):
            solver = pycryptosat.Solver()
            solver.add_clauses(list(formula.clauses()))
            assert solver.solve()[0] == satisfiable
            assert formula.variables == variable_count
            assert all(len(set(map(abs, clause))) == len(clause) for clause in formula.clauses())


def test_sr_sizes_match_published_values():
    """The published sizes for SR(30) are 300 ± 33 clauses and 1,480 ± 175 literals."""
    lengths = [generate_sr(30, seed=seed).clause_lengths() for seed in range(40)]
    assert np.mean([len(clause_lengths) for clause_lengths in lengths]) == pytest.approx(300, rel=0.07)
    assert np.mean([clause_lengths.sum() for clause_lengths in lengths]) == pytest.approx(1480, rel=0.07)
    assert min(map(min, lengths)) == 3
    assert generate_sr(30, binary=True).clause_lengths().min() == 2


def test_sr_is_deterministic_per_seed():
    first_output, same_seed_output, other_seed_output = (
        generate_sr(20, seed=seed).literals.tolist() for seed in (1, 1, 2)
    )
    assert first_output == same_seed_output != other_seed_output


@pytest.mark.parametrize(("variable_count", "seed"), [(0, 0), (-3, 0), (2**31, 0), (5, -1)])
def test_sr_rejects_invalid_arguments(variable_count, seed):
    with pytest.raises(ValueError, match=r"variable_count|negative"):
        generate_sr(variable_count, seed=seed)
