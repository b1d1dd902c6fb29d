"""The clause database and watch lists. Add and remove clauses only while no literal is propagated."""

from portfolio.problems.circuit import FALSE, AigLiterals
from portfolio.solvers.cdcl.state import (
    DELETED,
    HEADER_SIZE,
    LEARNT,
    MAX_RANK,
    MAX_VARIABLES,
    MAX_WORDS,
    ORIGIN,
    RANK,
    SIZE,
    TEMPORARY_RANK,
    USED,
    Solver,
)
from portfolio.solvers.jit import force_inline, inline_numba_ir, jit_subroutine

WATCH_SIZE = 3


@inline_numba_ir
def get_literals(solver: Solver, clause: int) -> AigLiterals:
    return solver.arena[clause + HEADER_SIZE : clause + HEADER_SIZE + solver.arena[clause + SIZE]]


@jit_subroutine
def add_clause(solver: Solver, literals: AigLiterals, rank: int, origin: int) -> int:
    """Return the clause's offset. A clause shorter than two literals is padded with `FALSE` to be watched."""
    clause, clause_size = solver.arena_top, max(2, len(literals))
    if clause + HEADER_SIZE + clause_size > MAX_WORDS or solver.temporary_count >= MAX_VARIABLES:
        raise MemoryError
    solver.arena_top += HEADER_SIZE + clause_size
    solver.arena[clause + SIZE] = clause_size
    solver.arena[clause + RANK] = rank
    solver.arena[clause + ORIGIN] = origin
    for index in range(clause_size):
        literal = literals[index] if index < len(literals) else FALSE
        solver.arena[clause + HEADER_SIZE + index] = literal
        solver.variable_count = max(solver.variable_count, (literal >> 1) + 1)
    _attach_clause(solver, clause)
    return clause


@jit_subroutine
def remove_clause(solver: Solver, clause: int) -> None:
    for side in range(2):
        literal = solver.arena[clause + HEADER_SIZE + side]
        last_watch = index = solver.watch_lists[4 * literal + 1] - WATCH_SIZE
        while max(solver.watches[index + 2], ~solver.watches[index + 2]) != clause:
            index -= WATCH_SIZE
        for word in range(WATCH_SIZE):
            solver.watches[index + word] = solver.watches[last_watch + word]
        solver.watch_lists[4 * literal + 1] = last_watch
    solver.arena[clause + ORIGIN] = DELETED
    word_count = HEADER_SIZE + solver.arena[clause + SIZE]
    if word_count == solver.arena_top - clause:
        solver.arena_top = clause
    else:
        solver.garbage_words += word_count


@force_inline
def add_watch(solver: Solver, literal: int, blocker: int, rank: int, clause: int) -> None:
    if solver.watch_lists[4 * literal + 1] == solver.watch_lists[4 * literal + 2]:
        _grow_watch_list(solver, literal)
    end = solver.watch_lists[4 * literal + 1]
    solver.watches[end], solver.watches[end + 1], solver.watches[end + 2] = blocker, rank, clause
    solver.watch_lists[4 * literal + 1] = end + WATCH_SIZE


@force_inline
def needs_collection(solver: Solver) -> bool:
    max_learnts = 1000 + 10 * solver.collection_count + solver.arena_top // 200
    return solver.learnt_count > max_learnts or solver.garbage_words > 100_000 + solver.arena_top // 2


@jit_subroutine
def collect_garbage(solver: Solver) -> None:
    """Remove deleted clauses, and learnt clauses that are unused since the last collection."""
    solver.watch_lists[: 8 * solver.variable_count] = 0
    arena_end, clause = solver.arena_top, 0
    solver.arena_top = solver.watches_top = solver.garbage_words = solver.learnt_count = (
        solver.temporary_count
    ) = 0
    solver.collection_count += 1
    while clause < arena_end:
        word_count, origin = HEADER_SIZE + solver.arena[clause + SIZE], solver.arena[clause + ORIGIN]
        new_offset = solver.arena_top
        if origin != DELETED and (origin != LEARNT or word_count <= HEADER_SIZE + 3):
            for word in range(word_count):
                solver.arena[new_offset + word] = solver.arena[clause + word]
            solver.arena[new_offset + ORIGIN] = LEARNT if origin == USED else origin
            solver.arena_top += word_count
            _attach_clause(solver, new_offset)
        clause += word_count


@jit_subroutine
def _attach_clause(solver: Solver, clause: int) -> None:
    rank, origin = solver.arena[clause + RANK], solver.arena[clause + ORIGIN]
    if rank == TEMPORARY_RANK:
        solver.temporaries[solver.temporary_count] = clause
        solver.temporary_count += 1
    if origin >= 0:
        solver.clause_offsets[origin] = clause
    clause_ref = ~clause if solver.arena[clause + SIZE] == 2 else clause
    for side in range(2):
        literal = solver.arena[clause + HEADER_SIZE + side]
        blocker = solver.arena[clause + HEADER_SIZE + 1 - side]
        add_watch(solver, literal, blocker, MAX_RANK if rank == TEMPORARY_RANK else rank, clause_ref)


@jit_subroutine
def _grow_watch_list(solver: Solver, literal: int) -> None:
    old_start, new_start = solver.watch_lists[4 * literal], solver.watches_top
    word_count = solver.watch_lists[4 * literal + 1] - old_start
    solver.watches_top += max(4 * WATCH_SIZE, 2 * word_count)
    if solver.watches_top > MAX_WORDS:
        raise MemoryError
    for word in range(word_count):
        solver.watches[new_start + word] = solver.watches[old_start + word]
    solver.watch_lists[4 * literal], solver.watch_lists[4 * literal + 1] = new_start, new_start + word_count
    solver.watch_lists[4 * literal + 2] = solver.watches_top
