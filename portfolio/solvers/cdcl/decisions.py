"""The domain of a query, and the variable-move-to-front (VMTF) decision order.

When the domain changes, the queue is rebuilt in linear time by a bucket sort on the number of conflicts since
each variable was last bumped.
"""

import math

import numpy as np

from portfolio.problems.circuit import AigLiterals
from portfolio.solvers.cdcl.state import MAX_FANINS, UNASSIGNED, VALUE_TRUE, Solver
from portfolio.solvers.jit import force_inline, jit_subroutine

NONE = -1

_BUCKETS = 24


@jit_subroutine
def restrict_domain(solver: Solver, roots: AigLiterals, permanent: bool) -> None:
    """Set the domain to the cone of `roots` plus the permanent variables. The trail must be empty."""
    for index in range(solver.permanent_size, solver.domain_size):
        variable = solver.domain[index]
        solver.values[2 * variable] = solver.values[2 * variable + 1] = VALUE_TRUE
    solver.domain_size = index = solver.permanent_size
    _add_to_domain(solver, 0)
    for root in roots:
        _add_to_domain(solver, root >> 1)
    while index < solver.domain_size:
        for slot in range(MAX_FANINS):
            _add_to_domain(solver, solver.fanins[MAX_FANINS * solver.domain[index] + slot])
        index += 1
    solver.ticks += solver.domain_size - solver.permanent_size
    solver.permanent_size = solver.domain_size if permanent else solver.permanent_size
    solver.queue_size = 0


@force_inline
def pick_decision(solver: Solver) -> int:
    """Return the next decision literal, or `NONE` if every domain variable is assigned."""
    if not solver.queue_size:
        _fill_queue(solver)
    for position in range(solver.cursor, -1, -1):
        variable = solver.queue[position]
        if solver.values[2 * variable] == UNASSIGNED and solver.positions[variable] == position:
            solver.cursor = position
            return int(2 * variable + (solver.phases[variable] ^ 1))
    return NONE


@jit_subroutine
def bump_variables(solver: Solver, variables: AigLiterals) -> None:
    """Move `variables` to the front of the queue. All are assigned, so `cursor` stays valid."""
    if solver.queue_size > 2 * solver.domain_size:
        live_count = 0
        for position in range(solver.queue_size):
            variable = solver.queue[position]
            if solver.positions[variable] == position:
                solver.queue[live_count], solver.positions[variable] = variable, live_count
                live_count += 1
        solver.queue_size, solver.cursor = live_count, live_count - 1
    sort_by_key(variables, solver.positions)
    for variable in variables:
        solver.queue[solver.queue_size], solver.positions[variable] = variable, solver.queue_size
        solver.bump_times[variable] = solver.conflicts
        solver.queue_size += 1


@force_inline
def sort_by_key(items: AigLiterals, keys: np.ndarray) -> None:
    """Shellsort in place, which Numba compiles many times faster than NumPy's sort."""
    gap = len(items)
    while gap > 1:
        gap = max(1, gap // 3)
        for item_index in range(gap, len(items)):
            item, index = items[item_index], item_index
            while index >= gap and keys[items[index - gap]] > keys[item]:
                items[index] = items[index - gap]
                index -= gap
            items[index] = item


@force_inline
def _add_to_domain(solver: Solver, variable: int) -> None:
    if solver.values[2 * variable] != UNASSIGNED:
        solver.values[2 * variable] = solver.values[2 * variable + 1] = UNASSIGNED
        solver.domain[solver.domain_size] = variable
        solver.domain_size += 1


@jit_subroutine
def _fill_queue(solver: Solver) -> None:
    bucket_ends = np.zeros(_BUCKETS + 2, np.int64)
    for variable in solver.domain[: solver.domain_size]:
        # Among variables never bumped, decide the leaves first: propagation then assigns the gates.
        bucket = 1 if solver.fanins[MAX_FANINS * variable] == 0 else 0
        if solver.bump_times[variable]:
            bucket = max(
                bucket, _BUCKETS - math.frexp(float(solver.conflicts - solver.bump_times[variable]))[1]
            )
        solver.positions[variable] = bucket
        bucket_ends[bucket + 1] += 1
    for bucket in range(_BUCKETS):
        bucket_ends[bucket + 1] += bucket_ends[bucket]
    for variable in solver.domain[: solver.domain_size]:
        bucket = solver.positions[variable]
        solver.queue[bucket_ends[bucket]], solver.positions[variable] = variable, bucket_ends[bucket]
        bucket_ends[bucket] += 1
    solver.queue_size, solver.cursor = solver.domain_size, solver.domain_size - 1
