"""Finds equivalent nodes by SAT sweeping (Kuehlmann) and, for sequential circuits, van Eijk's induction.

Simulation yields candidate equivalence classes. In topological order, each node is either proved equal to its
class representative and merged with it, which keeps later proofs small, or the counterexample refines the
classes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from portfolio.engine import compiled
from portfolio.problems.circuit import (
    FALSE,
    TRUE,
    UNINITIALISED,
    AigLiterals,
    Bits,
    Circuit,
    make_literals,
    map_literals,
)
from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import restrict_domain
from portfolio.solvers.cdcl.search import REFUTED, SATISFIED, begin_query, end_query, solve_query
from portfolio.solvers.cdcl.state import (
    MAX_FANINS,
    MAX_RANK,
    MAX_VARIABLES,
    ORIGINAL,
    VALUE_FALSE,
    VALUE_TRUE,
    Solver,
)
from portfolio.solvers.circuit.simulation import (
    Words,
    create_reset_values,
    draw_input_biases,
    draw_word,
    get_literal_word,
    simulate_gates,
    simulate_random_frames,
)
from portfolio.solvers.jit import RngState, create_rng_state, force_inline, jit_subroutine
from portfolio.solvers.records import allocate_record
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import allocate_gate_table, intern_and_gate

ALL_LANES = -1

_PATHS, _PATH_FRAMES = 6, 24


class EquivalenceClasses(NamedTuple):
    equals: AigLiterals
    members: AigLiterals
    """The nodes that are not class representatives, in ascending order, terminated by 0."""


class _MergedCircuit(NamedTuple):
    """The circuit being rebuilt with equivalent nodes merged."""

    operands: AigLiterals
    table: AigLiterals
    images: AigLiterals
    """The new literal of each original node."""

    representatives: AigLiterals
    """For each new node, the literal that it was proved equal to, or its own literal."""


class SweepQuery(NamedTuple):
    """The equivalences to prove in a combinational circuit."""

    circuit: Circuit
    classes: EquivalenceClasses
    """They cover the last nodes of `circuit`."""

    is_relevant: Bits
    """For each node of `classes`, whether to prove it equal to its representative."""

    assumption: int = TRUE
    """A literal of a node that precedes those of `classes`. Only inputs that make it true count."""


class SweepResult(NamedTuple):
    was_split: bool
    ticks: int
    counterexamples: Words
    """A word for each leaf, with the last 64 counterexamples in its lanes."""


def find_equivalent_nodes(
    circuit: Circuit, conflict_limit: int, tick_budget: float, seed: int = 0
) -> AigLiterals | None:
    """Return `Proof.equals`, using `conflict_limit` per pair, or None if `tick_budget` is exceeded."""
    if 3 * circuit.nodes > MAX_VARIABLES:
        return None
    rng = np.random.default_rng(seed)
    classes, is_relevant = simulate_classes(circuit, rng), np.ones(circuit.nodes, np.bool_)
    for from_reset in (True, False) if circuit.latches else (True,):
        while classes.members[0]:
            query = SweepQuery(
                _build_induction_circuit(circuit, classes.equals, from_reset), classes, is_relevant
            )
            was_split, ticks, _ = sweep_classes(query, rng, conflict_limit, tick_budget)
            if (tick_budget := tick_budget - ticks) < 0:
                return None
            if from_reset or not was_split:
                break
    return classes.equals


def sweep_classes(
    query: SweepQuery, rng: np.random.Generator, conflict_limit: int, tick_budget: float
) -> SweepResult:
    """Refine the classes until they are proved, unless the ticks exceed `tick_budget`."""
    circuit, solver = query.circuit, allocate_record(Solver)
    operands, table = allocate_gate_table(circuit.first_gate, circuit.nodes)
    merged = _MergedCircuit(operands, table, images=circuit.own_wires(), representatives=circuit.own_wires())
    limits = conflict_limit, int(min(tick_budget, 2**62))
    log = np.zeros((circuit.first_gate, 1), np.int64)
    was_split = _sweep_nodes(solver, circuit.gates, merged, *query[1:], log, create_rng_state(rng), *limits)
    return SweepResult(was_split, solver.ticks + 10 * circuit.nodes, log)


def create_classes(values: Words) -> EquivalenceClasses:
    """Return one class of all nodes, with the polarities of lane 0. `values` has one word for each node."""
    return EquivalenceClasses(make_literals(values & 1), np.roll(np.arange(len(values), dtype=np.int32), -1))


def simulate_classes(
    circuit: Circuit, rng: np.random.Generator, path_count: int = _PATHS
) -> EquivalenceClasses:
    """Return the classes that hold on random paths from reset."""
    classes = None
    for _ in range(path_count):
        for values in simulate_path(circuit, create_reset_values(circuit, 1, rng), _PATH_FRAMES, rng):
            classes = classes or create_classes(values)
            refine_classes(classes, values, ALL_LANES)
    assert classes
    return classes


def simulate_path(
    circuit: Circuit, values: Words, frame_count: int, rng: np.random.Generator
) -> Iterator[Words]:
    """Yield the values of all nodes in each frame, for random inputs from the state in `values`."""
    rng_state, false_roots = create_rng_state(rng), make_literals([FALSE])
    biases = draw_input_biases(circuit.inputs, rng)
    for _ in range(frame_count):
        state = values[circuit.first_latch : circuit.first_gate].copy()
        simulate_random_frames(
            circuit.gates, circuit.nexts, false_roots, biases, rng_state, values, 1, values[:0]
        )
        frame_values = values.copy()
        frame_values[circuit.first_latch : circuit.first_gate] = state
        yield frame_values


def append_frame(builder: Builder, circuit: Circuit, inputs: AigLiterals, state: AigLiterals) -> None:
    """Instantiate `circuit` so that the builder's last gates are the values of all its nodes, in order."""
    leaves = builder.add_and(np.concatenate([[FALSE], inputs, state]), TRUE)
    builder.instantiate_circuit(circuit, leaves[1 : circuit.first_latch], leaves[circuit.first_latch :])


