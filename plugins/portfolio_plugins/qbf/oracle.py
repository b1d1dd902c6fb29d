"""A SAT solver for subcircuits of a `Graph`, encoded lazily and only in the required polarity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Literals
from portfolio.solvers.jit import force_inline
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical
from portfolio_plugins.qbf.graph import MAX_NODES, STAMP, TRUE, Graph, IntArray, get_operands

_OPTIONS = {**INCREMENTAL_OPTIONS, "phase": 0}

_VARIABLE_COUNT, _OUTPUT_LENGTH, _STACK_SIZE, _INTERFACE_SIZE = range(4)
"""Indices into the `counters` array of `_encode_root`."""


class Numbering(NamedTuple):
    """Maps nodes to SAT variables. Oracles can share one if no node is internal to two of them."""

    internal: IntArray
    external: IntArray
    """The variables of the current oracle's external nodes, and 0 between calls."""
    encoded: NDArray[np.bool_]
    """Indexed by literal."""
    clauses: Literals

    @classmethod
    def create_empty(cls) -> "Numbering":
        internal, external = np.zeros((2, MAX_NODES), np.int32)
        return cls(internal, external, np.zeros(2 * MAX_NODES, np.bool_), np.zeros(16 * MAX_NODES, np.int32))


class Oracle:
    """Solves for the inputs at `min_level` and above. Nodes below it are external and set by assumptions."""

    def __init__(self, graph: Graph, min_level: int = 0, numbering: Numbering | None = None) -> None:
        self._graph, self._min_level, self._numbering = (
            graph,
            min_level,
            numbering or Numbering.create_empty(),
        )
        self._solver, self._variable_count = NativeCadical(_OPTIONS), 0
        self.interface = np.empty(0, np.int32)
        """The external literals that occur in the clauses, and so constrain the solver when false."""
        self._interface_cnf_literals = self._false_literals = self._assumptions = self.interface

    def assert_literal(self, literal: int) -> None:
        graph, numbering = self._graph, self._numbering
        self._variable_count, output_length, interface, cnf_literals = _encode_root(
            graph,
            numbering,
            literal,
            self._min_level,
            self._variable_count,
            self.interface,
            self._interface_cnf_literals,
        )
        if len(interface):
            self.interface = np.append(self.interface, interface)
            self._interface_cnf_literals = np.append(self._interface_cnf_literals, cnf_literals)
        self._solver.add(Cnf(self._variable_count, numbering.clauses[:output_length]))

    def solve(self, values: IntArray | None = None) -> bool:
        """`values` holds the values of the external nodes."""
        if values is not None:
            is_false = values[self.interface >> 1] == self.interface & 1
            self._false_literals, self._assumptions = (
                self.interface[is_false],
                -self._interface_cnf_literals[is_false],
            )
        return bool(self._solver.solve_assuming(self._assumptions))

    def get_input_values(self, inputs: IntArray) -> IntArray:
        return self._solver.get_values(self._numbering.internal[inputs]).astype(np.int32)

    def get_core(self) -> IntArray:
        """After an UNSAT result, return external literals of which at least one must become true."""
        return self._false_literals[self._solver.get_failed_mask(self._assumptions)]


@compiled
def _encode_root(
    graph: Graph,
    numbering: Numbering,
    root: int,
    min_level: int,
    variable_count: int,
    interface: IntArray,
    cnf_literals: IntArray,
) -> tuple[int, int, IntArray, IntArray]:
    """Encode `root` as true. Return the variable count, output length and interface additions."""
    internal, external, encoded, clauses = numbering
    for index in range(len(interface)):
        external[interface[index] >> 1], graph.marks[interface[index]] = abs(cnf_literals[index]), 1
    stack, added_literals = graph.stack, graph.order
    counters = np.array([variable_count, 0, 0, 0])

    def to_cnf_literal(literal: int) -> int:
        node, variable_map = literal >> 1, internal if graph.levels[literal >> 1] >= min_level else external
        if variable_map[node] == 0:
            counters[_VARIABLE_COUNT] += 1
            variable_map[node] = counters[_VARIABLE_COUNT]
        return int(-variable_map[node] if literal & 1 else variable_map[node])

    def emit_literal(literal: int) -> None:
        """Append `literal` to the current clause, and schedule the encoding of its definition."""
        clauses[counters[_OUTPUT_LENGTH]] = to_cnf_literal(literal)
        counters[_OUTPUT_LENGTH] += 1
        if graph.levels[literal >> 1] < min_level:
            added_literals[counters[_INTERFACE_SIZE]] = literal
            counters[_INTERFACE_SIZE] += not graph.marks[literal]
            graph.marks[literal] = 1
        elif not encoded[literal] and len(get_operands(graph, literal >> 1)):
            encoded[literal], stack[counters[_STACK_SIZE]] = True, 2 * literal
            counters[_STACK_SIZE] += 1

    # A stack entry is 2 * literal, plus 1 if the literal is asserted unconditionally.
    stack[0], counters[_STACK_SIZE] = 2 * root + 1, root != TRUE
    # One stamp for each polarity.
    stamp = graph.counters[STAMP] = graph.counters[STAMP] + 2
    while counters[_STACK_SIZE]:
        counters[_STACK_SIZE] -= 1
        literal, is_asserted = stack[counters[_STACK_SIZE]] >> 1, stack[counters[_STACK_SIZE]] & 1
        operands = get_operands(graph, literal >> 1)
        if is_asserted and literal and (graph.levels[literal >> 1] < min_level or not len(operands)):
            emit_literal(literal)
            _finish_clause(clauses, counters, 0)
        elif literal & 1 == 0:
            for operand in operands:
                emit_literal(operand)
            _finish_clause(clauses, counters, 0 if is_asserted else -to_cnf_literal(literal))
        else:
            for operand in operands:
                if not is_asserted:
                    emit_literal(operand ^ 1)
                    _finish_clause(clauses, counters, -to_cnf_literal(literal))
                elif graph.visit_stamps[operand >> 1] != stamp - (operand & 1):
                    graph.visit_stamps[operand >> 1] = stamp - (operand & 1)
                    stack[counters[_STACK_SIZE]] = 2 * (operand ^ 1) + 1
                    counters[_STACK_SIZE] += 1
    new_interface, new_cnf_literals = (
        added_literals[: counters[_INTERFACE_SIZE]].copy(),
        added_literals[: counters[_INTERFACE_SIZE]].copy(),
    )
    for index in range(len(new_interface)):
        new_cnf_literals[index] = to_cnf_literal(new_interface[index])
    for literals in (interface, new_interface):
        for literal in literals:
            external[literal >> 1] = graph.marks[literal] = 0
    return counters[_VARIABLE_COUNT], counters[_OUTPUT_LENGTH], new_interface, new_cnf_literals


@force_inline
def _finish_clause(clauses: Literals, counters: NDArray[np.int64], last_literal: int) -> None:
    clauses[counters[_OUTPUT_LENGTH]], clauses[counters[_OUTPUT_LENGTH] + 1] = last_literal, 0
    counters[_OUTPUT_LENGTH] += 1 + (last_literal != 0)
