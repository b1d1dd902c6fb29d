"""Joint engines against explicit state enumeration, on designs in which some assertions fail."""

import io
import itertools
from dataclasses import replace

import numpy as np
import pytest

from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.engine import Run
from portfolio.formats import Limits
from portfolio.kinds.base import RejectedError
from portfolio.kinds.check import load_input
from portfolio.problems import Circuit, Proof, Safety
from portfolio.problems.circuit import make_literals
from portfolio.solvers.circuit import induction
from portfolio_plugins.circuit.engines import portfolio_engines
from portfolio_protocol.messages import Params
from tests.support.designs import generate_design

ENGINES = {engine.name: engine for engine in portfolio_engines()}


def solve_group(engine, design, **params):
    loaded, _ = load_input(io.BytesIO(design), "text", vars(Params(**params)), Limits())
    verdicts = {}
    run = Run(options=engine.options, report_depth=lambda depth: bounds.append((depth, set(verdicts))))
    bounds = []
    for indices, answer in loaded.solve_group(range(loaded.property_count), [], engine, run):
        assert verdicts.keys().isdisjoint(indices)
        verdicts |= dict.fromkeys(indices, answer.fields)
    return verdicts, bounds


@pytest.mark.parametrize("name", ["ic3", "ic3-inner", "ic3-abstract"])
def test_ic3_gives_every_property_its_own_checked_verdict(name):
    for seed in range(100):
        design, expected = generate_design(seed)
        verdicts, _ = solve_group(ENGINES[name], design, shortest=True)
        assert [
            (verdicts[index]["status"], verdicts[index].get("depth")) for index in range(6)
        ] == expected, seed
        assert all(verdict["checked"] for verdict in verdicts.values())


@pytest.mark.parametrize("name", ["k-induction", "bmc", "ic3"])
def test_bounded_verdicts_and_reported_depths(name):
    for seed, depth in zip(range(200, 350), itertools.cycle([0, 1, 2, 5, 20]), strict=False):
        design, expected = generate_design(seed)
        verdicts, bounds = solve_group(ENGINES[name], design, depth=depth, shortest=True)
        failing_frames = [frame if frame is not None and frame <= depth else None for _, frame in expected]
        assert [verdicts[index].get("depth") for index in range(6)] == failing_frames, seed
        for safe_depth, decided in bounds:
            assert all(
                frame is None or frame > safe_depth or index in decided
                for index, frame in enumerate(failing_frames)
            )


@pytest.mark.parametrize("alternating_ticks", [0, 10**9])
def test_induction_never_rests_on_a_failing_property(monkeypatch, alternating_ticks):
    monkeypatch.setattr(induction, "_ALTERNATING_TICKS", alternating_ticks)
    mixed_count = 0
    for seed in range(400, 520):
        design, expected = generate_design(seed)
        verdicts, _ = solve_group(ENGINES["k-induction"], design)
        for index, verdict in verdicts.items():
            assert (verdict["status"], verdict.get("depth"), verdict["checked"]) == (
                *expected[index],
                True,
            ), seed
        mixed_count += {"pass", "fail"} <= {verdict["status"] for verdict in verdicts.values()}
    assert mixed_count > 20


def test_checker_rejects_a_depth_that_is_too_small_or_an_unlisted_assumption():
    # Three latches rotate, so each is false if the one before it was.
    ring = Circuit(0, make_literals([4, 6, 2]), make_literals([0, 0, 0]), make_literals())
    problem = Safety(ring, 2, members=make_literals([2, 4]))
    assert verify_proof(problem, Proof(2, depths=make_literals([1, 2])))
    for depths in ([1, 1], [0, 2], [2, 1], [1, 3], [1]):
        with pytest.raises(InvalidProofError):
            verify_proof(problem, Proof(2, depths=make_literals(depths)))
    with pytest.raises(InvalidProofError):
        verify_proof(replace(problem, members=make_literals([2])), Proof(1))
    late_failure = replace(ring, resets=make_literals([0, 0, 1]))
    with pytest.raises(InvalidProofError, match="base case"):
        verify_proof(replace(problem, circuit=late_failure), Proof(2, depths=make_literals([1, 2])))


def test_proof_that_assumes_an_open_member_is_rejected():
    class Circular(type(ENGINES["bmc"])):
        def solve_jointly(self, problem, run):
            yield [0], Proof(1, depths=np.ones(1, np.int32))

    with pytest.raises(RejectedError, match="inductive step"):
        solve_group(Circular("circular", 1, 0), b"aag 2 0 2 0 0 2\n2 4\n4 1\n2\n4\n")
