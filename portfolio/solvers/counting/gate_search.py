"""The gate-extraction kernel. A clause is ready for a variable when all its other variables are known."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Literals
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.clauses import get_clause_literals, get_variable_occurrences
from portfolio.solvers.jit import ONE, force_inline

Integers = NDArray[np.int32]

_TABLE_VARIABLES = 10
_TABLE = np.packbits(
    (np.arange(1 << _TABLE_VARIABLES) >> np.arange(_TABLE_VARIABLES)[:, None]) & 1, axis=1
).view(np.int64)
"""Each row is one variable's column of a truth table."""

_EAGER_CHECK_FACTOR = 64


class _Search(NamedTuple):
    known: Integers
    queued: Integers
    queue: Indices
    ready_counts: Integers
    ready_heads: Indices
    """Per variable, the head of its linked list of ready clauses; `ready_links` holds the next pointers."""
    marks: Integers
    ready_links: Indices
    unknown_counts: Integers
    ready: Indices


def find_gates(
    formula: Cnf, candidates: NDArray[np.intp], inputs: NDArray[np.bool_] | None = None
) -> tuple[Integers, Literals]:
    """Return the variables in topological order (gates negated) and the clauses that imply each gate.

    Variables set in `inputs` never become gates.
    """
    variable_count, clause_count = formula.variables, formula.clause_count
    state = _Search(
        known=np.zeros(variable_count, np.int32),
        queued=np.zeros(variable_count, np.int32) if inputs is None else inputs.astype(np.int32),
        queue=np.zeros(variable_count, np.uint32),
        ready_counts=np.zeros(variable_count, np.int32),
        ready_heads=np.zeros(variable_count, np.uint32),
        marks=np.zeros(variable_count, np.int32),
        ready_links=np.zeros(clause_count, np.uint32),
        unknown_counts=(formula.clause_lengths() + 1).astype(np.int32),
        ready=np.zeros(clause_count, np.uint32),
    )
    order, gate_clauses = np.zeros(variable_count, np.int32), np.zeros(len(formula.literals), np.int32)
    write_offset = _find_gates(ClauseIndex.from_cnf(formula), state, candidates - 1, order, gate_clauses)
    return order, gate_clauses[:write_offset]


@compiled
def _find_gates(
    index: ClauseIndex, state: _Search, candidates: NDArray[np.intp], order: Integers, gate_clauses: Literals
) -> int:
    """Fill `order` with the inputs and negated gates. Return the used length of `gate_clauses`."""
    head = tail = known_count = write_offset = candidate = 0
    for clause in range(np.uint64(len(state.unknown_counts))):
        tail = _decrement_unknown_count(index, state, clause, tail)
    while head < tail or candidate < len(candidates):
        if head < tail:
            variable = np.uint64(state.queue[head % len(order)])
            head, state.queued[variable] = head + 1, 0
            ready_clauses, next_clause = (
                state.ready[: state.ready_counts[variable]],
                state.ready_heads[variable],
            )
            for position in range(len(ready_clauses)):
                ready_clauses[position], next_clause = next_clause, state.ready_links[next_clause]
            if not (
                _has_unit_conflict(index, ready_clauses, variable, state.marks)
                or _is_truth_table_empty(index, ready_clauses, variable, state.marks)
            ):
                continue
            order[known_count] = -1 - np.int64(variable)
            write_offset = _write_gate_clauses(index, ready_clauses, variable, gate_clauses, write_offset)
        else:
            variable, candidate = np.uint64(candidates[candidate]), candidate + 1
            if state.known[variable]:
                continue
            order[known_count] = variable + ONE
        known_count, state.known[variable] = known_count + 1, 1
        for incident_clause in get_variable_occurrences(index, variable):
            tail = _decrement_unknown_count(index, state, np.uint64(incident_clause), tail)
    return write_offset


@force_inline
def _decrement_unknown_count(index: ClauseIndex, state: _Search, clause: Any, tail: int) -> int:
    state.unknown_counts[clause] -= 1
    if state.unknown_counts[clause] != 1:
        return tail
    variable = ONE
    for literal in get_clause_literals(index, clause):
        variable = variable if state.known[literal >> ONE] else literal >> ONE
    state.ready_links[clause], state.ready_heads[variable] = state.ready_heads[variable], clause
    state.ready_counts[variable] += 1
    ready_count = state.ready_counts[variable]
    # Checking after every clause would be quadratic in the variable's occurrence count.
    should_check = (
        ready_count <= _EAGER_CHECK_FACTOR * len(get_clause_literals(index, clause))
        or ready_count & (ready_count - 1) == 0
    )
    if state.queued[variable] or not should_check:
        return tail
    state.queued[variable], state.queue[tail % len(state.queue)] = 1, variable
    return tail + 1


@force_inline
def _has_unit_conflict(index: ClauseIndex, ready_clauses: Indices, gate: Any, marks: Integers) -> bool:
    """With `gate` removed, whether the units in `ready_clauses` falsify a clause: an n-ary AND gate."""
    for clause in ready_clauses:
        if len(get_clause_literals(index, clause)) == 2:
            for literal in get_clause_literals(index, clause):
                marks[literal >> ONE] = 1 + (literal & 1)
    conflict = False
    for clause in ready_clauses:
        falsified = True
        for literal in get_clause_literals(index, clause):
            falsified &= literal >> ONE == gate or marks[literal >> ONE] == 2 - (literal & 1)
        conflict |= falsified
    _clear_marks(index, ready_clauses, marks)
    return conflict


@force_inline
def _is_truth_table_empty(index: ClauseIndex, ready_clauses: Indices, gate: Any, marks: Integers) -> bool:
    """With `gate` removed, whether no truth-table row satisfies all `ready_clauses`."""
    row_mask = -1
    for word in range(_TABLE.shape[1] if len(ready_clauses) > 2 else 0):
        row_mask, table_variable_count = -1, 0
        for clause in ready_clauses:
            clause_bits = 0
            for literal in get_clause_literals(index, clause):
                variable = literal >> ONE
                if variable != gate:
                    table_variable_count += marks[variable] == 0
                    marks[variable] = marks[variable] or table_variable_count
                    # A clause that exceeds `_TABLE_VARIABLES` is skipped, which is sound but incomplete.
                    is_in_table = marks[variable] <= _TABLE_VARIABLES
                    clause_bits |= (
                        _TABLE[marks[variable] - 1, word] ^ -np.int64(literal & 1) if is_in_table else -1
                    )
            row_mask &= clause_bits
        _clear_marks(index, ready_clauses, marks)
        if row_mask or 64 * (word + 1) >= 1 << min(table_variable_count, _TABLE_VARIABLES):
            break
    return row_mask == 0


@force_inline
def _clear_marks(index: ClauseIndex, ready_clauses: Indices, marks: Integers) -> None:
    for clause in ready_clauses:
        for literal in get_clause_literals(index, clause):
            marks[literal >> ONE] = 0


@force_inline
def _write_gate_clauses(
    index: ClauseIndex, ready_clauses: Indices, gate: Any, gate_clauses: Literals, write_offset: int
) -> int:
    for clause in ready_clauses:
        end, implies_gate = write_offset + 1, False
        for literal in get_clause_literals(index, clause):
            if literal >> ONE == gate:
                implies_gate = literal & 1 == 0
            else:
                gate_clauses[end] = (np.int64(literal >> ONE) + 1) * (-1 if literal & 1 else 1)
                end += 1
        gate_clauses[write_offset], gate_clauses[end] = gate + ONE, 0
        write_offset = end + 1 if implies_gate else write_offset
    return write_offset
