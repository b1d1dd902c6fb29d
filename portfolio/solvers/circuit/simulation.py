"""Bit-parallel simulation, and random simulation from reset."""

import itertools
from typing import Any

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Safety, Trace
from portfolio.problems.circuit import UNINITIALISED, AigLiterals, Circuit, make_literals
from portfolio.solvers.jit import RngState, advance_xorshift, create_rng_state, force_inline, jit_subroutine

Words = NDArray[np.int64]
"""A row of words for each node. Each bit position (lane) is one simulation run."""

_MAX_TRACE_BITS = 1 << 25


@force_inline
def draw_word(rng_state: RngState) -> Any:
    rng_state[0] = advance_xorshift(rng_state[0])
    return np.int64(rng_state[0] * uint64(0x2545F4914F6CDD1D))


@jit_subroutine
def simulate_gates(gates: AigLiterals, values: Words) -> None:
    """Compute the last rows of `values`, which are the outputs of `gates`."""
    word_count, first_gate = values.shape[1], len(values) - len(gates) // 2
    for gate in range(len(gates) // 2):
        left, right = gates[uint32(2 * gate)], gates[uint32(2 * gate + 1)]
        left_node, right_node, gate_node = uint32(left >> 1), uint32(right >> 1), uint32(first_gate + gate)
        for word in range(uint32(word_count)):
            values[gate_node, word] = (values[left_node, word] ^ -(left & 1)) & (
                values[right_node, word] ^ -(right & 1)
            )


@force_inline
def get_literal_word(values: Words, literal: int, word: int) -> int:
    return int(values[literal >> 1, word] ^ -(literal & 1))


def create_reset_values(circuit: Circuit, word_count: int, rng: np.random.Generator) -> Words:
    values = np.zeros((circuit.nodes, word_count), np.int64)
    random_values = rng.integers(-(2**63), 2**63, (circuit.latches, word_count))
    resets = circuit.resets[:, None]
    values[circuit.first_latch : circuit.first_gate] = np.where(
        resets == UNINITIALISED, random_values, -resets
    )
    return values


def draw_input_biases(input_count: int, rng: np.random.Generator) -> AigLiterals:
    """Reset and enable inputs must be nearly constant for simulation to reach deep states."""
    magnitude, is_biased = rng.choice([0, 2, 4, 7]), rng.random(input_count) < rng.choice([0.3, 1])
    return make_literals(magnitude * is_biased * rng.choice([-1, 1], input_count))


@compiled
def simulate_random_frames(
    gates: AigLiterals,
    nexts: AigLiterals,
    roots: AigLiterals,
    biases: AigLiterals,
    rng_state: RngState,
    values: Words,
    frame_count: int,
    log: Words,
) -> tuple[int, int]:
    """Return the first frame and lane in which all `roots` are true, or (-1, -1).

    A lane that violates a constraint (`roots[1:]`) is stalled for that frame. A non-empty `log`
    receives each frame's inputs, followed by the mask of lanes that satisfy the constraints.
    """
    word_count, input_count = values.shape[1], len(biases)
    state, valid_lanes = np.zeros((len(nexts), word_count), np.int64), np.zeros(word_count, np.int64)
    for frame in range(frame_count):
        for index in range(input_count):
            for word in range(word_count):
                value = draw_word(rng_state)
                for _ in range(abs(biases[index])):
                    value &= draw_word(rng_state)
                values[1 + index, word] = ~value if biases[index] > 0 else value
        simulate_gates(gates, values)
        for word in range(word_count):
            valid_lanes[word] = -1
            for constraint in roots[1:]:
                valid_lanes[word] &= get_literal_word(values, constraint, word)
            for index in range(input_count + 1 if len(log) else 0):
                log[frame * (input_count + 1) + index, word] = (
                    values[1 + index, word] if index < input_count else valid_lanes[word]
                )
            bad_lanes = valid_lanes[word] & get_literal_word(values, roots[0], word)
            if bad_lanes:
                return frame, 64 * word + find_lowest_set_bit(bad_lanes)
        for index in range(len(nexts)):
            for word in range(word_count):
                stalled_bits = values[1 + input_count + index, word] & ~valid_lanes[word]
                state[index, word] = (
                    stalled_bits | get_literal_word(values, nexts[index], word) & valid_lanes[word]
                )
        for index in range(len(nexts)):
            for word in range(word_count):
                values[1 + input_count + index, word] = state[index, word]
    return -1, -1


def find_random_trace(problem: Safety, seed: int) -> Trace:
    """Simulate until a counterexample is found. Path lengths follow a squared ruler sequence."""
    circuit, rng = problem.circuit, np.random.default_rng(seed)
    max_frames = max(1, _MAX_TRACE_BITS // 8 // (circuit.inputs + 1))
    max_frames = max_frames if problem.depth is None else min(max_frames, problem.depth + 1)
    for attempt in itertools.count(1):
        frame_count = min(max_frames, 32 * (attempt & -attempt) ** 2 if circuit.latches else 32)
        word_count = 8 if frame_count <= 512 else 1
        initial_values, rng_state = create_reset_values(circuit, word_count, rng), create_rng_state(rng)
        arguments = circuit.gates, circuit.nexts, problem.roots, draw_input_biases(circuit.inputs, rng)
        frame, lane = simulate_random_frames(
            *arguments, rng_state.copy(), initial_values.copy(), frame_count, initial_values[:0]
        )
        if frame >= 0:
            break
    log = np.zeros(((frame + 1) * (circuit.inputs + 1), word_count), np.int64)
    simulate_random_frames(*arguments, rng_state, initial_values.copy(), frame + 1, log)
    rows = extract_lane(log, lane).reshape(frame + 1, -1)
    return Trace(
        extract_lane(initial_values[circuit.first_latch : circuit.first_gate], lane), rows[rows[:, -1], :-1]
    )


def extract_lane(values: Words, lane: int) -> NDArray[np.bool_]:
    return np.asarray(values[:, lane // 64] >> lane % 64 & 1, np.bool_)


@force_inline
def find_lowest_set_bit(word: int) -> int:
    bit = 0
    while not word >> bit & 1:
        bit += 1
    return bit
