"""The Numba kernels of QBF preprocessing."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems.clause_index import ClauseIndex
from portfolio.problems.qbf import Levels
from portfolio.solvers.clauses import get_clause_literals, get_literal_occurrences
from portfolio.solvers.jit import ONE

Mask = NDArray[np.bool_]

_MAX_RESOLUTION_PARTNERS = 200


@compiled
def find_unblocked_clauses(index: ClauseIndex, levels: Levels, is_eliminable: Mask) -> Mask:
    """Return a mask of the clauses that remain after quantified blocked clause elimination.

    A clause is blocked if every resolvent on an `is_eliminable` variable is tautological on a variable no
    deeper than that pivot.
    """
    is_active, marks = np.ones(len(index.clause_starts) - 1, np.bool_), np.zeros(2 * len(levels), np.bool_)
    queued, queue = np.ones(len(marks), np.bool_), np.arange(len(marks))
    head, tail = 0, len(queue)
    while head < tail:
        pivot = np.uint64(queue[head % len(queue)])
        head, queued[pivot] = head + 1, False
        partner_clauses = get_literal_occurrences(index, pivot ^ ONE)
        if not is_eliminable[pivot >> ONE] or len(partner_clauses) > _MAX_RESOLUTION_PARTNERS:
            continue
        for clause in get_literal_occurrences(index, pivot):
            if not is_active[clause]:
                continue
            literals, blocked = get_clause_literals(index, np.uint64(clause)), True
            for literal in literals:
                marks[literal ^ ONE] = literal != pivot and levels[literal >> ONE] <= levels[pivot >> ONE]
            for partner in partner_clauses:
                if is_active[partner]:
                    blocked = False
                    for literal in get_clause_literals(index, np.uint64(partner)):
                        blocked |= marks[literal]
                    if not blocked:
                        break
            is_active[clause] = not blocked
            for literal in literals:
                marks[literal ^ ONE] = False
                if blocked and not queued[literal ^ ONE]:
                    queued[literal ^ ONE], queue[tail % len(queue)] = True, literal ^ ONE
                    tail += 1
    return is_active


@compiled
def find_components(index: ClauseIndex, is_connecting: Mask) -> NDArray[np.int64]:
    """Return the lowest clause index of each clause's component. Only `is_connecting` variables are edges."""
    roots = np.full(len(index.clause_starts) - 1, -1)
    stack, visited = np.zeros(len(roots), np.int64), ~is_connecting
    for root in range(len(roots)):
        if roots[root] >= 0:
            continue
        roots[root], stack[0], stack_size = root, root, 1
        while stack_size:
            stack_size -= 1
            for literal in get_clause_literals(index, np.uint64(stack[stack_size])):
                if not visited[literal >> ONE]:
                    visited[literal >> ONE] = True
                    for signed_literal in (np.uint64(literal), literal ^ ONE):
                        for adjacent_clause in get_literal_occurrences(index, signed_literal):
                            if roots[adjacent_clause] < 0:
                                roots[adjacent_clause], stack[stack_size] = root, adjacent_clause
                                stack_size += 1
    return roots
