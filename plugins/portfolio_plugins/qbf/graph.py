"""An append-only, structurally hashed circuit of OR gates, and the kernels that build and evaluate it.

Node n has the literal 2n and, negated, 2n + 1. Node 0 is the empty OR, so literal 0 is false and 1 is true.
An input has no operands. A gate's level is the maximum level of the inputs that it depends on.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Literals
from portfolio.solvers.jit import force_inline, inline_numba_ir

IntArray = NDArray[np.int32]

FALSE, TRUE = 0, 1

MAX_NODES, _MAX_OPERANDS = 1 << 25, 1 << 27
"""The arrays use no physical memory until their pages are touched."""

_NODE_COUNT, _OPERAND_END, STAMP = range(3)
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class Graph(NamedTuple):
    counters: NDArray[np.int64]
    """The node count, the end offset of the next gate's pending operands, and the last stamp."""
    starts: IntArray
    operands: IntArray
    levels: IntArray
    buckets: IntArray
    next_in_bucket: IntArray
    """The next node in the same bucket."""
    marks: NDArray[np.uint8]
    """Indexed by literal, and all zero between calls."""
    visit_stamps: NDArray[np.int64]
    stack: IntArray
    order: IntArray

    @classmethod
    def create_empty(cls, expected_nodes: int) -> "Graph":
        def allocate_node_array() -> IntArray:
            return np.zeros(MAX_NODES, np.int32)

        return cls(
            counters=np.array([1, 0, 0]),
            starts=allocate_node_array(),
            operands=np.zeros(_MAX_OPERANDS, np.int32),
            levels=allocate_node_array(),
            buckets=np.zeros(1 << max(21, (2 * expected_nodes).bit_length()), np.int32),
            next_in_bucket=allocate_node_array(),
            marks=np.zeros(2 * MAX_NODES, np.uint8),
            visit_stamps=np.zeros(MAX_NODES, np.int64),
            stack=np.zeros(_MAX_OPERANDS, np.int32),
            order=allocate_node_array(),
        )

    @property
    def nodes(self) -> int:
        return int(self.counters[_NODE_COUNT])

    def add_inputs(self, levels: IntArray) -> IntArray:
        """Add one input for each entry of `levels`, and return their literals."""
        first_node = self.nodes
        if first_node + len(levels) >= MAX_NODES:
            raise MemoryError
        self.counters[_NODE_COUNT] += len(levels)
        self.levels[first_node : first_node + len(levels)] = levels
        self.starts[first_node + 1 : first_node + len(levels) + 1] = self.starts[first_node]
        return np.arange(2 * first_node, 2 * (first_node + len(levels)), 2, dtype=np.int32)


@inline_numba_ir
def get_operands(graph: Graph, node: int) -> IntArray:
    return graph.operands[graph.starts[node] : graph.starts[node + 1]]


@force_inline
def advance_stamp(graph: Graph) -> int:
    graph.counters[STAMP] += 1
    return int(graph.counters[STAMP])


@force_inline
def push_operand(graph: Graph, literal: int) -> None:
    """Add an operand to the next gate."""
    if (
        graph.counters[_OPERAND_END] + 1 >= len(graph.operands)
        or graph.counters[_NODE_COUNT] + 2 >= MAX_NODES
    ):
        raise MemoryError
    graph.operands[graph.counters[_OPERAND_END]] = literal
    graph.counters[_OPERAND_END] += 1


@force_inline
def finish_or(graph: Graph) -> int:
    """Return the literal for the OR of the pending operands."""
    node = graph.counters[_NODE_COUNT]
    start = end = graph.starts[node]
    is_true, hash_value, level = False, 0, 0
    for index in range(start, graph.counters[_OPERAND_END]):
        literal = graph.operands[index]
        is_true |= literal == TRUE or graph.marks[literal ^ 1] != 0
        if literal > TRUE and not graph.marks[literal]:
            graph.marks[literal], graph.operands[end] = 1, literal
            end, level = end + 1, max(level, graph.levels[literal >> 1])
            hash_value += (literal * _HASH_MULTIPLIER) ^ (literal * _HASH_MULTIPLIER >> 29)
    or_literal = (
        TRUE if is_true else FALSE if end == start else graph.operands[start] if end == start + 1 else -1
    )
    bucket = (hash_value >> 8) & (len(graph.buckets) - 1)
    candidate = graph.buckets[bucket] if or_literal < 0 else 0
    while candidate and or_literal < 0:
        is_equal = graph.starts[candidate + 1] - graph.starts[candidate] == end - start
        for index in range(graph.starts[candidate], graph.starts[candidate + 1] if is_equal else 0):
            is_equal &= graph.marks[graph.operands[index]] != 0
        or_literal, candidate = 2 * candidate if is_equal else -1, graph.next_in_bucket[candidate]
    for index in range(start, end):
        graph.marks[graph.operands[index]] = 0
    if or_literal >= 0:
        graph.counters[_OPERAND_END] = start
        return int(or_literal)
    graph.starts[node + 1], graph.levels[node] = end, level
    graph.next_in_bucket[node], graph.buckets[bucket] = graph.buckets[bucket], node
    graph.counters[_NODE_COUNT], graph.counters[_OPERAND_END] = node + 1, end
    return int(2 * node)


