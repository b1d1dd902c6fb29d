import itertools
from dataclasses import replace

import numpy as np
import pytest

from portfolio.checks.trace import replay_trace
from portfolio.checks.vacuity import PathLength, measure_longest_path
from portfolio.problems.circuit import UNINITIALISED, Circuit, Trace, make_literals
from portfolio.transforms.builder import Builder


def enumerate_longest_path(circuit, constraints):
    def list_bits(width):
        return [np.array(bits, bool) for bits in itertools.product([0, 1], repeat=width)]

    is_free = circuit.resets == UNINITIALISED
    states = {tuple(np.where(is_free, bits, circuit.resets == 1)) for bits in list_bits(circuit.latches)}
    circuit = replace(circuit, resets=make_literals([UNINITIALISED] * circuit.latches))
    for frame in range(2**circuit.latches + 1):
        rows = [
            replay_trace(
                circuit, Trace(np.array(state), inputs[None]), np.append(constraints, circuit.nexts)
            )[0]
            for state in states
            for inputs in list_bits(circuit.inputs)
        ]
        states = {tuple(row[len(constraints) :]) for row in rows if row[: len(constraints)].all()}
        if not states:
            return PathLength("finite", frame)
    return PathLength("infinite")


def test_random_circuits_agree_with_enumeration():
    rng, kinds = np.random.default_rng(1), set()
    for _ in range(150):
        gates = [rng.integers(2, 2 * node, 2) for node in range(6, 14)]
        circuit = Circuit(
            1,
            make_literals(rng.integers(0, 28, 4)),
            make_literals(rng.integers(0, 3, 4)),
            make_literals(gates),
        )
        constraints = make_literals(rng.integers(2, 28, 2))
        expected = enumerate_longest_path(circuit, constraints)
        assert measure_longest_path(circuit, constraints, None) == expected
        kinds.add((expected.kind, expected.frame_count > 1))
    assert len(kinds) == 3


def build_counter(width, forbidden_value):
    builder, carry, nexts = Builder(0, width), make_literals([1]), []
    for latch in builder.latches:
        nexts.append(builder.add_xor(latch, carry))
        carry = builder.add_and(latch, carry)
    is_forbidden = builder.reduce_and(builder.latches ^ (~forbidden_value >> np.arange(width) & 1))
    return builder.build_circuit(nexts, [0] * width), make_literals([is_forbidden ^ 1])


@pytest.mark.parametrize("frame", [51, 200, 1500])
def test_late_dead_end_is_found(frame):
    assert measure_longest_path(*build_counter(16, frame), None) == PathLength("finite", frame)


def test_distant_dead_end_is_unknown_and_depth_limits_the_search():
    assert measure_longest_path(*build_counter(30, 10**8), None).kind == "unknown"
    assert measure_longest_path(*build_counter(16, 20), 19) == PathLength("unknown", 20)
    assert measure_longest_path(*build_counter(16, 20), 20) == PathLength("finite", 20)
