"""Witness circuits in Certifaiger's format (Yu, Froleyks, Biere and Heljanko).

A witness circuit has the model's inputs, latches and constraints, and a property that is 1-inductive and
implies the model's. To make a k-inductive invariant 1-inductive, extra latches hold a history of the last
frames. The property says that this history is a path on which the invariant holds, and that it starts in a
reset state unless it is full. The base case then covers the next frame or, for a full history, the step does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from portfolio.problems.circuit import (
    FALSE,
    TRUE,
    UNINITIALISED,
    AigLiterals,
    Circuit,
    Design,
    Proof,
    Safety,
    make_literals,
    map_literals,
)
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import extract_cone, hash_structurally


class Invariant(NamedTuple):
    """What a `Proof` claims of one frame, as combinational logic on the model's inputs and latches."""

    leaves: AigLiterals
    """The model's literal of each input of `gates`. They include all that the proof depends on."""

    gates: AigLiterals
    claims: AigLiterals
    """Two literals: one that holds in every frame, and one that holds from frame `start` on."""

    k: int
    start: int


def extract_invariant(problem: Safety, proof: Proof, leaves: AigLiterals) -> Invariant:
    """`problem` is a cone of the model, whose inputs and then latches are the model's literals `leaves`."""
    circuit = problem.circuit
    builder = Builder(len(leaves))
    nodes = builder.instantiate_circuit(circuit, builder.inputs)
    equals = nodes if proof.equals is None else proof.equals
    merged = np.flatnonzero(equals != nodes)
    violation = builder.reduce_or(np.append(builder.add_xor(nodes[merged], equals[merged]), problem.targets))
    literals = 2 * np.abs(proof.clauses) - 2 + (proof.clauses < 0)
    clauses = np.split(literals, np.flatnonzero(proof.clauses == 0) + 1)[:-1]
    lemmas = builder.reduce_and([builder.reduce_or(clause[:-1]) for clause in clauses])
    claims = make_literals([violation ^ 1, lemmas])
    return Invariant(leaves, builder.build_circuit().gates, claims, max(proof.k, 1), proof.start)


def build_witness_circuit(model: Design, invariants: Sequence[Invariant]) -> Design:
    """Return a witness that no bad state of `model` is reachable.

    Together, `invariants` must exclude every bad state. Each may assume those that were proved before it.
    """
    circuit = model.circuit
    depth = max((invariant.k + invariant.start - 1 for invariant in invariants), default=0)
    # The history needs only the leaves that the invariants and the constraints depend on.
    roots = np.concatenate([model.constraints, *(invariant.leaves for invariant in invariants)])
    cone = extract_cone(circuit, make_literals(roots))
    recorded = np.concatenate([1 + cone.inputs, circuit.first_latch + cone.latches])

    builder = Builder(circuit.inputs, circuit.latches + depth * (len(recorded) + 1))
    images = builder.append_circuit(circuit)
    history = builder.latches[circuit.latches :].reshape(depth, len(recorded) + 1)
    # Row i has the leaves of i frames ago, and then whether that frame exists.
    frames = np.vstack([np.append(images[recorded], TRUE), history])
    exists, latch_columns = frames[:, -1], slice(len(cone.inputs), -1)
    is_initialised = cone.circuit.resets != UNINITIALISED

    violations = []
    for age, frame in enumerate(frames):
        leaf_images = np.zeros(circuit.first_gate, np.int32)
        leaf_images[recorded] = frame[:-1]
        conditions = []
        for invariant in invariants:
            always, lemmas = _instantiate_invariant(builder, invariant, leaf_images)
            has_started = exists[age + invariant.start] if age + invariant.start <= depth else FALSE
            conditions += [always, *builder.add_or(has_started ^ 1, lemmas)]
        if age:
            nodes = builder.instantiate_circuit(cone.circuit, frame[:-1])
            successor = map_literals(nodes, cone.circuit.nexts)
            conditions += [
                exists[age - 1],
                *map_literals(nodes, map_literals(cone.images, model.constraints)),
            ]
            conditions += [*builder.add_xor(successor, frames[age - 1, latch_columns]) ^ 1]
        if age < depth:
            is_reset = builder.reduce_and((frame[latch_columns] ^ cone.circuit.resets ^ 1)[is_initialised])
            conditions += [*builder.add_or(exists[age + 1], is_reset)]
        violations += [*builder.add_and(exists[age], builder.reduce_and(conditions) ^ 1)]

    bad = builder.reduce_or(violations)
    nexts = np.append(map_literals(images, circuit.nexts), frames[:-1])
    witness, node_map = hash_structurally(
        builder.build_circuit(nexts, np.append(circuit.resets, [FALSE] * history.size))
    )
    return Design(
        witness,
        outputs=make_literals(),
        bads=map_literals(node_map, make_literals([bad])),
        constraints=map_literals(node_map, map_literals(images, model.constraints)),
        justice=[],
        fairness=make_literals(),
        symbols={
            "i": {index: f"= {2 * (1 + index)}" for index in range(circuit.inputs)},
            "l": {index: f"= {2 * (circuit.first_latch + index)}" for index in range(circuit.latches)},
        },
    )


def select_bad_states(design: Design, indices: Sequence[int]) -> Design:
    """Return the model of a certificate: `design` with only the bad states `indices` as its properties."""
    symbols = {section: design.symbols[section] for section in "ilc"}
    symbols["b"] = {position: design.get_name("b", index) for position, index in enumerate(indices)}
    empty = make_literals()
    return replace(
        design, outputs=empty, bads=design.bads[[*indices]], justice=[], fairness=empty, symbols=symbols
    )


def _instantiate_invariant(builder: Builder, invariant: Invariant, leaf_images: AigLiterals) -> AigLiterals:
    logic = Circuit(len(invariant.leaves), make_literals(), make_literals(), invariant.gates)
    nodes = builder.instantiate_circuit(logic, map_literals(leaf_images, invariant.leaves))
    return map_literals(nodes, invariant.claims)
