"""A partial assignment with unit propagation that sums the weights of the clauses it shortens.

Kernels in other files inline these helpers: after editing them, delete Numba's cache.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf
from portfolio.problems.circuit import AigLiterals, make_literals
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.jit import force_inline
from portfolio.solvers.units import get_unit_literals

SHORTENING_FACTOR = 3.3
"""The factor by which a clause's weight grows for each falsified literal."""

CONFLICT = -1.0
_MAX_WORDS = 1 << 26


class State(NamedTuple):
    starts: AigLiterals
    clause_tails: AigLiterals
    """For each literal and each of its clauses: the count of the other literals, then those literals."""

    values: NDArray[np.int8]
    """Indexed by literal: 1 if true, -1 if false."""

    trail: AigLiterals
    sizes: NDArray[np.int64]
    """The lengths of `trail` and `decisions`."""

    decisions: AigLiterals
    """The trail index of each decision, bitwise inverted while its second branch is explored."""

    tightness: NDArray[np.float64]
    """For each literal, the total weight of the clauses that are shortened if it is false."""

    scores: NDArray[np.float64]
    candidates: AigLiterals


def is_within_size_limit(formula: Cnf) -> bool:
    """Each clause is stored once for each of its literals."""
    return int((formula.clause_lengths() ** 2).sum()) <= _MAX_WORDS


def create_state(formula: Cnf) -> tuple[State, bool]:
    """Return the state with unit clauses propagated, and whether it is conflict-free."""
    clause_lengths, index, literal_count = (
        formula.clause_lengths(),
        ClauseIndex.from_cnf(formula),
        2 * formula.variables,
    )
    starts, clause_tails, trail, decisions, candidates = (
        np.zeros(array_length, np.int32)
        for array_length in (
            literal_count + 1,
            int((clause_lengths**2).sum()),
            literal_count,
            literal_count,
            literal_count,
        )
    )
    values, stack_sizes = np.zeros(literal_count, np.int8), np.zeros(2, np.int64)
    state = State(
        starts,
        clause_tails,
        values,
        trail,
        stack_sizes,
        decisions,
        np.ones(literal_count),
        np.zeros(literal_count),
        candidates,
    )
    return state, bool(clause_lengths.all()) and _load_clauses(
        index, state, make_literals(get_unit_literals(index))
    )


@compiled
def _load_clauses(index: ClauseIndex, state: State, units: AigLiterals) -> bool:
    end = 0
    for literal in range(len(state.values)):
        for clause in index.occurrences[
            index.occurrence_starts[literal] : index.occurrence_starts[literal + 1]
        ]:
            start, end = end, end + 1
            for tail_literal in index.literals[index.clause_starts[clause] : index.clause_starts[clause + 1]]:
                if tail_literal != literal:
                    state.clause_tails[end], end = tail_literal, end + 1
            state.clause_tails[start] = end - start - 1
        state.starts[literal + 1] = end
    for unit in units:
        if state.values[unit] < 0 or (
            state.values[unit] == 0 and assign_and_propagate(state, unit) == CONFLICT
        ):
            return False
    return True


@force_inline
def assign_and_propagate(state: State, assumption: int) -> float:
    """Assign and propagate `assumption`. Return the weight of the shortened clauses, or `CONFLICT`."""
    clause_tails, values, trail, tightness = state.clause_tails, state.values, state.trail, state.tightness
    head = trail_size = state.sizes[0]
    values[assumption], values[assumption ^ 1], trail[trail_size], trail_size, weight = (
        1,
        -1,
        assumption,
        trail_size + 1,
        0.0,
    )
    while head < trail_size and weight != CONFLICT:
        false_literal, head = uint32(trail[head] ^ 1), head + 1
        index, end = state.starts[false_literal], state.starts[false_literal + 1]
        while index < end:
            unassigned_count, last_unassigned, product, max_value = (
                0,
                0,
                SHORTENING_FACTOR * SHORTENING_FACTOR,
                -1,
            )
            for literal_index in range(index + 1, index + 1 + clause_tails[uint32(index)]):
                literal = clause_tails[uint32(literal_index)]
                value = values[uint32(literal)]
                max_value, unassigned_count, last_unassigned = (
                    max(max_value, value),
                    unassigned_count + (value == 0),
                    literal if value == 0 else last_unassigned,
                )
                product *= tightness[uint32(literal ^ 1)] if value == 0 else 1.0
            index += 1 + clause_tails[uint32(index)]
            weight += min(product, 1e9) if max_value == 0 and unassigned_count > 1 else 0.0
            if max_value < 0:
                weight = CONFLICT
                break
            if max_value == 0 and unassigned_count == 1:
                values[last_unassigned], values[last_unassigned ^ 1], trail[trail_size], trail_size = (
                    1,
                    -1,
                    last_unassigned,
                    trail_size + 1,
                )
    state.sizes[0] = trail_size
    return weight


@force_inline
def undo_assignments(state: State, trail_size: int) -> None:
    for literal in state.trail[trail_size : state.sizes[0]]:
        state.values[literal] = state.values[literal ^ 1] = 0
    state.sizes[0] = trail_size


@force_inline
def flip_last_decision(state: State) -> int:
    """Undo the last decision with an untried branch. Return its negation, or -1 if there is none."""
    stack_sizes, decisions = state.sizes, state.decisions
    while stack_sizes[1] and decisions[stack_sizes[1] - 1] < 0:
        stack_sizes[1] -= 1
    if not stack_sizes[1]:
        return -1
    trail_index = decisions[stack_sizes[1] - 1]
    decisions[stack_sizes[1] - 1] = ~trail_index
    undo_assignments(state, trail_index)
    return int(state.trail[trail_index] ^ 1)
