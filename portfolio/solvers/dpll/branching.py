"""Branching heuristics for DPLL. Each scores the literals, and one of the best is selected at random.

Satz (Li and Anbulagan) probes both values of the variables in most binary clauses, eliminates failed
literals, and prefers a variable whose two values both create many binary clauses. Satz-Rand (Gomes, Selman
and Kautz) selects any variable whose score is within the fraction `noise` of the maximum. DLIS counts a
literal's unsatisfied clauses. JW-OS (one-sided Jeroslow-Wang) halves a clause's weight for each unassigned
literal.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32
from numpy.typing import NDArray

from portfolio.solvers.dpll.trail import CONFLICT, State, assign_and_propagate, undo_assignments
from portfolio.solvers.jit import RngState, draw_uint32, jit_subroutine, scale_to_bound

RULES = "satz", "dlis", "jw-os"
SATZ, DLIS, JW_OS = range(3)

_MIN_CANDIDATES = 10


class OccurrenceCounts(NamedTuple):
    """For each unassigned literal, the number of unsatisfied clauses that contain it."""

    binary: NDArray[np.int64]
    ternary: NDArray[np.int64]
    occurrences: NDArray[np.int64]


@jit_subroutine
def propagate_literal(state: State, literal: int) -> float:
    """A non-inlined wrapper shared by all callers, which halves the compile time."""
    return assign_and_propagate(state, literal)


@jit_subroutine
def count_occurrences(state: State, occurrence_counts: OccurrenceCounts, rule: int) -> bool:
    """Fill `occurrence_counts` and the DLIS or JW-OS scores. Return whether any clause is unsatisfied."""
    clause_tails, values, any_unsatisfied = state.clause_tails, state.values, False
    for literal in range(len(values)):
        index, end = state.starts[literal], state.starts[literal + 1] * (values[literal] == 0)
        binary_count, ternary_count, clause_count, weight = 0, 0, 0, 0.0
        while index < end:
            unassigned_count, satisfied = 1, False
            for literal_index in range(index + 1, index + 1 + clause_tails[uint32(index)]):
                value = values[uint32(clause_tails[uint32(literal_index)])]
                unassigned_count, satisfied = unassigned_count + (value == 0), satisfied | (value > 0)
            if not satisfied:
                binary_count, ternary_count, clause_count = (
                    binary_count + (unassigned_count == 2),
                    ternary_count + (unassigned_count == 3),
                    clause_count + 1,
                )
                weight += 1 / (1 << min(unassigned_count, 62))
            index += 1 + clause_tails[uint32(index)]
        occurrence_counts.binary[literal], occurrence_counts.ternary[literal] = binary_count, ternary_count
        occurrence_counts.occurrences[literal], any_unsatisfied = (
            clause_count,
            any_unsatisfied | (clause_count > 0),
        )
        state.scores[literal] = weight if rule == JW_OS else clause_count if rule == DLIS else 0.0
    return any_unsatisfied


@jit_subroutine
def run_lookahead(state: State, occurrence_counts: OccurrenceCounts) -> tuple[int, int, bool]:
    """Compute Satz scores. Return the probed and fixed variable counts, and whether there is a conflict."""
    candidate_count = fixed_count = 0
    for min_binary_count in (4, 3, 0):
        candidate_count = 0
        for literal in range(0, len(state.values), 2):
            positive_count, negative_count = (
                occurrence_counts.binary[literal],
                occurrence_counts.binary[literal + 1],
            )
            is_candidate = min_binary_count == 0 or (
                positive_count * negative_count > 0 and positive_count + negative_count >= min_binary_count
            )
            state.candidates[candidate_count] = literal
            candidate_count += (
                is_candidate
                and occurrence_counts.occurrences[literal] + occurrence_counts.occurrences[literal + 1] > 0
            )
        if candidate_count >= _MIN_CANDIDATES:
            break
    for index in range(candidate_count):
        literal, trail_size = int64(state.candidates[index]), state.sizes[0]
        if state.values[literal]:
            continue
        true_weight = propagate_literal(state, literal)
        undo_assignments(state, trail_size)
        false_weight = propagate_literal(state, literal ^ 1)
        if true_weight == CONFLICT and false_weight == CONFLICT:
            return index + 1, fixed_count, True
        if true_weight != CONFLICT:
            undo_assignments(state, trail_size)
        if false_weight == CONFLICT:
            propagate_literal(state, literal)
        fixed_count += true_weight == CONFLICT or false_weight == CONFLICT
        state.scores[literal] = state.scores[literal + 1] = (
            1024 * true_weight * false_weight + true_weight + false_weight + 1
        )
    return candidate_count, fixed_count, False


@jit_subroutine
def select_literal(scores: NDArray[np.float64], noise: float, rng_state: RngState) -> int:
    max_score, selected_literal, tie_count = 0.0, -1, 0
    for score in scores:
        max_score = max(max_score, score)
    for literal in range(len(scores)):
        if scores[literal] > 0 and scores[literal] >= max_score * (1 - noise):
            tie_count += 1
            if scale_to_bound(draw_uint32(rng_state), np.uint64(tie_count)) == 0:
                selected_literal = literal
    return selected_literal
