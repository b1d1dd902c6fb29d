"""Maps an AIG to 4-input LUTs, which needs about a third of the variables of the Tseitin encoding.

In reverse topological order, each gate is merged with its single-fanout fanins while that saves clauses.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems.circuit import AigLiterals, Circuit, make_literals, map_literals
from portfolio.solvers.cdcl.state import MAX_FANINS
from portfolio.solvers.jit import force_inline

TRUE_TABLE = 0xFFFF
LEAF_TABLES = (0xAAAA, 0xCCCC, 0xF0F0, 0xFF00)
"""The truth table of each leaf."""

CoverTable = NDArray[np.uint8]
"""For each truth table, the number of cubes in its cover, followed by the cubes.

A cube's low four bits are the mask of its leaves, and the high four bits are their values.
"""


class Netlist(NamedTuple):
    first_gate: int
    fanins: AigLiterals
    """Four fanin nodes per LUT. Unused slots are 0."""

    truth_tables: AigLiterals
    images: AigLiterals
    """The netlist literal of each AIG node, negative if unmapped. Inputs and latches keep their literals."""

    def get_source_literals(self) -> AigLiterals:
        """Return the AIG literal of each netlist node."""
        return make_literals(2 * np.flatnonzero(self.images >= 0))


def build_netlist(circuit: Circuit, roots: AigLiterals) -> Netlist:
    """Build a netlist with a node for each of `roots`, which should include the next-state literals."""
    fanout_counts = np.bincount(np.concatenate([circuit.gates, roots, roots]) >> 1, minlength=circuit.nodes)
    is_mapped = np.arange(circuit.nodes) < circuit.first_gate
    is_mapped[roots >> 1] = True
    fanins, truth_tables = np.zeros((circuit.nodes, MAX_FANINS), np.int32), np.zeros(circuit.nodes, np.int32)
    _map_to_luts(
        circuit.gates, circuit.first_gate, fanout_counts, get_cover_table(), is_mapped, fanins, truth_tables
    )
    images = make_literals(np.where(is_mapped, 2 * is_mapped.cumsum() - 2, -2))
    renumbered = make_literals(map_literals(images, 2 * fanins[is_mapped]) >> 1)
    return Netlist(circuit.first_gate, renumbered, truth_tables[is_mapped], images)


@functools.cache
def get_cover_table() -> CoverTable:
    cubes = [care | value << 4 for care in range(16) for value in range(16) if value & care == value]
    cubes.sort(key=lambda cube: (cube & 15).bit_count())
    minterm_masks = [sum(1 << row for row in range(16) if row & cube & 15 == cube >> 4) for cube in cubes]
    table = np.zeros((TRUE_TABLE + 1, 16), np.uint8)
    _compute_covers(make_literals(cubes), make_literals(minterm_masks), table)
    return table


@force_inline
def count_clauses(table: CoverTable, truth_table: int) -> int:
    return int(table[truth_table, 0]) + int(table[truth_table ^ TRUE_TABLE, 0])


@force_inline
def write_clause(
    table: CoverTable,
    truth_table: int,
    clause_index: int,
    node: int,
    fanins: AigLiterals,
    clause: AigLiterals,
) -> int:
    """Write defining clause `clause_index` of `node` to `clause`, as AIG literals. Return its length."""
    is_on_set = clause_index < table[truth_table, 0]
    cube = (
        table[truth_table, 1 + clause_index]
        if is_on_set
        else table[truth_table ^ TRUE_TABLE, 1 + clause_index - table[truth_table, 0]]
    )
    clause[0], length = 2 * node + (not is_on_set), 1
    for slot in range(MAX_FANINS):
        if cube >> slot & 1:
            clause[length], length = (
                2 * fanins[MAX_FANINS * node + slot] + (cube >> (4 + slot) & 1),
                length + 1,
            )
    return length


@compiled
def _compute_covers(cubes: AigLiterals, minterm_masks: AigLiterals, table: CoverTable) -> None:
    """Cover each truth table greedily, largest cubes first, and then remove the redundant cubes."""
    selected = np.zeros(16, np.int32)
    for truth_table in range(len(table)):
        cube_count = covered_mask = 0
        for index in range(len(cubes)):
            if minterm_masks[index] & ~truth_table == 0 and minterm_masks[index] & ~covered_mask:
                selected[cube_count], cube_count, covered_mask = (
                    index,
                    cube_count + 1,
                    covered_mask | minterm_masks[index],
                )
        cover_size = covered_mask = 0
        for index in range(cube_count):
            remainder_mask = covered_mask
            for later_index in range(index + 1, cube_count):
                remainder_mask |= minterm_masks[selected[later_index]]
            if remainder_mask != truth_table:
                cover_size, covered_mask = cover_size + 1, covered_mask | minterm_masks[selected[index]]
                table[truth_table, cover_size] = cubes[selected[index]]
        table[truth_table, 0] = cover_size


@compiled
def _map_to_luts(
    gates: AigLiterals,
    first_gate: int,
    fanout_counts: NDArray[np.intp],
    table: CoverTable,
    is_mapped: NDArray[np.bool_],
    fanins: AigLiterals,
    truth_tables: AigLiterals,
) -> None:
    values, cone_roots = np.zeros(len(is_mapped), np.int32), np.zeros(len(is_mapped), np.int32)
    cone, leaves = np.zeros(64, np.int32), np.zeros(128, np.int32)
    for root in range(len(is_mapped) - 1, first_gate - 1, -1):
        if not is_mapped[root]:
            continue
        cone[0], cone_roots[root], cone_size, fanin_cursor, clause_count = root, root, 1, 0, 0
        while True:
            leaf_count, truth_table = _evaluate_cut(
                gates, first_gate, cone[:cone_size], cone_roots, leaves, values
            )
            if cone_size == 1 or (
                leaf_count <= MAX_FANINS and count_clauses(table, truth_table) <= clause_count + 2
            ):
                truth_tables[root], clause_count = truth_table, count_clauses(table, truth_table)
                for slot in range(MAX_FANINS):
                    fanins[root, slot] = leaves[slot] if slot < leaf_count else 0
            else:
                cone_size -= 1
                cone_roots[cone[cone_size]] = 0
            # Breadth first, so that a multiplexer is complete before its data inputs fill the cut.
            while fanin_cursor < 2 * cone_size < len(cone):
                node = gates[2 * (cone[fanin_cursor >> 1] - first_gate) + (fanin_cursor & 1)] >> 1
                fanin_cursor += 1
                if node >= first_gate and fanout_counts[node] == 1:
                    cone[cone_size], cone_roots[node], cone_size = node, root, cone_size + 1
                    break
            else:
                break
        for slot in range(MAX_FANINS):
            is_mapped[fanins[root, slot]] = True


@force_inline
def _evaluate_cut(
    gates: AigLiterals,
    first_gate: int,
    cone: AigLiterals,
    cone_roots: AigLiterals,
    leaves: AigLiterals,
    values: AigLiterals,
) -> tuple[int, int]:
    """Return the number of leaves of `cone`, and the truth table of its root, `cone[0]`."""
    leaf_count = 0
    for index in range(len(cone) - 1, -1, -1):
        truth_table = TRUE_TABLE
        for side in range(2):
            operand = gates[2 * (cone[index] - first_gate) + side]
            if operand > 1 and cone_roots[operand >> 1] != cone[0]:
                slot, leaves[leaf_count] = 0, operand >> 1
                while leaves[slot] != operand >> 1:
                    slot += 1
                leaf_count, values[operand >> 1] = max(leaf_count, slot + 1), LEAF_TABLES[slot % MAX_FANINS]
            truth_table &= values[operand >> 1] ^ -(operand & 1)
        values[cone[index]] = truth_table
    return leaf_count, values[cone[0]]