def _build_induction_circuit(circuit: Circuit, equals: AigLiterals, from_reset: bool) -> Circuit:
    """Build a combinational circuit whose last gates are the nodes' values at reset or after one frame."""
    builder = Builder(circuit.latches + 2 * circuit.inputs)
    state, previous_inputs, inputs = np.split(
        builder.inputs, [circuit.latches, circuit.latches + circuit.inputs]
    )
    if from_reset:
        state = np.where(circuit.resets == UNINITIALISED, state, circuit.resets)
    else:
        merged_circuit = circuit.merged(equals)
        state = map_literals(
            builder.instantiate_circuit(merged_circuit, previous_inputs, state), merged_circuit.nexts
        )
    append_frame(builder, circuit, inputs, state)
    return builder.build_circuit()


@compiled
def refine_classes(classes: EquivalenceClasses, values: Words, lanes: int) -> bool:
    """Move nodes whose `values` differ from their representative's in the mask `lanes` into new classes.

    Return whether there were any.
    """
    equals, members = classes
    mismatch_count = 0
    for node in members:
        if not node:
            break
        mismatch_count += (values[node, 0] ^ -(equals[node] & 1) ^ values[equals[node] >> 1, 0]) & lanes != 0
    if not mismatch_count:
        return False
    # Each hash slot holds a new class's representative and its previous `equals` literal.
    slots, member_count = np.zeros((2 * mismatch_count + 1, 2), np.int32), 0
    for node in members:
        if not node:
            break
        old_literal, value = equals[node], (values[node, 0] ^ -(equals[node] & 1)) & lanes
        if value != values[old_literal >> 1, 0] & lanes:
            slot = (((value + (old_literal >> 1)) * 0x2545F4914F6CDD1D >> 32) & 0x7FFFFFFF) % len(slots)
            while slots[slot, 0] and (
                slots[slot, 1] >> 1 != old_literal >> 1
                or (values[slots[slot, 0], 0] ^ -(slots[slot, 1] & 1)) & lanes != value
            ):
                slot = (slot + 1) % len(slots)
            if not slots[slot, 0]:
                slots[slot, 0], slots[slot, 1] = node, old_literal
            equals[node] = 2 * slots[slot, 0] + ((old_literal ^ slots[slot, 1]) & 1)
        members[member_count] = node
        member_count += equals[node] != 2 * node
    members[member_count] = 0
    return True


