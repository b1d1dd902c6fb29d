import random

import numpy as np
import pytest

from portfolio.checks.lrat import InvalidRefutationError, verify_refutation
from portfolio.formats.lrat import convert_lrat_to_text
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf
from tests.support.formulas import EASY, encode_dimacs

UNSAT_FORMULA = Cnf.of([[1, 2], [1, -2], [-1, 2], [-1, -2, -2]])


def encode_binary_lrat(text):
    def encode_varint(token):
        value = 2 * abs(int(token)) + (int(token) < 0)
        groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
        return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])

    lines = [line.split() for line in text.replace(";", "\n").splitlines()]
    encoded_parts = [
        b"d" + b"".join(map(encode_varint, tokens[2:]))
        if tokens[1] == "d"
        else b"a" + b"".join(map(encode_varint, tokens))
        for tokens in lines
    ]
    return np.frombuffer(b"".join(encoded_parts), np.uint8)


@pytest.mark.usefixtures("kernel_mode")
@pytest.mark.parametrize(
    ("proof", "valid"),
    [
        ("5 1 0 1 2 0; 5 d 1 2 0; 6 0 5 3 4 0", True),
        ("5 3 -1 0 0; 6 -3 1 0 -5 0; 7 1 0 1 2 0; 8 0 7 3 4 0", True),
        ("5 1 0 -3 1 -4 2 0; 6 0 5 3 4 0", True),
        ("5 1 0 -3 1 0; 6 0 5 3 4 0", False),
        ("5 1 0 -3 1 -3 1 0; 6 0 5 3 4 0", False),
        ("5 1 0 -3 -4 2 0; 6 0 5 3 4 0", False),
        ("5 1 0 -1 2 -3 1 0; 6 0 5 3 4 0", False),
        ("5 3 0 0; 6 -3 0 0; 7 0 5 6 0", False),
        ("5 1 0 1 0; 6 0 5 3 4 0", False),
        ("5 1 0 1 2 0; 5 d 3 0; 6 0 5 3 4 0", False),
        ("5 1 0 1 2 0", False),
        ("5 0 0", False),
        ("5 0 5 0", False),
        ("4 1 0 1 2 0; 6 0 4 3 0", False),
        ("5 99999999 0 0", False),
        ("5 0 99999999999 0", False),
    ],
)
def test_verify_refutation_accepts_only_valid_proofs(proof, valid):
    if valid:
        assert verify_refutation(UNSAT_FORMULA, encode_binary_lrat(proof)) == len(encode_binary_lrat(proof))
    else:
        with pytest.raises(InvalidRefutationError):
            verify_refutation(UNSAT_FORMULA, encode_binary_lrat(proof))


def test_verify_refutation_rejects_mutated_proofs_of_satisfiable_formula(client):
    formula, rng = generate_pigeonhole_cnf(5), random.Random(0)
    proof = np.frombuffer(client.solve(encode_dimacs(formula), proof=True).proof, np.uint8)
    assert verify_refutation(formula, proof)
    for _ in range(300):
        # `formula` is minimally unsatisfiable, so weakening any clause makes it satisfiable.
        clauses = list(formula.clauses())
        rng.choice(clauses).append(formula.variables + 1)
        corrupted = proof[: rng.choice([None, None, rng.randrange(1, len(proof))])].copy()
        corrupted[rng.choices(range(len(corrupted)), k=rng.randint(0, 3))] = rng.randrange(256)
        with pytest.raises(InvalidRefutationError):
            verify_refutation(Cnf.of(clauses), corrupted)


@pytest.mark.parametrize(
    "formula",
    [
        generate_pigeonhole_cnf(8),
        generate_ksat(120, 600),
        Cnf.of([[1, -1], [900], [2, 2, -900], [-2]]),
        Cnf.of([[1], []]),
    ],
)
def test_solve_writes_valid_proof_of_input_formula(daemon, tmp_path, formula):
    exit_code, result = daemon.run_command(
        "solve", "-", "--proof", tmp_path / "proof", stdin=encode_dimacs(formula)
    )
    assert (exit_code, result["checked"]) == (20, True)
    proof = encode_binary_lrat((tmp_path / "proof").read_text())
    assert verify_refutation(formula, proof)
    assert b"".join(convert_lrat_to_text(proof.tobytes())) == (tmp_path / "proof").read_bytes()


def test_certify_requires_proof_for_unsat(client):
    unsat_dimacs = encode_dimacs(generate_pigeonhole_cnf(5))
    assert not client.solve(unsat_dimacs).checked
    assert client.solve(unsat_dimacs, certify=True).checked
    assert client.solve(unsat_dimacs, certify=True, engines=["kissat"]).status == "unknown"
    assert client.solve(encode_dimacs(EASY), certify=True, engines=["kissat"]).status == "sat"
    for text in (b"x1 2 0\n", b"p cnf 1 1\na 1 0\n1 0\n", b"p inccnf\n1 0\na -1 0\n"):
        assert "only plain clauses" in client.solve(text, certify=True).message
