"""Tests each circuit engine, with its reductions and result checks, against explicit-state search."""

import io
import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.checks.trace import InvalidTraceError, find_first_bad_frame
from portfolio.engine import Run
from portfolio.engine.circuit_conformance import generate_random_circuit
from portfolio.engine.registry import Registry
from portfolio.formats import Limits
from portfolio.formats.aiger import read_aiger
from portfolio.kinds.check import DesignInput
from portfolio.problems import Proof, Safety, Trace
from portfolio.problems.circuit import as_literals, make_literals
from portfolio_protocol.messages import Params
from tests.support.processes import require_dependency

ENGINES = {name: engine for name, engine in Registry({}).engines.items() if engine.task == "circuit"}
IC3_ENGINES = [name for name in ENGINES if name.startswith("ic3")]


def create_goal(data, **params):
    return DesignInput(read_aiger(io.BytesIO(data), Limits()), None, Params(**params).model_dump()).get_goal(
        0
    )


def solve_aiger(name, data, **params):
    return create_goal(data, **params).solve(ENGINES[name], Run()).fields


@pytest.mark.parametrize("name", [*IC3_ENGINES, "pdr"])
def test_prover_matches_explicit_state_search_with_checked_result(name):
    require_dependency(name in ENGINES, "ABC")
    statuses = set()
    for sample in map(generate_random_circuit, range(60 if name == "pdr" else 400)):
        fields = solve_aiger(name, sample.to_aiger())
        assert (fields["status"], fields["checked"]) == (sample.compute_verdict()[0], True), sample
        statuses.add(fields["status"])
    assert statuses >= {"pass", "fail"}


@pytest.mark.parametrize("name", [*IC3_ENGINES, "bmc", "bmc-kissat", "k-induction"])
def test_engine_respects_depth_and_finds_shortest_trace(name):
    for sample in map(generate_random_circuit, range(1000, 1250)):
        status, depth = sample.compute_verdict()
        if status == "fail":
            assert solve_aiger(name, sample.to_aiger(), shortest=True, depth=depth + 3)["depth"] == depth, (
                sample
            )
            if depth:
                assert (
                    solve_aiger(name, sample.to_aiger(), shortest=True, depth=depth - 1)["status"]
                    == "bounded"
                )
        elif status == "pass":
            assert solve_aiger(name, sample.to_aiger(), depth=5)["status"] == "bounded", sample


@pytest.mark.parametrize("name", ["sweep", "simulation"])
def test_engine_solves_combinational_circuits(name):
    for seed in range(300):
        sample = generate_random_circuit(seed, sequential=False)
        assert solve_aiger(name, sample.to_aiger())["status"] == sample.compute_verdict()[0], sample


def test_verify_proof_rejects_random_proofs_of_unsafe_design():
    rng, rejected_count = random.Random(0), 0
    for sample in map(generate_random_circuit, range(300)):
        if sample.compute_verdict()[0] == "fail":
            problem = create_goal(sample.to_aiger()).problem
            identity = problem.circuit.own_wires()
            for _ in range(4):
                equals = make_literals(
                    [
                        rng.randrange(literal) if literal and rng.random() < 0.2 else literal
                        for literal in identity
                    ]
                )
                lemmas = [
                    [*as_literals(make_literals(rng.choices(range(2 * len(identity)), k=2))), 0]
                    for _ in range(2)
                ]
                with pytest.raises(InvalidProofError):
                    verify_proof(
                        problem,
                        Proof(rng.randint(0, 3), make_literals(lemmas), equals, rng.randint(0, 1)),
                    )
                rejected_count += 1
    assert rejected_count > 100


def test_verify_proof_rejects_corrupted_invariant():
    # A zero-initialised shift register whose last latch is the bad-state literal.
    problem = create_goal(b"aag 3 0 3 0 0 1\n2 2\n4 2\n6 4\n6\n").problem
    lemmas = [[-variable, 0] for variable in range(2, 5)]
    assert verify_proof(problem, Proof(1, make_literals(lemmas)))
    for corrupted in (lemmas[:-1], [*lemmas[:-1], [4, 0]], [[9, 0]], [[2]]):
        with pytest.raises(InvalidProofError):
            verify_proof(problem, Proof(1, make_literals(corrupted)))


def test_trace_check_rejects_invalid_trace():
    circuit = read_aiger(io.BytesIO(b"aag 2 1 1 0 0\n2\n4 2\n"), Limits()).circuit
    valid_trace = Trace(np.array([False]), np.array([[True], [False]]))
    assert find_first_bad_frame(circuit, valid_trace, 4, make_literals()) == 1
    for trace, constraints in (
        (replace(valid_trace, initial=np.array([True])), []),
        (replace(valid_trace, inputs=valid_trace.inputs[:1]), []),
        (replace(valid_trace, inputs=valid_trace.inputs.T), []),
        (valid_trace, [3]),
    ):
        with pytest.raises(InvalidTraceError):
            find_first_bad_frame(circuit, trace, 4, make_literals(constraints))


def has_fair_cycle(sample):
    """Whether a fair cycle is reachable, with `sample.bad` as the only justice literal."""
    edges = {}
    pending_states = list(
        itertools.product(*([reset] if reset < 2 else [0, 1] for _, reset in sample.latches))
    )
    while pending_states:
        if (state := pending_states.pop()) not in edges:
            edges[state] = list(sample.iterate_successors(state))
            pending_states += [successor for _, successor in edges[state]]

    def find_reachable_states(start):
        visited, pending_states = set(), [start]
        while pending_states:
            if (state := pending_states.pop()) not in visited:
                visited.add(state)
                pending_states += [successor for _, successor in edges[state]]
        return visited

    return any(
        bad and state in find_reachable_states(successor)
        for state, transitions in edges.items()
        for bad, successor in transitions
    )


def test_liveness_matches_explicit_cycle_search():
    outcomes = set()
    for sample in map(generate_random_circuit, range(200)):
        header, *lines = sample.to_aiger().decode().splitlines()
        del lines[(index := sample.inputs + len(sample.latches))]
        lines.insert(index + len(sample.constraints), f"1\n{sample.bad}")
        data = "\n".join(
            [" ".join([*header.split()[:6], "0", str(len(sample.constraints)), "1"]), *lines, ""]
        )
        outcomes.add(has_failed := solve_aiger("ic3", data.encode())["status"] == "fail")
        assert has_failed == has_fair_cycle(sample), sample
    assert len(outcomes) == 2


def test_bounded_goal_ignores_trace_longer_than_depth():
    goal = create_goal(b"aag 2 0 2 0 0 1\n2 1\n4 2\n4\n", depth=1)
    unbounded = Safety(goal.problem.circuit, goal.problem.bad)
    assert goal._check_answer(ENGINES["ic3"].solve(unbounded, Run())) is None