@compiled
def _sweep_nodes(
    solver: Solver,
    gates: AigLiterals,
    merged: _MergedCircuit,
    classes: EquivalenceClasses,
    is_relevant: Bits,
    assumption: int,
    log: Words,
    rng_state: RngState,
    conflict_limit: int,
    tick_budget: int,
) -> bool:
    """A pair is first checked without `assumption`, whose cone is large and is often not needed."""
    images, equals, was_split = merged.images, classes.equals, False
    first_gate, node_offset = len(images) - len(gates) // 2, len(images) - len(equals)
    values = np.zeros((len(images), 1), np.int64)
    for node in range(first_gate, len(images)):
        left, right = gates[2 * (node - first_gate)], gates[2 * (node - first_gate) + 1]
        literal = intern_and_gate(
            merged.operands, merged.table, _map_literal(images, left), _map_literal(images, right)
        )
        images[node] = literal = _map_literal(merged.representatives, literal)
        condition = TRUE
        while node >= node_offset and is_relevant[node - node_offset]:
            representative = equals[node - node_offset]
            target = _map_literal(images, 2 * node_offset + representative)
            if target == literal:
                break
            answer = _check_equivalence(solver, merged.operands, literal, target, condition, conflict_limit)
            if answer == REFUTED:
                images[node] = target
                if literal >> 1 > target >> 1:
                    merged.representatives[literal >> 1] = target ^ (literal & 1)
                break
            if answer != SATISFIED:
                equals[node - node_offset], was_split = 2 * (node - node_offset), True
                break
            _perturb_model(solver, values[:first_gate], rng_state, 4 if condition == TRUE else 8)
            simulate_gates(gates, values)
            was_split |= refine_classes(
                classes, values[node_offset:], get_literal_word(values, assumption, 0)
            )
            condition = _map_literal(images, assumption)
            if equals[node - node_offset] != representative:
                condition = TRUE
                for leaf in range(first_gate):
                    log[leaf, 0] = log[leaf, 0] << 1 | values[leaf, 0] & 1
            solver.ticks += len(values) // 8
            if solver.ticks > tick_budget:
                return True
        if solver.ticks > tick_budget:
            return True
    return was_split


@force_inline
def _map_literal(images: AigLiterals, literal: int) -> int:
    return int(images[literal >> 1] ^ (literal & 1))


@jit_subroutine
def _check_equivalence(
    solver: Solver, operands: AigLiterals, left: int, right: int, condition: int, conflict_limit: int
) -> int:
    """Search for inputs that meet `condition` and make `left` and `right` differ, or return `REFUTED`."""
    literals = np.array([left, right ^ 1, condition], np.int32)[: 2 if condition == TRUE else 3]
    end_query(solver)
    _encode_cone(solver, operands, literals)
    restrict_domain(solver, literals, False)
    for _ in range(2):
        begin_query(solver, MAX_RANK)
        answer = solve_query(solver, literals, conflict_limit)
        if answer != REFUTED:
            return answer
        literals[0], literals[1] = literals[0] ^ 1, literals[1] ^ 1
        end_query(solver)
        if condition == TRUE:
            add_clause(solver, literals, MAX_RANK, ORIGINAL)
    return REFUTED


@jit_subroutine
def _encode_cone(solver: Solver, operands: AigLiterals, roots: AigLiterals) -> None:
    """Add clauses for the gates in the cone of `roots` that are not yet encoded."""
    node_stack, clause = [root >> 1 for root in roots], np.zeros(3, np.int32)
    while node_stack:
        node = node_stack.pop()
        if operands[2 * node] and not solver.fanins[MAX_FANINS * node]:
            for side in range(2):
                clause[0], clause[1] = 2 * node + 1, operands[2 * node + side]
                add_clause(solver, clause[:2], MAX_RANK, ORIGINAL)
                solver.fanins[MAX_FANINS * node + side] = clause[1] >> 1
                node_stack.append(clause[1] >> 1)
            clause[0], clause[1], clause[2] = 2 * node, operands[2 * node] ^ 1, operands[2 * node + 1] ^ 1
            add_clause(solver, clause, MAX_RANK, ORIGINAL)


@jit_subroutine
def _perturb_model(solver: Solver, leaves: Words, rng_state: RngState, sparsity: int) -> None:
    """Write the model to `leaves`. Outside lane 0, a bit is flipped with probability 2^-(`sparsity` + 1)."""
    for leaf in range(1, len(leaves)):
        noise = draw_word(rng_state)
        if solver.values[2 * leaf] == solver.values[2 * leaf + 1] == VALUE_TRUE:
            leaves[leaf, 0] = noise
        else:
            for _ in range(sparsity):
                noise &= draw_word(rng_state)
            leaves[leaf, 0] = -np.int64(solver.values[2 * leaf] != VALUE_FALSE) ^ (noise & ~1)
