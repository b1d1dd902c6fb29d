"""IC3's main loop, in the PDR formulation of Eén, Mishchenko and Brayton.

A proof obligation is a cube of states that reach a bad state, and that must be blocked in some frame.
"""

from portfolio.engine import compiled
from portfolio.problems.circuit import AigLiterals
from portfolio.solvers.cdcl.decisions import NONE, restrict_domain, sort_by_key
from portfolio.solvers.cdcl.search import REFUTED, UNLIMITED, end_query, solve_query
from portfolio.solvers.cdcl.state import Solver
from portfolio.solvers.circuit.ic3.generalisation import generalise_cube
from portfolio.solvers.circuit.ic3.lemmas import add_lemma, find_subsuming_lemma, get_lemma_cube
from portfolio.solvers.circuit.ic3.queries import (
    begin_frame_query,
    excludes_reset,
    extract_core,
    is_blocked,
    lift_predecessor,
    prime_cube,
    restrict_to_cube,
)
from portfolio.solvers.circuit.ic3.state import MAX_ITEMS, MAX_WORDS, SearchState
from portfolio.solvers.jit import force_inline, jit_subroutine

FAILED, PROVED, EXTENDED = range(3)


@compiled
def extend_frames(search: SearchState, solver: Solver, targets: AigLiterals) -> int:
    """Block every one of `targets` in the last frame, add a frame, and propagate the lemmas."""
    target_index = 0
    while target_index < len(targets):
        bad = targets[target_index : target_index + 1]
        if not _block_obligations(search, solver):
            return FAILED
        if 2 * search.obligation_count > MAX_ITEMS or 2 * search.words_top > MAX_WORDS:
            search.obligation_count = search.words_top = search.queue_heads[search.depth + 1] = 0
        end_query(solver)
        restrict_domain(solver, bad, False)
        begin_frame_query(search, solver, search.depth)
        if solve_query(solver, bad, UNLIMITED) == REFUTED:
            target_index += 1
        else:
            _add_obligation(search, solver, bad, search.depth, 0)
    search.depth += 1
    if search.depth + 2 > MAX_ITEMS:
        raise MemoryError
    return PROVED if _propagate_lemmas(search, solver) else EXTENDED


@jit_subroutine
def _block_obligations(search: SearchState, solver: Solver) -> bool:
    while search.min_frame <= search.depth:
        frame = search.min_frame
        obligation = search.queue_heads[frame]
        if not obligation:
            search.min_frame += 1
            continue
        cube = search.words[search.cube_starts[obligation] : search.input_starts[obligation]].copy()
        if not excludes_reset(search, cube):
            search.result = obligation
            return False
        lemma = find_subsuming_lemma(search, solver, cube, frame)
        if lemma != NONE:
            level = search.levels[lemma]
        else:
            sort_by_key(cube, search.activities)
            restrict_to_cube(search, solver, cube)
            if not is_blocked(search, solver, cube, frame, True):
                search.failure_counts[obligation] += 1
                _add_obligation(search, solver, prime_cube(search, cube), frame - 1, obligation)
                continue
            level = generalise_cube(
                search, solver, cube, frame, _compute_ctg_budget(search, search.successors[obligation])
            )
        search.queue_heads[frame] = search.queue_links[obligation]
        if search.requeue_obligations:
            _enqueue_obligation(search, obligation, level + 1)
    return True


@force_inline
def _compute_ctg_budget(search: SearchState, successor: int) -> int:
    """The budget grows with the failure counts of the next three successors (Su, Yang, Ci and others)."""
    max_failures = 0
    for _ in range(3):
        max_failures = max(max_failures, search.failure_counts[successor])
        successor = search.successors[successor]
    return (
        0
        if max_failures < search.ctg_threshold
        else 1
        if max_failures < 40
        else int(5 + 2 * (max_failures - 40) ** 0.45)
    )


@jit_subroutine
def _add_obligation(
    search: SearchState, solver: Solver, targets: AigLiterals, frame: int, successor: int
) -> None:
    cube, inputs = lift_predecessor(search, solver, targets)
    obligation, write_offset = search.obligation_count + 1, search.words_top
    if obligation + 1 >= MAX_ITEMS or write_offset + len(cube) + len(inputs) >= MAX_WORDS:
        raise MemoryError
    search.cube_starts[obligation] = write_offset
    for abstracted in range(2):
        search.input_starts[obligation] = write_offset
        for literal in cube:
            search.words[write_offset] = literal
            write_offset += search.abstracted[literal >> 1] == abstracted
    for literal in inputs:
        search.words[write_offset] = literal
        write_offset += literal & 1 == 0
    search.cube_starts[obligation + 1] = search.words_top = write_offset
    search.obligation_count = obligation
    search.successors[obligation], search.failure_counts[obligation] = successor, 0
    _enqueue_obligation(search, obligation, frame)


@force_inline
def _enqueue_obligation(search: SearchState, obligation: int, frame: int) -> None:
    search.queue_links[obligation], search.queue_heads[frame] = search.queue_heads[frame], obligation
    search.min_frame = min(search.min_frame, frame)


@jit_subroutine
def _propagate_lemmas(search: SearchState, solver: Solver) -> bool:
    """Push lemmas to higher levels. Return whether two adjacent frames have become equal."""
    for level in range(1, search.depth):
        for lemma in range(search.lemma_count):
            if search.levels[lemma] == level:
                cube = get_lemma_cube(solver, lemma)
                sort_by_key(cube, search.activities)
                restrict_to_cube(search, solver, cube)
                if is_blocked(search, solver, cube, level + 1, False):
                    add_lemma(search, solver, extract_core(search, solver, cube), level + 1)
        if not search.lemma_counts[level]:
            search.result = level
            return True
    return False
