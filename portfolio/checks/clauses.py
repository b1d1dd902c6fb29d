"""The checkers' CNF encoding of a combinational circuit. A multiplexer or a wide AND takes one variable."""

from typing import Any

import numpy as np
import pysolvers

from portfolio.problems.circuit import AigLiterals, Circuit, as_literals


class ClauseLoader:
    """Loads gates into PySAT's MiniSat in node order. Node n is the variable n + 1.

    Only inputs and `roots` are certain to be constrained: a gate with one fanout may be merged into it.
    """

    def __init__(self, solver: Any, circuit: Circuit, roots: AigLiterals) -> None:
        self._solver, self._loaded_count = solver, 0
        fanins = np.append(np.zeros(2 * circuit.first_gate, np.int32), circuit.gates).reshape(-1, 2)
        is_gate = np.arange(circuit.nodes) >= circuit.first_gate
        fanout_counts = np.bincount(
            np.concatenate([circuit.gates, roots, roots]) >> 1, minlength=circuit.nodes
        )
        is_private = is_gate & (fanout_counts == 1)
        multiplexers, operands = _find_multiplexers(fanins, is_private)
        is_and = is_gate.copy()
        is_and[multiplexers] = is_and[fanins[multiplexers] >> 1] = False
        self._batches = [
            *_encode_multiplexers(multiplexers, *operands),
            *_encode_ands(fanins, is_and, is_private),
        ]
        solver.add_clause([-1])
        # The solver requires every variable of an assumption to be declared.
        solver.add_clause([circuit.nodes, -circuit.nodes])

    def load_cone(self, literals: AigLiterals) -> None:
        """Load all nodes up to the greatest one in `literals`."""
        node_count = max(self._loaded_count, int(literals.max(initial=0) >> 1) + 1)
        # PySAT's wrapper around this function takes longer than the function itself.
        add_clause, handle = pysolvers.minisat22_add_cl, self._solver.minisat
        for outputs, clauses in self._batches:
            start, end = np.searchsorted(outputs, [self._loaded_count, node_count])
            for clause in as_literals(clauses[start:end]).tolist():
                add_clause(handle, clause)
        self._loaded_count = node_count


Batch = tuple[AigLiterals, AigLiterals]
"""Sorted nodes, and for each a row that is one of its clauses, as AIG literals."""


def _find_multiplexers(fanins: AigLiterals, is_private: Any) -> tuple[Any, Any]:
    """Return the gates that are ~(c & t) & ~(~c & e), and their rows c, t and e."""
    nodes = np.flatnonzero(((fanins & 1 == 1) & is_private[fanins >> 1]).all(axis=1))
    first, second = fanins[fanins[nodes] >> 1].transpose(1, 0, 2)
    is_opposite = (first[:, :, None] ^ second[:, None, :] == 1).reshape(-1, 4)
    rows, (first_sides, second_sides) = np.arange(len(nodes)), np.divmod(is_opposite.argmax(axis=1), 2)
    operands = np.array(
        [first[rows, first_sides], first[rows, 1 - first_sides], second[rows, 1 - second_sides]]
    )
    is_match = np.zeros(len(fanins), np.bool_)
    is_match[nodes] = is_opposite.any(axis=1)
    # A gate cannot be both a multiplexer and the merged half of another.
    is_selected = is_match[nodes] & ~is_match[fanins[nodes] >> 1].any(axis=1)
    return nodes[is_selected], operands[:, is_selected]


def _encode_multiplexers(nodes: Any, condition: Any, if_true: Any, if_false: Any) -> list[Batch]:
    inverted_output = 2 * nodes + 1
    return [
        (nodes, np.stack([unselected, value ^ sign, inverted_output ^ sign ^ 1], axis=1))
        for unselected, value in ((condition ^ 1, if_true), (condition, if_false))
        for sign in (0, 1)
    ]


def _encode_ands(fanins: AigLiterals, is_and: Any, is_private: Any) -> list[Batch]:
    nodes, operands = np.repeat(np.flatnonzero(is_and), 2), fanins[is_and].ravel()
    is_merged = (operands & 1 == 0) & (is_and & is_private)[operands >> 1]
    owners = np.arange(len(fanins))
    owners[operands[is_merged] >> 1] = nodes[is_merged]
    while not np.array_equal(owners, grandparents := owners[owners]):
        owners = grandparents
    outputs = owners[nodes[~is_merged]]
    order = np.argsort(outputs, kind="stable")
    outputs, operands = outputs[order], operands[~is_merged][order]
    batches = [(outputs, np.stack([2 * outputs + 1, operands], axis=1))]
    operand_counts = np.bincount(outputs)[outputs]
    for count in np.unique(operand_counts):
        gates, rows = outputs[operand_counts == count][::count], operands[operand_counts == count]
        batches.append((gates, np.column_stack([2 * gates, rows.reshape(-1, count) ^ 1])))
    return batches
