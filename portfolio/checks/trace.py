"""Replays a trace, one gate at a time."""

import numpy as np
from numpy.typing import NDArray

from portfolio.checks.diagnostics import describe_array
from portfolio.kernel import kernel
from portfolio.problems.circuit import UNINITIALISED, AigLiterals, Bits, Circuit, Trace, make_literals

Words = NDArray[np.signedinteger]
"""Each bit position is one simulation run."""


class InvalidTraceError(Exception):
    pass


def replay_trace(circuit: Circuit, trace: Trace, watched: AigLiterals) -> Bits:
    """Return the values of the `watched` literals, with a row for each frame."""
    initial, inputs = trace.initial, trace.inputs
    if not all(isinstance(array, np.ndarray) and array.dtype == np.bool_ for array in (initial, inputs)):
        raise InvalidTraceError(
            "expected trace.initial and trace.inputs to be boolean arrays, "
            f"got initial={describe_array(initial)}, inputs={describe_array(inputs)}"
        )
    if initial.shape != (circuit.latches,) or inputs.shape[1:] != (circuit.inputs,) or not len(inputs):
        raise InvalidTraceError(
            f"expected trace shapes ({circuit.latches},) and (frames >= 1, {circuit.inputs}), "
            f"got {initial.shape} and {inputs.shape}"
        )
    if ((circuit.resets != UNINITIALISED) & (circuit.resets != initial)).any():
        latch_index = np.argmax((circuit.resets != UNINITIALISED) & (circuit.resets != initial))
        raise InvalidTraceError(
            "trace.initial does not match the latches' reset values: "
            f"expected {circuit.resets[latch_index]} for latch {latch_index}, got {int(initial[latch_index])}"
        )
    return simulate_runs(circuit, -initial.astype(np.int8), -inputs.astype(np.int8), watched).astype(np.bool_)


def simulate_runs(circuit: Circuit, initial: Words, inputs: Words, watched: AigLiterals) -> Words:
    """Simulate many runs bit-parallel, without validating `initial` or `inputs`."""
    outputs = np.empty((len(inputs), len(watched)), inputs.dtype)
    values = np.zeros(circuit.nodes, inputs.dtype)
    flat_inputs, state = inputs.ravel(), initial.copy()
    _simulate_frames(
        circuit.gates, circuit.nexts, len(inputs), flat_inputs, state, values, watched, outputs.reshape(-1)
    )
    return outputs


def find_first_bad_frame(
    circuit: Circuit, trace: Trace, bad: int | AigLiterals, constraints: AigLiterals
) -> int:
    """`bad` may be several literals, of which one must be true."""
    values = replay_trace(circuit, trace, np.append(constraints, make_literals(bad)))
    constraint_values, bad_values = np.split(values, [len(constraints)], axis=1)
    is_bad_frame = bad_values.any(axis=1) & np.logical_and.accumulate(constraint_values.all(axis=1))
    if not is_bad_frame.any():
        raise InvalidTraceError(
            f"the trace reaches no bad state while the constraints hold ({len(values)} frames)"
        )
    return int(is_bad_frame.argmax())


@kernel
def _simulate_frames(
    gates: AigLiterals,
    nexts: AigLiterals,
    frame_count: int,
    flat_inputs: Words,
    state: Words,
    values: Words,
    watched: AigLiterals,
    outputs: Words,
) -> None:
    def get_value(literal: int) -> int:
        return int(values[literal >> 1] ^ -(literal & 1))

    input_count = len(flat_inputs) // frame_count
    for frame in range(frame_count):
        for index in range(input_count):
            values[1 + index] = flat_inputs[frame * input_count + index]
        for index in range(len(state)):
            values[1 + input_count + index] = state[index]
        for gate in range(len(gates) // 2):
            values[1 + input_count + len(state) + gate] = get_value(gates[2 * gate]) & get_value(
                gates[2 * gate + 1]
            )
        for index in range(len(watched)):
            outputs[frame * len(watched) + index] = get_value(watched[index])
        for index in range(len(state)):
            state[index] = get_value(nexts[index])
