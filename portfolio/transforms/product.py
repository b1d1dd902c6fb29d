"""The product of two circuits, as a miter that starts where their comparison does.

The frames before the comparison, such as a reset sequence, are unrolled into the logic of the start state
(temporal decomposition, by Case, Mony, Baumgartner and Kanzelman). The miter therefore has no constraint and
no uninitialised latch, and registers that agree only after a reset are equivalent from its frame 0 on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from portfolio.problems.circuit import (
    FALSE,
    TRUE,
    UNINITIALISED,
    AigLiterals,
    Circuit,
    Design,
    Trace,
    make_literals,
    map_literals,
)
from portfolio.problems.miter import Miter
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import hash_structurally, reduce_to_cone


class Matching(NamedTuple):
    """Each field has two arrays of corresponding indices, one for each design."""

    inputs: Sequence[AigLiterals]
    outputs: Sequence[AigLiterals]
    latches: Sequence[AigLiterals]
    """Uninitialised latches that start equal."""


class Prefix(NamedTuple):
    """The first `frame_count` frames, in which outputs are not compared."""

    frame_count: int
    resets: AigLiterals
    """Input literals of the first design that are true in the first `reset_frames` frames."""

    reset_frames: int


class Product:
    def __init__(self, designs: Sequence[Design], matching: Matching, prefix: Prefix) -> None:
        first, second = (design.circuit for design in designs)
        self._prefix, self._latch_split = prefix, [first.latches]
        # Unmatched inputs are undefined values, which are independent in the two circuits.
        self._columns = np.split(np.arange(first.inputs + second.inputs), [first.inputs])
        self._columns[1][matching.inputs[1]] = matching.inputs[0]
        self._start_sources = np.arange(first.latches + second.latches)
        """For each latch, the latch whose free initial value it takes."""

        self._start_sources[first.latches + matching.latches[1]] = matching.latches[0]
        self._circuit, differs = self._build_product(designs, matching.outputs)
        self._folded, bad = self._fold_prefix(differs)
        self.miter, self._cone = reduce_to_cone(Miter(self._folded, bad))

        is_read = np.isin(np.arange(self._folded.inputs), self._cone.inputs)
        inputs, start_values, prefix_inputs = self._split_inputs(is_read)
        is_read_input = inputs | prefix_inputs.any(axis=0)
        self.has_undefined_values = bool(np.delete(is_read_input, matching.inputs[0]).any())
        self.reads_start_value = np.split(start_values, self._latch_split)
        """For each design's latches, whether the miter reads a free initial value. A pair has the first's."""

    def lift_trace(self, trace: Trace) -> list[Trace]:
        """Convert a trace of `miter` to a trace of each design, which includes the prefix."""
        rows, resets = self._cone.lift_trace(trace, self._folded).inputs, self._circuit.resets
        _, start_values, prefix_inputs = self._split_inputs(rows[0])
        initial = np.where(resets == UNINITIALISED, start_values[self._start_sources], resets == TRUE)
        inputs = np.vstack([self._force_resets(prefix_inputs), rows[:, : self._circuit.inputs]])
        return [
            Trace(side_initial, inputs[:, columns])
            for side_initial, columns in zip(np.split(initial, self._latch_split), self._columns, strict=True)
        ]

    def _build_product(
        self, designs: Sequence[Design], outputs: Sequence[AigLiterals]
    ) -> tuple[Circuit, AigLiterals]:
        """Return the two circuits on shared inputs, and the literal that is true if an output differs."""
        builder = Builder(sum(map(len, self._columns)), len(self._start_sources))
        nexts, output_literals = [], []
        for design, columns, latches, indices in zip(
            designs, self._columns, np.split(builder.latches, self._latch_split), outputs, strict=True
        ):
            images = builder.instantiate_circuit(design.circuit, builder.inputs[columns], latches)
            nexts.append(map_literals(images, design.circuit.nexts))
            output_literals.append(map_literals(images, design.outputs[indices]))
        differs = make_literals(builder.reduce_or(builder.add_xor(*output_literals)))
        resets = np.concatenate([design.circuit.resets for design in designs])
        return builder.build_circuit(np.concatenate(nexts), resets), differs

    def _unroll_prefix(self) -> tuple[Circuit, AigLiterals]:
        """Return a combinational circuit, and each latch's literal in it after the prefix."""
        circuit = self._circuit
        builder = Builder(circuit.inputs + circuit.latches + self._prefix.frame_count * circuit.inputs)
        _, start_values, prefix_inputs = self._split_inputs(builder.inputs)
        state = np.where(circuit.resets == UNINITIALISED, start_values[self._start_sources], circuit.resets)
        for inputs in self._force_resets(prefix_inputs):
            state = map_literals(builder.instantiate_circuit(circuit, inputs, state), circuit.nexts)
        unrolled, images = hash_structurally(builder.build_circuit())
        return unrolled, map_literals(images, state)

    def _fold_prefix(self, differs: AigLiterals) -> tuple[Circuit, int]:
        """A latch that is constant after the prefix resets to that value. Frame 0 bypasses any other."""
        circuit, (unrolled, start_state) = self._circuit, self._unroll_prefix()
        builder = Builder(unrolled.inputs, circuit.latches + 1)
        start_state = map_literals(builder.append_circuit(unrolled), start_state)
        state, has_started, is_variable = builder.latches[:-1].copy(), builder.latches[-1], start_state > TRUE
        state[is_variable] = builder.add_mux(has_started, state[is_variable], start_state[is_variable])
        images = builder.instantiate_circuit(circuit, builder.inputs[: circuit.inputs], state)
        folded = builder.build_circuit(
            np.append(map_literals(images, circuit.nexts), TRUE),
            np.append(np.where(is_variable, FALSE, start_state), FALSE),
        )
        return folded, int(map_literals(images, differs)[0])

    def _split_inputs(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the current inputs, the free initial values, and a row of inputs for each prefix frame."""
        circuit = self._circuit
        inputs, start_values, rest = np.split(row, [circuit.inputs, circuit.inputs + circuit.latches])
        return inputs, start_values, rest.reshape(self._prefix.frame_count, circuit.inputs)

    def _force_resets(self, prefix_inputs: np.ndarray) -> np.ndarray:
        """`prefix_inputs` has either literals or values: the constant literals are also 0 and 1."""
        forced, resets = prefix_inputs.copy(), self._prefix.resets
        forced[: self._prefix.reset_frames, (resets >> 1) - 1] = TRUE ^ (resets & 1)
        return forced
