"""Unrolls a circuit frame by frame, with constant propagation. Only queried cones are encoded as CNF."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Literals, Safety, Trace
from portfolio.problems.circuit import FALSE, TRUE, UNINITIALISED, AigLiterals, map_literals
from portfolio.solvers.cdcl.state import MAX_FANINS
from portfolio.solvers.circuit.netlist import (
    LEAF_TABLES,
    TRUE_TABLE,
    CoverTable,
    build_netlist,
    count_clauses,
    get_cover_table,
    write_clause,
)
from portfolio.solvers.jit import force_inline
from portfolio.solvers.records import allocate_record, declare_array_field

_MAX_NODES = 1 << 25
_MAX_LITERALS = 1 << 27


class _UnrolledGraph:
    nodes: int
    variables: int
    hash_mask: int
    fanins: AigLiterals = declare_array_field(np.int32, MAX_FANINS * _MAX_NODES)
    truth_tables: AigLiterals = declare_array_field(np.int32, _MAX_NODES)
    """The truth table of each node, or 0 for an input."""

    cnf_variables: AigLiterals = declare_array_field(np.int32, _MAX_NODES)
    """The CNF variable of each node, or 0 until it is encoded."""

    hash_table: AigLiterals = declare_array_field(np.int32, 1 << 22)
    """A lossy structural hash table. A collision at worst duplicates a node."""

    pending: AigLiterals = declare_array_field(np.int32, _MAX_NODES)
    clauses: Literals = declare_array_field(np.int32, _MAX_LITERALS)


class Unrolling:
    def __init__(self, problem: Safety, from_reset: bool) -> None:
        circuit = problem.circuit
        roots = np.append(problem.targets, problem.constraints)
        self._netlist = netlist = build_netlist(circuit, np.append(roots, circuit.nexts))
        self._roots, self._nexts = (
            map_literals(netlist.images, literals) for literals in (roots, circuit.nexts)
        )
        self._graph = allocate_record(_UnrolledGraph)
        self._images = np.zeros(len(netlist.truth_tables), np.int32)
        self._graph.nodes = 1
        self._graph.hash_mask = min(64 << len(netlist.truth_tables).bit_length(), 1 << 22) - 1
        self._inputs, self._first_inputs = circuit.inputs, list[int]()
        initialised = from_reset & (circuit.resets != UNINITIALISED)
        self._initial = self._state = np.where(
            initialised, circuit.resets, self.allocate_inputs(circuit.latches)
        )

    def allocate_inputs(self, input_count: int) -> AigLiterals:
        first_node = int(self._graph.nodes)
        if first_node + input_count + len(self._images) >= _MAX_NODES:
            raise MemoryError
        self._graph.nodes += input_count
        return np.arange(2 * first_node, 2 * (first_node + input_count), 2, dtype=np.int32)

    def add_frame(self) -> AigLiterals:
        """Add a frame. Return the literals of its targets, followed by those of its constraints."""
        netlist, images = self._netlist, self._images
        self._first_inputs.append(int(self._graph.nodes))
        images[1 : netlist.first_gate] = np.append(self.allocate_inputs(self._inputs), self._state)
        _add_frame(self._graph, netlist.first_gate, netlist.fanins, netlist.truth_tables, images)
        self._state = map_literals(images, self._nexts)
        return map_literals(images, self._roots)

    def encode_literals(self, roots: AigLiterals) -> tuple[Literals, Cnf]:
        """Return the CNF literals of `roots` and the new clauses, which are valid until the next call."""
        graph = self._graph
        literal_count = _encode_cone(graph, roots, get_cover_table())
        literals = graph.cnf_variables[roots >> 1] * (1 - 2 * (roots & 1))
        return literals, Cnf(int(graph.variables), graph.clauses[:literal_count])

    def extract_trace(self, model: NDArray[np.bool_], frame_count: int, shortest: bool) -> Trace:
        """Decode `model` into a trace. Inputs that occur in no clause are false."""
        values, cnf_variables = np.append(False, model), self._graph.cnf_variables
        inputs = np.add.outer(self._first_inputs[:frame_count], np.arange(self._inputs))
        initial = values[cnf_variables[self._initial >> 1]] ^ (self._initial & 1 == 1)
        return Trace(initial, values[cnf_variables[inputs]], shortest)


@compiled
def _add_frame(
    graph: _UnrolledGraph,
    first_gate: int,
    fanins: AigLiterals,
    truth_tables: AigLiterals,
    images: AigLiterals,
) -> None:
    columns = np.zeros(MAX_FANINS, np.int64)
    for gate in range(first_gate, len(truth_tables)):
        leaves = graph.fanins[MAX_FANINS * graph.nodes : MAX_FANINS * (graph.nodes + 1)]
        for slot in range(MAX_FANINS):
            leaves[slot] = 0
        for slot in range(MAX_FANINS):
            literal, index = images[fanins[MAX_FANINS * gate + slot]], 0
            while literal > TRUE and leaves[index] and leaves[index] != literal >> 1:
                index += 1
            if literal > TRUE:
                leaves[index] = literal >> 1
            columns[slot] = (LEAF_TABLES[index] if literal > TRUE else 0) ^ -(literal & 1)
        truth_table = 0
        for row in range(16):
            term = TRUE_TABLE * (truth_tables[gate] >> row & 1)
            for slot in range(MAX_FANINS):
                term &= columns[slot] ^ ((row >> slot & 1) - 1)
            truth_table |= term
        images[gate] = _find_or_add_node(graph, truth_table ^ (TRUE_TABLE * (truth_table & 1)), leaves) ^ (
            truth_table & 1
        )


@force_inline
def _find_or_add_node(graph: _UnrolledGraph, truth_table: int, leaves: AigLiterals) -> int:
    """Return the literal of `truth_table`, whose row 0 must be false.

    `leaves` must be the fanin slots of the next unallocated node.
    """
    key = truth_table
    for slot in range(MAX_FANINS):
        if truth_table == LEAF_TABLES[slot]:
            return int(2 * leaves[slot])
        if (truth_table & LEAF_TABLES[slot]) >> (1 << slot) == truth_table & ~LEAF_TABLES[slot]:
            leaves[slot] = 0
        key = key * 0x2545F4914F6CDD1D + leaves[slot]
    if not truth_table:
        return FALSE
    bucket = (key * 0x2545F4914F6CDD1D >> 32) & graph.hash_mask
    cached_node = graph.hash_table[bucket]
    is_match = graph.truth_tables[cached_node] == truth_table
    for slot in range(MAX_FANINS):
        is_match &= graph.fanins[MAX_FANINS * cached_node + slot] == leaves[slot]
    if not is_match:
        graph.truth_tables[graph.nodes], graph.hash_table[bucket] = truth_table, graph.nodes
        graph.nodes += 1
    return int(2 * graph.hash_table[bucket])


@compiled
def _encode_cone(graph: _UnrolledGraph, roots: AigLiterals, table: CoverTable) -> int:
    clause, pending_count, literal_count = np.zeros(MAX_FANINS + 1, np.int32), 0, 0
    for root in roots:
        pending_count = _assign_variable(graph, root >> 1, pending_count)
    while pending_count:
        pending_count -= 1
        node = graph.pending[pending_count]
        if literal_count + 100 > _MAX_LITERALS:
            raise MemoryError
        if node == 0:
            graph.clauses[literal_count] = -graph.cnf_variables[0]
            graph.clauses[literal_count + 1] = 0
            literal_count += 2
        for clause_index in range(
            count_clauses(table, graph.truth_tables[node]) if graph.truth_tables[node] else 0
        ):
            for literal in clause[
                : write_clause(table, graph.truth_tables[node], clause_index, node, graph.fanins, clause)
            ]:
                pending_count = _assign_variable(graph, literal >> 1, pending_count)
                graph.clauses[literal_count] = graph.cnf_variables[literal >> 1] * (1 - 2 * (literal & 1))
                literal_count += 1
            graph.clauses[literal_count], literal_count = 0, literal_count + 1
    return literal_count


@force_inline
def _assign_variable(graph: _UnrolledGraph, node: int, pending_count: int) -> int:
    if graph.cnf_variables[node]:
        return pending_count
    graph.variables += 1
    graph.cnf_variables[node], graph.pending[pending_count] = graph.variables, node
    return pending_count + 1
