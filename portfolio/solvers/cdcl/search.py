"""Conflict-driven search within a domain, after GipSAT (Su, Yang, Ci and others).

A query is `begin_query`, any `assign_at_root` calls and temporary clauses, and then `solve_query`. It starts
from an empty trail, so the clauses that it skips cannot be left with stale watches.
"""

from numba import uint32

from portfolio.problems.circuit import TRUE, AigLiterals
from portfolio.solvers.cdcl.clauses import (
    WATCH_SIZE,
    add_clause,
    add_watch,
    collect_garbage,
    get_literals,
    needs_collection,
    remove_clause,
)
from portfolio.solvers.cdcl.decisions import NONE, bump_variables, pick_decision
from portfolio.solvers.cdcl.state import (
    HEADER_SIZE,
    LEARNT,
    MAX_RANK,
    ORIGIN,
    RANK,
    SIZE,
    UNASSIGNED,
    USED,
    VALUE_FALSE,
    VALUE_TRUE,
    Solver,
)
from portfolio.solvers.jit import force_inline, jit_subroutine

SATISFIED, REFUTED, UNDECIDED = 10, 20, 0

UNLIMITED = 2**62
STEPWISE = -1
"""A `conflict_budget` with which `solve_query` returns before each decision, for `decide_literal`."""

_RESTART_CONFLICTS = 64


@jit_subroutine
def end_query(solver: Solver) -> None:
    """Clear the trail and remove the temporary clauses."""
    _unassign_from(solver, 0)
    solver.level = solver.ranked_count = 0
    while solver.temporary_count:
        solver.temporary_count -= 1
        remove_clause(solver, solver.temporaries[solver.temporary_count])


@jit_subroutine
def begin_query(solver: Solver, rank: int) -> None:
    end_query(solver)
    if needs_collection(solver):
        collect_garbage(solver)
    solver.rank = rank
    assign_at_root(solver, TRUE, MAX_RANK)


@force_inline
def assign_at_root(solver: Solver, literal: int, rank: int) -> None:
    """Assign the unassigned `literal` for this query, as if by a unit clause of rank `rank`."""
    solver.root_ranks[literal >> 1] = rank
    _assign_literal(solver, literal, NONE)


@force_inline
def decide_literal(solver: Solver, literal: int) -> None:
    solver.level_starts[solver.level] = solver.trail_size
    solver.level += 1
    if solver.values[literal] == UNASSIGNED:
        _assign_literal(solver, literal, NONE)


@jit_subroutine
def solve_query(solver: Solver, assumptions: AigLiterals, conflict_budget: int) -> int:
    """If the result is `REFUTED`, `solver.failed` flags the assumptions in the unsatisfiable core."""
    for literal in assumptions:
        solver.failed[literal] = 0
    initial_conflicts = solver.conflicts
    restart_count = 0
    next_restart = solver.conflicts + _RESTART_CONFLICTS
    while True:
        conflict = _propagate_units(solver)
        if conflict != NONE:
            if solver.level <= len(assumptions):
                _analyze_final(solver, get_literals(solver, conflict))
                return REFUTED
            solver.conflicts += 1
            _analyze_conflict(solver, conflict)
        elif solver.level < len(assumptions):
            literal = assumptions[solver.level]
            if solver.values[literal] == VALUE_FALSE:
                solver.failed[literal] = 1
                _analyze_final(solver, assumptions[solver.level : solver.level + 1])
                return REFUTED
            decide_literal(solver, literal)
        elif solver.conflicts >= next_restart:
            restart_count += 1
            next_restart = solver.conflicts + _RESTART_CONFLICTS * (restart_count & -restart_count)
            backtrack_to_level(solver, 0 if needs_collection(solver) else len(assumptions))
            if needs_collection(solver):
                _compute_root_ranks(solver)
                collect_garbage(solver)
        else:
            literal = pick_decision(solver)
            if literal == NONE or solver.conflicts - initial_conflicts > conflict_budget:
                return SATISFIED if literal == NONE else UNDECIDED
            decide_literal(solver, literal)


