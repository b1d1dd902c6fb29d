"""Selects the marked variables, on which projected Glauber dynamics runs.

A clause needs enough marked variables to be satisfied by them with high probability, so that the residual
formula splits into small components, and enough unmarked variables that every marginal stays near 1/2.
"""

from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.clauses import get_clause_literals, get_variable_occurrences
from portfolio.solvers.jit import ONE, RngState, create_rng_state, draw_uint32, force_inline

Marks = NDArray[np.bool_]
Counts = NDArray[np.int32]

MARKED_FRACTION, UNMARKED_FRACTION = 0.1133, 0.5097
_MARK_PROBABILITY = (1 + MARKED_FRACTION - UNMARKED_FRACTION) / 2
_RESAMPLES_PER_CLAUSE = 50
_THRESHOLDS = 2.0 ** -np.arange(2, 12, 0.5)
_UNSATISFIED_PROBABILITY = 0.5 ** np.arange(64)


def mark_variables(index: ClauseIndex, rng: np.random.Generator) -> Marks | None:
    """Return marks within every clause's count bounds, or None if Moser-Tardos exceeds its budget."""
    clause_lengths = np.diff(index.clause_starts)
    min_counts = (MARKED_FRACTION * clause_lengths).astype(np.int32)
    max_counts = (clause_lengths - np.rint(UNMARKED_FRACTION * clause_lengths)).astype(np.int32)
    marks = rng.random(index.variables) < _MARK_PROBABILITY
    marked_counts = np.add.reduceat(marks[index.literals >> 1], index.clause_starts[:-1], dtype=np.int32)
    queue = np.arange(index.clause_count, dtype=np.uint32)
    queued = np.ones(index.clause_count, np.bool_)
    if not _run_moser_tardos(
        index, marks, marked_counts, min_counts, max_counts, queue, queued, create_rng_state(rng)
    ):
        return None
    # The count bounds suffice at the theorem's k. At k = 20, extra marks prevent a giant component.
    for threshold in (*_THRESHOLDS, 0.0):
        _add_marks(index, marks, marked_counts, max_counts, threshold)
    return marks


@compiled
def _run_moser_tardos(
    index: ClauseIndex,
    marks: Marks,
    marked_counts: Counts,
    min_counts: Counts,
    max_counts: Counts,
    queue: NDArray[np.uint32],
    queued: Marks,
    rng_state: RngState,
) -> bool:
    """Resample a clause's marked variables above `max_counts`, or its unmarked ones below `min_counts`."""
    queue_size = len(queue)
    resample_budget = _RESAMPLES_PER_CLAUSE * queue_size
    while queue_size and resample_budget:
        clause = queue[queue_size - 1]
        if min_counts[clause] <= marked_counts[clause] <= max_counts[clause]:
            queued[clause] = False
            queue_size -= 1
            continue
        resample_budget -= 1
        above_max = marked_counts[clause] > max_counts[clause]
        for literal in get_clause_literals(index, clause):
            variable = literal >> ONE
            if (
                marks[variable] == above_max
                and (draw_uint32(rng_state) < _MARK_PROBABILITY * 2**32) != above_max
            ):
                _toggle_mark(index, marks, marked_counts, variable)
                for neighbour in get_variable_occurrences(index, variable):
                    if (
                        not queued[neighbour]
                        and not min_counts[neighbour] <= marked_counts[neighbour] <= max_counts[neighbour]
                    ):
                        queued[neighbour], queue[queue_size] = True, neighbour
                        queue_size += 1
    return queue_size == 0


@compiled
def _add_marks(
    index: ClauseIndex, marks: Marks, marked_counts: Counts, max_counts: Counts, threshold: float
) -> None:
    """Mark variables whose clauses are below `max_counts` and have mean P(unsatisfied) >= `threshold`."""
    for variable in range(uint64(len(marks))):
        if marks[variable]:
            continue
        clauses, probability_sum = get_variable_occurrences(index, variable), 0.0
        for clause in clauses:
            if marked_counts[clause] == max_counts[clause]:
                break
            probability_sum += _UNSATISFIED_PROBABILITY[
                min(marked_counts[clause], len(_UNSATISFIED_PROBABILITY) - 1)
            ]
        else:
            if probability_sum >= threshold * len(clauses):
                _toggle_mark(index, marks, marked_counts, variable)


@force_inline
def _toggle_mark(index: ClauseIndex, marks: Marks, marked_counts: Counts, variable: Any) -> None:
    marks[variable] = not marks[variable]
    for clause in get_variable_occurrences(index, variable):
        marked_counts[clause] += 1 if marks[variable] else -1
