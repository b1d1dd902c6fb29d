import io
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.engine import Run
from portfolio.engine.circuit_conformance import generate_random_circuit
from portfolio.engine.registry import Registry
from portfolio.formats import Limits
from portfolio.formats.aiger import encode_design, read_aiger
from portfolio.problems import Proof, Safety
from portfolio.problems.circuit import make_literals
from portfolio.transforms.cone import reduce_to_cone
from portfolio.transforms.witness_circuit import build_witness_circuit, extract_invariant
from tests.support.certificates import find_violated_conditions


def parse_design(data):
    return read_aiger(io.BytesIO(data), Limits())


def prove_bad_state(design, index, find_proof, facts=()):
    """Return the invariant of `find_proof` on the cone of one bad state, or None if it finds none."""
    circuit, constraints = design.circuit, make_literals([*design.constraints, *facts])
    problem, cone = reduce_to_cone(Safety(circuit, int(design.bads[index]), constraints))
    leaves = make_literals(2 * np.append(1 + cone.inputs, circuit.first_latch + cone.latches))
    proof = find_proof(problem)
    return extract_invariant(problem, proof, leaves) if isinstance(proof, Proof) else None


def check_witness(design, invariants):
    return find_violated_conditions(
        encode_design(design), encode_design(build_witness_circuit(design, invariants))
    )


def is_valid_proof(problem, proof):
    with suppress(InvalidProofError):
        return verify_proof(problem, proof)
    return False


@pytest.mark.parametrize("name", ["ic3", "ic3-inner", "correspondence"])
def test_proof_of_engine_becomes_valid_witness(name):
    engine, witness_count = Registry({}).engines[name], 0
    for seed in range(80):
        design = parse_design(generate_random_circuit(seed).to_aiger())
        if invariant := prove_bad_state(design, 0, lambda problem: engine.solve(problem, Run())):
            assert check_witness(design, [invariant]) == [], seed
            witness_count += 1
    assert witness_count > 20


def test_witness_is_valid_if_proof_is_and_never_for_unsafe_circuit():
    """Random lemmas, k and start reach the history's edge cases, and show that the checker can fail."""
    outcomes = Counter()
    for seed in range(400):
        rng, case = np.random.default_rng(seed), generate_random_circuit(seed)
        design = parse_design(case.to_aiger())
        circuit = design.circuit
        problem = Safety(circuit, int(design.bads[0]), design.constraints)
        lemma = rng.integers(circuit.first_latch + 1, circuit.first_gate + 1, 2) * rng.choice([-1, 1], 2)
        clauses = make_literals([*lemma, 0] * (rng.random() < 0.6))
        proof = Proof(int(rng.integers(1, 5)), clauses, start=int(rng.integers(3)))
        invariant = extract_invariant(problem, proof, circuit.own_wires()[1 : circuit.first_gate])
        is_valid, violations = is_valid_proof(problem, proof), check_witness(design, [invariant])
        assert not (is_valid and violations), seed
        assert violations or case.compute_verdict()[0] != "fail", seed
        outcomes[is_valid, proof.k > 1, proof.start > 0] += 1
    assert len(outcomes) == 8


def test_later_proof_may_assume_earlier_property():
    # Latch 2 stays 0. Latch 4 stays 0 only because latch 2 does, and latch 8 follows it two frames later.
    design = parse_design(b"aag 5 0 4 0 1 3\n2 2\n4 11\n6 4\n8 6\n2\n4\n8\n10 3 5\n")
    invariants = [
        prove_bad_state(design, index, lambda _, k=k: Proof(k), design.bads[:index] ^ 1)
        for index, k in enumerate((1, 1, 2))
    ]
    assert check_witness(design, invariants) == []
    assert "inductive" in check_witness(design, invariants[2:])


def test_encoded_design_is_read_back():
    text = b"aag 4 1 2 1 1 1 1 2 1\n2\n4 8 4\n6 2 1\n8\n9\n3\n1\n2\n4\n5\n6\n7\n8 4 2\ni0 a b\nj1 live\n"
    design, copy = parse_design(text), parse_design(encode_design(parse_design(text)))
    assert repr(copy) == repr(design)