@force_inline
def _assign_literal(solver: Solver, literal: int, reason: int) -> None:
    solver.values[uint32(literal)], solver.values[uint32(literal ^ 1)] = VALUE_TRUE, VALUE_FALSE
    solver.levels[uint32(literal >> 1)], solver.reasons[uint32(literal >> 1)] = solver.level, reason
    solver.trail[uint32(solver.trail_size)] = literal
    solver.trail_size += 1


@jit_subroutine
def _unassign_from(solver: Solver, trail_start: int) -> None:
    cursor = solver.cursor
    for index in range(trail_start, solver.trail_size):
        literal = solver.trail[uint32(index)]
        solver.values[uint32(literal)] = solver.values[uint32(literal ^ 1)] = UNASSIGNED
        solver.phases[uint32(literal >> 1)] = (literal & 1) ^ 1
        cursor = max(cursor, solver.positions[uint32(literal >> 1)])
    solver.trail_size = trail_start
    solver.propagation_head = trail_start
    solver.cursor = min(cursor, solver.queue_size - 1)


@force_inline
def backtrack_to_level(solver: Solver, level: int) -> None:
    if level < solver.level:
        _unassign_from(solver, solver.level_starts[level])
        solver.level = level


@force_inline
def _propagate_units(solver: Solver) -> int:
    """Return the conflicting clause, or `NONE`."""
    values, watches, arena, min_rank = solver.values, solver.watches, solver.arena, solver.rank
    conflict = NONE
    while conflict == NONE and solver.propagation_head < solver.trail_size:
        false_literal = solver.trail[uint32(solver.propagation_head)] ^ 1
        solver.propagation_head += 1
        solver.ticks += 1
        index = solver.watch_lists[uint32(4 * false_literal)]
        end = solver.watch_lists[uint32(4 * false_literal + 1)]
        while index < end:
            blocker, index = watches[uint32(index)], index + WATCH_SIZE
            if values[uint32(blocker)] == VALUE_TRUE or watches[uint32(index - 2)] < min_rank:
                continue
            clause = watches[uint32(index - 1)]
            if clause < 0:
                clause = ~clause
            else:
                clause_start = clause + HEADER_SIZE
                blocker = watches[uint32(index - WATCH_SIZE)] = (
                    arena[uint32(clause_start)] ^ arena[uint32(clause_start + 1)] ^ false_literal
                )
                if values[uint32(blocker)] == VALUE_TRUE:
                    continue
                candidate, clause_end = clause_start + 2, clause_start + arena[uint32(clause + SIZE)]
                while candidate < clause_end and values[uint32(arena[uint32(candidate)])] == VALUE_FALSE:
                    candidate += 1
                if candidate < clause_end:
                    literal = arena[uint32(candidate)]
                    arena[uint32(clause_start)] = blocker
                    arena[uint32(clause_start + 1)] = literal
                    arena[uint32(candidate)] = false_literal
                    add_watch(solver, literal, blocker, watches[uint32(index - 2)], clause)
                    index, end = index - WATCH_SIZE, end - WATCH_SIZE
                    for word in range(WATCH_SIZE):
                        watches[uint32(index + word)] = watches[uint32(end + word)]
                    continue
            if values[uint32(blocker)] == VALUE_FALSE:
                conflict = clause
                break
            _assign_literal(solver, blocker, clause)
        solver.watch_lists[uint32(4 * false_literal + 1)] = end
    return conflict


