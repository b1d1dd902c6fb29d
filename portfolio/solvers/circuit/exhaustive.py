"""Exhaustive simulation of a combinational circuit.

The inputs with the largest fanout cones vary within a row of words. The others form a counter, whose lowest
bits have the smallest cones, and each step recomputes only the gates that depend on the changed bit.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Safe, Safety, Trace
from portfolio.problems.circuit import AigLiterals, Verdict, make_literals, map_literals
from portfolio.solvers.circuit.simulation import (
    Words,
    extract_lane,
    find_lowest_set_bit,
    get_literal_word,
    simulate_gates,
)
from portfolio.transforms.cone import propagate_flags

MAX_INPUTS = 48

_ROW_INPUTS = 11


class ExhaustiveSimulator:
    def __init__(self, problem: Safety) -> None:
        self._problem, circuit = problem, problem.circuit
        supports = np.zeros(circuit.nodes, np.int64)
        supports[1 : circuit.first_gate] = 1 << np.arange(circuit.inputs)
        propagate_flags(circuit.gates, supports)
        supports = supports[circuit.first_gate :]
        order = np.argsort([np.count_nonzero(supports >> index & 1) for index in range(circuit.inputs)])
        self._counter_inputs, self._row_inputs = np.split(order, [max(0, circuit.inputs - _ROW_INPUTS)])
        # For each gate, the lowest counter bit in its support.
        self._lowest_bits = np.full(len(supports), len(self._counter_inputs))
        for bit, index in reversed(list(enumerate(self._counter_inputs))):
            self._lowest_bits[supports >> index & 1 == 1] = bit

    @property
    def step_count(self) -> float:
        """The total number of evaluations of one gate on one input pattern."""
        return float((2.0 ** (self._problem.circuit.inputs - self._lowest_bits)).sum())

    def simulate_all_inputs(self) -> Verdict:
        circuit, order = self._problem.circuit, np.argsort(-self._lowest_bits, kind="stable")
        images = circuit.own_wires()
        images[order + circuit.first_gate] = images[circuit.first_gate :].copy()
        gates = map_literals(images, circuit.gates.reshape(-1, 2)[order].ravel())
        gate_starts = 2 * np.searchsorted(
            -self._lowest_bits[order], -np.arange(len(self._counter_inputs) + 1)
        )
        lanes = np.arange(max(64, 1 << len(self._row_inputs)))
        patterns = np.packbits(
            lanes >> np.arange(len(self._row_inputs))[:, None] & 1, axis=1, bitorder="little"
        )
        values = np.zeros((circuit.nodes, len(lanes) // 64), np.int64)
        values[1 + self._row_inputs] = patterns.view(np.int64)
        lane = _enumerate_inputs(
            gates,
            map_literals(images, self._problem.roots),
            values,
            make_literals(1 + self._counter_inputs),
            gate_starts,
        )
        if lane < 0:
            return Safe()
        return Trace(
            np.zeros(0, np.bool_), extract_lane(values[1 : circuit.first_gate], lane)[None], shortest=True
        )


def simulate_exhaustively(problem: Safety, max_steps: float) -> Verdict | None:
    circuit = problem.circuit
    if circuit.latches or circuit.inputs > MAX_INPUTS:
        return None
    simulator = ExhaustiveSimulator(problem)
    return simulator.simulate_all_inputs() if simulator.step_count <= max_steps else None


@compiled
def _enumerate_inputs(
    gates: AigLiterals,
    roots: AigLiterals,
    values: Words,
    counter_nodes: AigLiterals,
    gate_starts: NDArray[np.intp],
) -> int:
    """Enumerate `counter_nodes` in Gray code order. Return a lane in which all `roots` are true, or -1."""
    for step in range(1 << len(counter_nodes)):
        bit = find_lowest_set_bit(step) if step else len(counter_nodes)
        for word in range(values.shape[1] if step else 0):
            values[counter_nodes[bit], word] ^= -1
        simulate_gates(gates[gate_starts[bit] :], values)
        for word in range(values.shape[1]):
            bad_lanes = -1
            for root in roots:
                bad_lanes &= get_literal_word(values, root, word)
            if bad_lanes:
                return 64 * word + find_lowest_set_bit(bad_lanes)
    return -1
