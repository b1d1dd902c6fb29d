"""Preprocessing for circuit engines: merge equivalent nodes, hash structurally, and extract the cone."""

from dataclasses import replace

import numpy as np

from portfolio.problems import Safe, Safety, Trace
from portfolio.problems.circuit import (
    UNINITIALISED,
    AigLiterals,
    Circuit,
    InductionTrace,
    Verdict,
    as_literals,
)
from portfolio.problems.cnf import rename_literals
from portfolio.transforms.cone import hash_structurally, reduce_to_cone

_MAX_GATE_VISITS = 5_000_000


class Reduction:
    def __init__(self, original: Safety, equals: AigLiterals) -> None:
        self._original, self._equals = original, equals
        self.problem, self._cone = reduce_to_cone(original.moved(original.circuit.merged(equals), equals))

    def lift_verdict(self, verdict: Verdict) -> Verdict:
        """Map `verdict` to the original problem. A proof includes the equivalences that it assumes."""
        circuit = self._original.circuit
        if isinstance(verdict, Trace):
            return self._cone.lift_trace(verdict, circuit)
        if isinstance(verdict, Safe):
            return Safe(verdict.path and self._cone.lift_trace(verdict.path, circuit))
        images = self._cone.images
        nodes = np.flatnonzero(images >= 0)[::-1]
        origins = np.zeros(self.problem.circuit.nodes + 1, np.int32)
        origins[(images[nodes] >> 1) + 1] = as_literals(2 * nodes + (images[nodes] & 1))
        clauses = rename_literals(verdict.clauses, origins)
        k = max(verdict.k, min(circuit.latches, 1))
        return replace(verdict, k=k, clauses=clauses, equals=self._equals)

    def lift_induction_trace(self, counterexample: InductionTrace) -> InductionTrace:
        """Its first state is arbitrary, so each merged latch must copy its representative."""
        circuit = self._original.circuit
        trace = self._cone.lift_trace(counterexample.trace, circuit)
        representatives = self._equals[circuit.first_latch : circuit.first_gate]
        values = np.concatenate([[False], trace.inputs[0], trace.initial])
        initial = values[representatives >> 1] ^ (representatives & 1 == 1)
        return replace(counterexample, trace=replace(trace, initial=initial))


def find_equivalent_latches(circuit: Circuit) -> AigLiterals:
    """Return the latches that structural hashing proves constant or equivalent, as `Proof.equals`."""
    equals, identity = circuit.own_wires(), circuit.own_wires()
    initialised = np.flatnonzero(circuit.resets != UNINITIALISED)
    # The constant is at index 0, modelled as a latch that is its own next state.
    nodes, signs = np.append(0, initialised + circuit.first_latch), np.append(0, circuit.resets[initialised])
    representatives = np.zeros(len(nodes), np.int64)
    for _ in range(1 + _MAX_GATE_VISITS // (circuit.nodes + 2000)):
        equals[nodes] = 2 * nodes[representatives] + (signs ^ signs[representatives])
        nexts = np.append(0, hash_structurally(circuit.merged(equals))[0].nexts[initialised]) ^ signs
        _, first_members, classes = np.unique(
            representatives << 32 | nexts, return_index=True, return_inverse=True
        )
        if np.array_equal(first_members[classes], representatives):
            return equals
        representatives = first_members[classes]
    return identity