@jit_subroutine
def _compute_root_ranks(solver: Solver) -> None:
    """Level-0 literals are omitted from learnt clauses, but their ranks bound those clauses' ranks."""
    while solver.ranked_count < (solver.level_starts[0] if solver.level else solver.trail_size):
        variable = solver.trail[solver.ranked_count] >> 1
        solver.ranked_count += 1
        reason = solver.reasons[variable]
        if reason != NONE:
            rank = solver.root_ranks[variable] = solver.arena[reason + RANK]
            for literal in get_literals(solver, reason):
                rank = min(rank, solver.root_ranks[literal >> 1])
            solver.root_ranks[variable] = rank


@jit_subroutine
def _analyze_conflict(solver: Solver, conflict: int) -> None:
    """Learn the first-UIP clause of `conflict`, backjump, and assign its asserting literal."""
    _compute_root_ranks(solver)
    rank, learnt_size, pending_count, index, clause, marked_count = (
        MAX_RANK,
        1,
        0,
        solver.trail_size,
        conflict,
        0,
    )
    while True:
        rank = min(rank, solver.arena[clause + RANK])
        if solver.arena[clause + ORIGIN] == LEARNT:
            solver.arena[clause + ORIGIN] = USED
        for literal in get_literals(solver, clause):
            variable = literal >> 1
            if not solver.levels[variable]:
                rank = min(rank, solver.root_ranks[variable])
            elif not solver.seen[variable]:
                solver.seen[variable] = 1
                solver.marked[marked_count] = variable
                marked_count += 1
                solver.learnt[learnt_size] = literal
                learnt_size += solver.levels[variable] < solver.level
                pending_count += solver.levels[variable] == solver.level
        index, pending_count = index - 1, pending_count - 1
        while not solver.seen[solver.trail[index] >> 1]:
            index -= 1
        if not pending_count:
            break
        clause = solver.reasons[solver.trail[index] >> 1]
    solver.learnt[0], minimised_size, level = solver.trail[index] ^ 1, 1, 0
    for literal in solver.learnt[1:learnt_size]:
        if not _is_redundant(solver, literal >> 1, rank):
            solver.learnt[minimised_size], minimised_size = literal, minimised_size + 1
            if solver.levels[literal >> 1] > level:
                level = solver.levels[literal >> 1]
                solver.learnt[minimised_size - 1], solver.learnt[1] = solver.learnt[1], literal
    for variable in solver.marked[:marked_count]:
        solver.seen[variable] = 0
    bump_variables(solver, solver.marked[:marked_count])
    backtrack_to_level(solver, level)
    solver.learnt_count += 1
    _assign_literal(
        solver, solver.learnt[0], add_clause(solver, solver.learnt[:minimised_size], rank, LEARNT)
    )


@force_inline
def _is_redundant(solver: Solver, variable: int, rank: int) -> bool:
    """Whether the learnt clause's other literals imply `variable` without lowering `rank`."""
    reason = solver.reasons[variable]
    if reason == NONE or solver.arena[reason + RANK] < rank:
        return False
    for index in range(reason + HEADER_SIZE, reason + HEADER_SIZE + solver.arena[reason + SIZE]):
        antecedent = solver.arena[index] >> 1
        if not solver.seen[antecedent] and (
            solver.levels[antecedent] or solver.root_ranks[antecedent] < rank
        ):
            return False
    return True


@jit_subroutine
def _analyze_final(solver: Solver, false_literals: AigLiterals) -> None:
    """Flag in `solver.failed` the assumptions that falsify `false_literals`."""
    for literal in false_literals:
        solver.seen[literal >> 1] = solver.levels[literal >> 1] > 0
    first_decision = solver.level_starts[0] if solver.level else solver.trail_size
    for index in range(solver.trail_size - 1, first_decision - 1, -1):
        variable = solver.trail[index] >> 1
        if solver.seen[variable]:
            if solver.reasons[variable] == NONE:
                solver.failed[solver.trail[index]] = 1
            else:
                for literal in get_literals(solver, solver.reasons[variable]):
                    solver.seen[literal >> 1] = solver.levels[literal >> 1] > 0
            solver.seen[variable] = 0
