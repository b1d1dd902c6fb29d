"""A QBF as a two-player game on one circuit, whose inputs are the non-auxiliary variables.

Auxiliary variables add no choices, but they multiply the losing assignments and hide the falsifying
conditions from the universal player. So each existential variable that earlier variables define is replaced
by its gate. The same applies to a variable whose clauses of one polarity contain only earlier variables:
setting that literal true exactly when one of those clauses forces it preserves the truth value.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Qbf, Winner
from portfolio.problems.circuit import map_literals
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.clauses import get_clause_literals, get_literal_occurrences
from portfolio.solvers.counting.gate_search import find_gates
from portfolio.solvers.jit import ONE, force_inline
from portfolio_plugins.qbf.graph import (
    MAX_NODES,
    Graph,
    IntArray,
    add_gates,
    build_layered_or,
    collect_cone,
    get_operands,
    rebuild_gates,
)

_MAX_CLAUSE_PAIRS = 10_000


class Game(NamedTuple):
    graph: Graph
    goal: int
    """The output literal, which the existential player must satisfy."""
    blocks: list[IntArray]
    """The input nodes of each level. Only the first can be empty."""
    images: IntArray
    """The graph literal of each variable."""

    def make_winner(self, is_true: bool, move: IntArray) -> Winner:
        """`move` contains the values of the first non-empty block."""
        values = np.zeros(MAX_NODES, np.int32)
        values[self.blocks[self.first]] = move
        rebuild_gates(self.graph, collect_cone(self.graph, self.images, 0), values, 0)
        return Winner(is_true, map_literals(values, self.images).astype(np.bool_))

    @property
    def first(self) -> int:
        return int(len(self.blocks) > 1 and not len(self.blocks[0]))


def build_game(problem: Qbf, gates: bool) -> Game:
    """If `gates` is false, the circuit is the AND of the clauses."""
    formula, circuit = problem.formula, problem.circuit if gates else None
    graph = Graph.create_empty(len(formula.literals))
    images = graph.add_inputs(problem.levels)
    if circuit:
        add_gates(graph, circuit.clauses.literals, images, circuit.inputs)
        goal = images[abs(circuit.output) - 1] ^ (circuit.output < 0)
    else:
        index, is_active = ClauseIndex.from_cnf(formula), np.ones(formula.clause_count, np.bool_)
        if gates:
            is_universal = problem.levels % 2 == 1
            variable_order, _ = find_gates(
                formula, np.argsort(problem.levels, kind="stable") + 1, is_universal
            )
            _substitute_definitions(graph, index, variable_order, is_universal, images, is_active)
        goal = _conjoin_clauses(graph, index, images, is_active)
    inputs = _find_cone_inputs(graph, int(goal))
    # Merge the two blocks adjacent to each block that is empty after gate extraction.
    used_levels = np.unique(graph.levels[inputs])
    merged_levels = np.append(0, np.cumsum(np.diff(used_levels % 2, prepend=0) != 0))
    node_slice = slice(0, graph.nodes)
    graph.levels[node_slice] = merged_levels[
        np.searchsorted(used_levels, graph.levels[node_slice], side="right")
    ]
    inputs = inputs[np.argsort(graph.levels[inputs], kind="stable")]
    blocks = np.split(inputs, np.searchsorted(graph.levels[inputs], np.arange(1, merged_levels[-1] + 1)))
    return Game(graph, int(goal), blocks, images)


def _find_cone_inputs(graph: Graph, goal: int) -> IntArray:
    in_cone = np.zeros(graph.nodes, np.bool_)
    in_cone[goal >> 1] = True
    _mark_operands(graph, collect_cone(graph, np.array([goal], np.int32), 0), in_cone)
    in_cone[0] = False
    return np.flatnonzero(in_cone & (np.diff(graph.starts[: len(in_cone) + 1]) == 0)).astype(np.int32)


@compiled
def _mark_operands(graph: Graph, gates: IntArray, in_cone: NDArray[np.bool_]) -> None:
    for gate in gates:
        for operand in get_operands(graph, gate):
            in_cone[operand >> 1] = True


@compiled
def _build_clause(
    graph: Graph, index: ClauseIndex, clause: Any, images: IntArray, excluded_literal: int
) -> int:
    literal_count = 0
    for literal in get_clause_literals(index, np.uint64(clause)):
        graph.order[literal_count] = images[literal >> ONE] ^ np.int32(literal & 1)
        literal_count += literal != excluded_literal
    return build_layered_or(graph, graph.order[:literal_count])


@compiled
def _conjoin_clauses(graph: Graph, index: ClauseIndex, images: IntArray, is_active: NDArray[np.bool_]) -> int:
    falsified = np.zeros(len(is_active), np.int32)
    for clause in range(len(is_active)):
        if is_active[clause]:
            falsified[clause] = _build_clause(graph, index, clause, images, -1) ^ 1
    return build_layered_or(graph, falsified) ^ 1


@compiled
def _substitute_definitions(
    graph: Graph,
    index: ClauseIndex,
    variable_order: IntArray,
    is_universal: NDArray[np.bool_],
    images: IntArray,
    is_active: NDArray[np.bool_],
) -> None:
    """Gates are negated in `variable_order`. Clears `is_active` for clauses that the definitions satisfy."""
    positions, last_positions = np.zeros(len(images), np.int64), np.zeros(len(is_active), np.int64)
    for position in range(len(variable_order)):
        positions[abs(variable_order[position]) - 1] = position
    for clause in range(len(is_active)):
        for literal in get_clause_literals(index, np.uint64(clause)):
            last_positions[clause] = max(last_positions[clause], positions[literal >> ONE])
    conditions, defining_clauses = np.zeros(len(is_active), np.int32), np.zeros(len(is_active), np.int32)
    marks = np.zeros(2 * len(images), np.bool_)
    for position in range(len(variable_order)):
        variable = abs(variable_order[position]) - 1
        for pivot in range(2 * variable, 2 * variable + 2 * (not is_universal[variable])):
            clauses, defining_count = get_literal_occurrences(index, np.uint64(pivot)), 0
            for pivot_clause in clauses:
                defining_count += last_positions[pivot_clause] == position
            if variable_order[position] > 0 and defining_count < len(clauses):
                continue
            defining_count = 0
            for pivot_clause in clauses:
                if last_positions[pivot_clause] == position:
                    conditions[defining_count], is_active[pivot_clause] = (
                        _build_clause(graph, index, np.int64(pivot_clause), images, pivot) ^ 1,
                        False,
                    )
                    defining_clauses[defining_count] = pivot_clause
                    defining_count += 1
            images[variable] = build_layered_or(graph, conditions[:defining_count]) ^ (pivot & 1)
            pair_count = 0
            for opposite_clause in get_literal_occurrences(index, np.uint64(pivot ^ 1)):
                pair_count += defining_count * (last_positions[opposite_clause] == position)
                if last_positions[opposite_clause] == position and pair_count <= _MAX_CLAUSE_PAIRS:
                    is_active[opposite_clause] = not _is_blocked(
                        index, opposite_clause, pivot, defining_clauses[:defining_count], marks
                    )
            break


@force_inline
def _is_blocked(
    index: ClauseIndex, clause: int, pivot: int, defining_clauses: IntArray, marks: NDArray[np.bool_]
) -> bool:
    """Return whether every resolvent of `clause` with `defining_clauses` on `pivot` is a tautology."""
    for literal in get_clause_literals(index, np.uint64(clause)):
        marks[literal] = literal != pivot ^ 1
    blocked = True
    for pivot_clause in defining_clauses:
        is_tautology = False
        for literal in get_clause_literals(index, np.uint64(pivot_clause)):
            is_tautology |= marks[literal ^ ONE]
        blocked &= is_tautology
    for literal in get_clause_literals(index, np.uint64(clause)):
        marks[literal] = False
    return blocked