@compiled
def build_layered_or(graph: Graph, literals: IntArray) -> int:
    """Build the OR of `literals` level by level, so that one node represents all outer-block operands."""
    sorted_literals = literals[np.argsort(graph.levels[literals >> 1], kind="mergesort")]
    for index in range(len(sorted_literals)):
        if (
            index
            and graph.levels[sorted_literals[index] >> 1] != graph.levels[sorted_literals[index - 1] >> 1]
        ):
            push_operand(graph, finish_or(graph))
        push_operand(graph, sorted_literals[index])
    return finish_or(graph)


@compiled
def add_gates(graph: Graph, clauses: Literals, images: IntArray, variable: int) -> None:
    """Each clause defines one variable, starting at `variable`. `images` maps variables to literals."""
    start = 0
    for index in range(len(clauses)):
        if clauses[index] == 0:
            operands = graph.order[: index - start]
            for offset in range(len(operands)):
                operands[offset] = images[abs(clauses[start + offset]) - 1] ^ (clauses[start + offset] < 0)
            images[variable] = build_layered_or(graph, operands)
            variable, start = variable + 1, index + 1


@compiled
def collect_cone(graph: Graph, roots: IntArray, min_level: int) -> IntArray:
    """Return the gates with level >= `min_level` in the fan-in cone of `roots`, in topological order."""
    stamp, stack, gate_count = advance_stamp(graph), graph.stack, 0
    for root in roots:
        stack[0], stack_size = root >> 1, 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if node < 0:
                graph.order[gate_count] = -node
                gate_count += 1
            elif (
                graph.visit_stamps[node] != stamp
                and graph.levels[node] >= min_level
                and len(get_operands(graph, node))
            ):
                graph.visit_stamps[node], stack[stack_size] = stamp, -node
                stack_size += 1
                for operand in get_operands(graph, node):
                    stack[stack_size] = operand >> 1
                    stack_size += 1
    return graph.order[:gate_count].copy()


@compiled
def rebuild_gates(graph: Graph, gates: IntArray, images: IntArray, min_level: int) -> None:
    """Set `images` of each gate from its operands' images. A node below `min_level` maps to itself."""
    for gate in gates:
        for operand in get_operands(graph, gate):
            is_substituted = graph.levels[operand >> 1] >= min_level
            push_operand(graph, images[operand >> 1] ^ (operand & 1) if is_substituted else operand)
        images[gate] = finish_or(graph)


@compiled
def evaluate_nodes(
    graph: Graph, nodes: IntArray, values: IntArray, stamps: IntArray, epochs: IntArray
) -> None:
    """Update `values` for `nodes`. A value is valid if its stamp equals its level's epoch."""
    stack = graph.stack
    for root in nodes:
        stack[0], stack_size = root, 1
        while stack_size:
            node, old_stack_size, value = stack[stack_size - 1], stack_size, FALSE
            if stamps[node] != epochs[graph.levels[node]] and len(get_operands(graph, node)):
                for operand in get_operands(graph, node):
                    child = operand >> 1
                    if stamps[child] != epochs[graph.levels[child]] and len(get_operands(graph, child)):
                        stack[stack_size] = child
                        stack_size += 1
                    elif values[child] != operand & 1:
                        stack_size, value = old_stack_size, TRUE
                        break
                if stack_size == old_stack_size:
                    values[node], stamps[node] = value, epochs[graph.levels[node]]
            stack_size -= stack_size == old_stack_size
