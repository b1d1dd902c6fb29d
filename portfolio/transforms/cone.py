"""Behaviour-preserving circuit reductions: structural hashing and cone of influence."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import helper, kernel
from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, Circuit, Safety, Trace, map_literals

_MASK = 2**62 - 1
_HASH_MULTIPLIER = 0x3F58476D1CE4E5B9


class Cone(NamedTuple):
    circuit: Circuit
    images: AigLiterals
    """For each node of the original circuit, its literal in the cone, or a negative number if outside."""

    inputs: AigLiterals
    latches: AigLiterals
    """The indices of the cone's inputs and latches in the original circuit."""

    def lift_trace(self, trace: Trace, original: Circuit) -> Trace:
        initial = original.resets == TRUE
        initial[self.latches] = trace.initial
        inputs = np.zeros((len(trace.inputs), original.inputs), np.bool_)
        inputs[:, self.inputs] = trace.inputs
        return Trace(initial, inputs, trace.shortest)

    def project_trace(self, trace: Trace) -> Trace:
        return Trace(trace.initial[self.latches], trace.inputs[:, self.inputs], trace.shortest)


def hash_structurally(circuit: Circuit) -> tuple[Circuit, AigLiterals]:
    """Remove duplicate and trivial gates, preserving the leaves. Also returns each old node's new literal."""
    node_map, operands, table = (
        circuit.own_wires(),
        *allocate_gate_table(circuit.first_gate, len(circuit.gates) // 2),
    )
    _hash_gates(circuit.gates, circuit.first_gate, node_map, operands, table)
    gates = operands[2 * circuit.first_gate : 2 * table[-1]]
    return Circuit(circuit.inputs, map_literals(node_map, circuit.nexts), circuit.resets, gates), node_map


def extract_cone(circuit: Circuit, roots: AigLiterals) -> Cone:
    """Return the sequential cone of influence of `roots`, numbered in traversal order."""
    order = sort_topologically(circuit, roots)
    is_input, is_gate = order < circuit.first_latch, order >= circuit.first_gate
    inputs, latches, gates = order[is_input], order[~is_input & ~is_gate], order[is_gate]
    node_map = np.full(circuit.nodes, -2, np.int32)
    node_map[np.concatenate([[0], inputs, latches, gates])] = np.arange(0, 2 * len(order) + 1, 2)
    latches = latches - circuit.first_latch
    operands = circuit.gates.reshape(-1, 2)[gates - circuit.first_gate].ravel()
    nexts = map_literals(node_map, circuit.nexts[latches])
    subcircuit = Circuit(len(inputs), nexts, circuit.resets[latches], map_literals(node_map, operands))
    return Cone(subcircuit, node_map, inputs - 1, latches)


def reduce_to_cone(problem: Safety) -> tuple[Safety, Cone]:
    """Restrict `problem` to its structurally hashed cone of influence."""
    circuit, node_map = hash_structurally(problem.circuit)
    cone = extract_cone(circuit, map_literals(node_map, np.append(problem.roots, problem.members)))
    cone = cone._replace(images=map_literals(cone.images, node_map))
    return problem.moved(cone.circuit, cone.images), cone


def find_dependent_nodes(circuit: Circuit, leaves: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the nodes that depend combinationally on any of the nodes `leaves`."""
    is_dependent = np.zeros(circuit.nodes, np.bool_)
    is_dependent[leaves] = True
    propagate_flags(circuit.gates, is_dependent)
    return is_dependent


@kernel
def propagate_flags(gates: AigLiterals, flags: NDArray[Any]) -> None:
    """Set each gate's `flags` to the union of its fanins' flags."""
    first_gate = len(flags) - len(gates) // 2
    for gate in range(len(gates) // 2):
        flags[first_gate + gate] = flags[gates[2 * gate] >> 1] | flags[gates[2 * gate + 1] >> 1]


class CycleError(Exception):
    """The argument is a gate on a combinational cycle."""


def sort_topologically(circuit: Circuit, roots: AigLiterals) -> AigLiterals:
    """Return the nodes in the cone of `roots` in topological order, even if `circuit` is unsorted."""
    order, visit_states = np.empty(circuit.nodes, np.int32), np.zeros(circuit.nodes, np.uint8)
    queue, stack = np.append(roots, circuit.nexts), np.empty(len(circuit.gates) + 2, np.int32)
    node_count = _search_depth_first(
        circuit.gates, circuit.nexts, circuit.first_latch, queue, stack, visit_states, order
    )
    if node_count < 0:
        raise CycleError(-node_count)
    return order[:node_count]


def canonicalise_operands(
    circuit: Circuit, leaf_keys: NDArray[np.int64], rounds: int
) -> tuple[Circuit, NDArray[np.int64]]:
    """Order each gate's operands by a structural key that is independent of numbering. Also returns the keys.

    Each of the `rounds` after the first propagates the keys through the latches once more.
    """
    keys, gates = np.zeros(circuit.nodes, np.int64), circuit.gates.copy()
    keys[1 : circuit.first_gate] = leaf_keys
    latch_keys = keys[circuit.first_latch : circuit.first_gate]
    latch_keys += circuit.resets + 1
    _order_operands(gates, circuit.first_gate, keys)
    for _ in range(rounds - 1):
        latch_keys[:] = (
            latch_keys * _HASH_MULTIPLIER + keys[circuit.nexts >> 1] + (circuit.nexts & 1)
        ) & _MASK
        _order_operands(gates, circuit.first_gate, keys)
    return Circuit(circuit.inputs, circuit.nexts, circuit.resets, gates), keys


def allocate_gate_table(leaf_count: int, max_gates: int) -> tuple[AigLiterals, AigLiterals]:
    """Allocate two operands per node, and a hash table whose last entry is the node count."""
    table = np.zeros((2 << max_gates.bit_length()) + 1, np.int32)
    table[-1] = leaf_count
    return np.zeros(2 * (leaf_count + max_gates), np.int32), table


@helper
def intern_and_gate(operands: AigLiterals, table: AigLiterals, operand_a: int, operand_b: int) -> int:
    left, right = min(operand_a, operand_b), max(operand_a, operand_b)
    if left == FALSE or left == right ^ 1:
        return FALSE
    if left in (TRUE, right):
        return right
    count_index = len(table) - 1
    slot = ((left * 0x9E3779B1 + right * 0x2545F491) >> 7) & (count_index - 1)
    while table[slot] and (operands[2 * table[slot]], operands[2 * table[slot] + 1]) != (left, right):
        slot = (slot + 1) & (count_index - 1)
    if not table[slot]:
        node = table[count_index]
        operands[2 * node], operands[2 * node + 1], table[slot], table[count_index] = (
            left,
            right,
            node,
            node + 1,
        )
    return int(2 * table[slot])


@kernel
def _hash_gates(
    gates: AigLiterals, first_gate: int, node_map: AigLiterals, operands: AigLiterals, table: AigLiterals
) -> None:
    for gate in range(len(gates) // 2):
        left, right = gates[2 * gate], gates[2 * gate + 1]
        node_map[first_gate + gate] = intern_and_gate(
            operands, table, node_map[left >> 1] ^ (left & 1), node_map[right >> 1] ^ (right & 1)
        )


@kernel
def _search_depth_first(
    gates: AigLiterals,
    nexts: AigLiterals,
    first_latch: int,
    queue: AigLiterals,
    stack: AigLiterals,
    visit_states: NDArray[np.uint8],
    order: AigLiterals,
) -> int:
    """`queue` holds the roots and a slot per latch. Returns the node count, or minus a gate on a cycle."""
    first_gate, head, tail, node_count = first_latch + len(nexts), 0, len(queue) - len(nexts), 0
    in_progress, finished = 1, 2
    visit_states[0] = finished
    while head < tail:
        stack[0], stack_size, head = queue[head] >> 1, 1, head + 1
        while stack_size:
            node = stack[stack_size - 1]
            if node >= first_gate and not visit_states[node]:
                visit_states[node] = in_progress
                for fanin in (1, 0):
                    stack[stack_size] = gates[2 * (node - first_gate) + fanin] >> 1
                    if visit_states[stack[stack_size]] == in_progress:
                        return -int(node)
                    stack_size += 1
                continue
            stack_size -= 1
            if visit_states[node] != finished:
                visit_states[node], order[node_count], node_count = finished, node, node_count + 1
                if first_latch <= node < first_gate:
                    queue[tail], tail = nexts[node - first_latch], tail + 1
    return node_count


@kernel
def _order_operands(gates: AigLiterals, first_gate: int, keys: NDArray[np.int64]) -> None:
    for gate in range(len(gates) // 2):
        left, right = gates[2 * gate], gates[2 * gate + 1]
        left_key, right_key = keys[left >> 1] ^ (left & 1), keys[right >> 1] ^ (right & 1)
        if left_key > right_key:
            gates[2 * gate], gates[2 * gate + 1] = right, left
        combined_key = (min(left_key, right_key) * _HASH_MULTIPLIER + max(left_key, right_key)) & _MASK
        keys[first_gate + gate] = ((combined_key ^ (combined_key >> 29)) * _HASH_MULTIPLIER) & _MASK
