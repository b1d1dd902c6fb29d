"""Inductive generalisation: minimises a blocked cube by dropping one literal at a time.

Literals of a parent lemma in the previous frame are dropped last (Xia, Becchi, Cimatti and others), since
that lemma is likely to be needed again. A counterexample to generalisation (CTG) may itself be blocked first
(Hassan, Bradley and Somenzi).
"""

from collections.abc import Callable

import numpy as np

from portfolio.problems.circuit import AigLiterals
from portfolio.solvers.cdcl.decisions import NONE, sort_by_key
from portfolio.solvers.cdcl.state import VALUE_TRUE, Solver
from portfolio.solvers.circuit.ic3.lemmas import add_lemma, find_subsuming_lemma, get_lemma_cube
from portfolio.solvers.circuit.ic3.queries import (
    excludes_reset,
    extract_core,
    is_blocked,
    lift_predecessor,
    prime_cube,
    restrict_to_cube,
    select_literals,
)
from portfolio.solvers.circuit.ic3.state import SearchState
from portfolio.solvers.jit import force_inline, jit_subroutine

_ACTIVITY_DECAY = 0.99
_MAX_CTGS = 3

CtgHandler = Callable[[SearchState, Solver, AigLiterals, int, int], int]


def _create_generaliser(block_ctg: CtgHandler) -> CtgHandler:
    """Instantiate the loop for one recursion depth, since Numba cannot cache a recursive function."""

    @jit_subroutine
    def generalise_cube(
        search: SearchState, solver: Solver, cube: AigLiterals, frame: int, ctg_budget: int
    ) -> int:
        """After `is_blocked`: add a lemma that blocks `cube`, and return its level."""
        cube = _sort_for_dropping(search, solver, extract_core(search, solver, cube), frame)
        restrict_to_cube(search, solver, cube)
        required_count = 0
        while required_count < len(cube) and len(cube) > 1:
            candidate = np.concatenate((cube[:required_count], cube[required_count + 1 :]))
            ctg_retries = _MAX_CTGS if ctg_budget else 0
            while excludes_reset(search, candidate):
                if is_blocked(search, solver, candidate, frame, True):
                    core = extract_core(search, solver, candidate)
                    required_count, cube = _count_shared_prefix(cube[:required_count], core) - 1, core
                    restrict_to_cube(search, solver, cube)
                    break
                # Only a subcube that contains the CTG can be blocked.
                in_model = np.empty(len(candidate), np.bool_)
                for index, literal in enumerate(candidate):
                    in_model[index] = solver.values[literal] == VALUE_TRUE
                if ctg_retries and frame > 1:
                    ctg_blocked = block_ctg(search, solver, candidate, frame, ctg_budget)
                    restrict_to_cube(search, solver, cube)
                    ctg_retries = ctg_retries - 1 if ctg_blocked else 0
                    if ctg_blocked:
                        continue
                if not in_model[:required_count].all():
                    break
                candidate = select_literals(candidate, in_model)
            required_count += 1
        _bump_activities(search, cube)
        while frame < search.depth and is_blocked(search, solver, cube, frame + 1, True):
            cube, frame = extract_core(search, solver, cube), frame + 1
        add_lemma(search, solver, cube, frame)
        return frame

    return generalise_cube


@force_inline
def _skip_ctg(search: SearchState, solver: Solver, cube: AigLiterals, frame: int, ctg_budget: int) -> int:
    return 0


_generalise_without_ctg = _create_generaliser(_skip_ctg)


@jit_subroutine
def _block_ctg(search: SearchState, solver: Solver, cube: AigLiterals, frame: int, ctg_budget: int) -> int:
    """Return whether the CTG in the model was blocked, visiting at most `ctg_budget` states."""
    ctg_stack = [_lift_visible_predecessor(search, solver, cube)]
    while 0 < len(ctg_stack) < frame and excludes_reset(search, ctg_stack[-1]):
        restrict_to_cube(search, solver, ctg_stack[-1])
        if is_blocked(search, solver, ctg_stack[-1], frame - len(ctg_stack), True):
            _generalise_without_ctg(search, solver, ctg_stack[-1], frame - len(ctg_stack), 0)
            ctg_stack.pop()
        elif ctg_budget == 1:
            break
        else:
            ctg_budget -= 1
            ctg_stack.append(_lift_visible_predecessor(search, solver, ctg_stack[-1]))
    return int(len(ctg_stack) == 0)


generalise_cube = _create_generaliser(_block_ctg)


@jit_subroutine
def _lift_visible_predecessor(search: SearchState, solver: Solver, cube: AigLiterals) -> AigLiterals:
    predecessor = lift_predecessor(search, solver, prime_cube(search, cube))[0]
    visible = np.empty(len(predecessor), np.bool_)
    for index, literal in enumerate(predecessor):
        visible[index] = not search.abstracted[literal >> 1]
    return select_literals(predecessor, visible)


@jit_subroutine
def _sort_for_dropping(search: SearchState, solver: Solver, cube: AigLiterals, frame: int) -> AigLiterals:
    sort_by_key(cube, search.activities)
    parent = find_subsuming_lemma(search, solver, cube, frame - 1) if frame > 1 else NONE
    if parent == NONE:
        return cube
    parent_cube = get_lemma_cube(solver, parent)
    sort_by_key(parent_cube, search.activities)
    not_in_parent = np.empty(len(cube), np.bool_)
    for index, literal in enumerate(cube):
        not_in_parent[index] = literal not in parent_cube
    return np.concatenate((select_literals(cube, not_in_parent), parent_cube))


@force_inline
def _count_shared_prefix(prefix: AigLiterals, cube: AigLiterals) -> int:
    """Count the literals of `prefix` that remain in `cube`, which has them first and in order."""
    shared_count = 0
    for literal in prefix:
        shared_count += shared_count < len(cube) and cube[shared_count] == literal
    return shared_count


@force_inline
def _bump_activities(search: SearchState, cube: AigLiterals) -> None:
    search.activity_increment /= _ACTIVITY_DECAY
    for literal in cube:
        search.activities[literal] = search.activities[literal ^ 1] = (
            search.activities[literal] + search.activity_increment
        )
    if search.activity_increment > 1e100:
        for literal in range(search.literal_count):
            search.activities[literal] *= 1e-100
        search.activity_increment *= 1e-100
