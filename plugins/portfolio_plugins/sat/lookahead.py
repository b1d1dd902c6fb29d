"""Look-ahead DPLL (Li and Anbulagan; Heule and van Maaren), to solve a formula or split it into cubes.

At each node it propagates both values of the preselected variables and eliminates failed literals. It
branches on the variable whose two values both shorten the most clauses, weighted by clause tightness.
"""

import numpy as np
from numba import uint32

from portfolio.engine import compiled
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.circuit import as_literals
from portfolio.solvers.cdcl.decisions import sort_by_key
from portfolio.solvers.dpll.trail import (
    CONFLICT,
    SHORTENING_FACTOR,
    State,
    assign_and_propagate,
    create_state,
    flip_last_decision,
    is_within_size_limit,
    undo_assignments,
)
from portfolio.solvers.jit import jit_subroutine

_MIN_CANDIDATES, _MAX_CANDIDATES = 12, 100

_SATISFIED, _EXHAUSTED, _CUBE = range(3)


def split_into_cubes(formula: Cnf, max_depth: int) -> Sat | Unsat | list[list[int]] | None:
    """Return the unrefuted cubes of `max_depth` decisions. Every model satisfies one of them."""
    if not is_within_size_limit(formula):
        return None
    state, consistent = create_state(formula)
    if not consistent:
        return Unsat()
    cubes = list[list[int]]()
    while (outcome := _search_next_cube(state, max_depth, bool(cubes))) == _CUBE:
        positions = state.decisions[: state.sizes[1]]
        cubes.append(as_literals(state.trail[np.maximum(positions, ~positions)]).tolist())
    return Sat(state.values[0::2] > 0) if outcome == _SATISFIED else cubes or Unsat()


@compiled
def _search_next_cube(state: State, max_depth: int, has_conflict: bool) -> int:
    counters, decisions = state.sizes, state.decisions
    while True:
        if has_conflict:
            literal = flip_last_decision(state)
            if literal < 0:
                return _EXHAUSTED
        elif counters[1] >= max_depth:
            return _CUBE
        else:
            candidate_count = _preselect_candidates(state)
            if not candidate_count:
                return _SATISFIED
            literal, has_conflict = _look_ahead(state, candidate_count)
            if has_conflict or literal < 0:
                continue
            decisions[counters[1]] = counters[0]
            counters[1] += 1
        has_conflict = assign_and_propagate(state, literal) == CONFLICT


@jit_subroutine
def _preselect_candidates(state: State) -> int:
    """Sort the unassigned variables of unsatisfied clauses by score, and return their count."""
    clause_tails, values, tightness, scores = state.clause_tails, state.values, state.tightness, state.scores
    total_weight, candidate_count = 0.0, 0
    for literal in range(len(values)):
        offset, end, weight = state.starts[literal], state.starts[literal + 1] * (values[literal] == 0), 0.0
        while offset < end:
            product, satisfied = 1.0, False
            for position in range(offset + 1, offset + 1 + clause_tails[uint32(offset)]):
                other_literal = clause_tails[uint32(position)]
                satisfied |= values[uint32(other_literal)] > 0
                product *= tightness[uint32(other_literal ^ 1)] if values[uint32(other_literal)] == 0 else 1.0
            weight += 0.0 if satisfied else min(product, 1e9) + 1e-9
            offset += 1 + clause_tails[uint32(offset)]
        scores[literal], total_weight = weight, total_weight + weight
    for literal in range(0, len(values), 2):
        state.candidates[candidate_count] = literal
        candidate_count += scores[literal] + scores[literal + 1] > 0
    for literal in range(len(values) if candidate_count else 0):
        tightness[literal] = (
            min(0.02 + scores[literal] * 2 * candidate_count / total_weight, 8.0) / SHORTENING_FACTOR
        )
    for literal in state.candidates[:candidate_count]:
        scores[literal] = -tightness[literal] * tightness[literal + 1]
    sort_by_key(state.candidates[:candidate_count], scores)
    return candidate_count


@jit_subroutine
def _look_ahead(state: State, candidate_count: int) -> tuple[int, bool]:
    """Return the decision literal (-1 if failed literals invalidated it) and whether the node conflicts."""
    best_literal, best_score = -1, -1.0
    for literal in state.candidates[
        : min(candidate_count, max(_MIN_CANDIDATES, min(candidate_count // 10, _MAX_CANDIDATES)))
    ]:
        if state.values[literal]:
            continue
        trail_size = state.sizes[0]
        true_weight = assign_and_propagate(state, literal)
        undo_assignments(state, trail_size)
        false_weight = assign_and_propagate(state, literal ^ 1)
        if true_weight == CONFLICT and false_weight == CONFLICT:
            return -1, True
        if true_weight == CONFLICT:
            continue
        undo_assignments(state, trail_size)
        if false_weight == CONFLICT:
            assign_and_propagate(state, literal)
        elif true_weight * false_weight + 1e-3 * (true_weight + false_weight) > best_score:
            best_literal, best_score = (
                literal ^ (false_weight < true_weight),
                true_weight * false_weight + 1e-3 * (true_weight + false_weight),
            )
    return (best_literal if best_literal >= 0 and state.values[best_literal] == 0 else -1), False
