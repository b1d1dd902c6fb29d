"""The main loop of partial rejection sampling.

Each round builds a resampling set of variables such that every incident clause is contained in it or
satisfied by it. The set depends only on the violated clauses and on its own values, so the values outside
it remain uniform, conditioned only on the non-incident clauses being satisfied. Resampling the set
preserves this invariant, which implies a uniform model once no clause is violated.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.clauses import (
    Values,
    get_clause_literals,
    get_literal_occurrences,
    get_true_literal,
    is_satisfied,
)
from portfolio.solvers.jit import ONE, RngState, create_rng_state, draw_bit, draw_uint32, force_inline

_NOT_INCIDENT, _OPEN, _SATISFIED = range(3)


class _Round(NamedTuple):
    incident_clauses: Indices
    """The clauses incident to the resampling set, violated clauses first."""
    clause_states: NDArray[np.uint8]
    """Per clause: `_NOT_INCIDENT`, `_OPEN` (incident to the set) or `_SATISFIED` (by the set)."""
    set_variables: Indices
    in_set: NDArray[np.bool_]


def draw_models(
    index: ClauseIndex, sample_count: int, rng: np.random.Generator, work_budget: int = 2**62
) -> tuple[NDArray[np.bool_], int]:
    """Return `sample_count` uniform models (fewer if `work_budget` is exceeded) and the work done."""
    variable_count, clause_count = index.variables, index.clause_count
    models = np.empty((sample_count, variable_count), np.uint8)
    scratch = _Round(
        incident_clauses=np.empty(clause_count + 1, np.uint32),
        clause_states=np.zeros(clause_count, np.uint8),
        set_variables=np.empty(variable_count, np.uint32),
        in_set=np.zeros(variable_count, np.bool_),
    )
    model_count, work = _draw_models(index, scratch, models, work_budget, create_rng_state(rng))
    return models[:model_count].view(np.bool_), work


@compiled
def _draw_models(
    index: ClauseIndex, scratch: _Round, models: Values, work_budget: int, rng_state: RngState
) -> tuple[int, int]:
    incident_clauses, clause_states, set_variables, in_set = scratch
    work = 0
    for model_count in range(len(models)):
        values = models[model_count]
        _randomise_values(values, rng_state)
        violation_count = 0
        for clause in range(uint64(len(clause_states))):
            incident_clauses[violation_count] = clause
            violation_count += not is_satisfied(index, values, clause)
        work += len(values) + len(index.literals)
        while violation_count:
            if work > work_budget:
                return model_count, work
            set_size, incident_count, read_count = _build_resampling_set(
                index, scratch, values, violation_count
            )
            work += read_count
            for variable in set_variables[:set_size]:
                values[variable] = draw_bit(rng_state)
                in_set[variable] = False
            violation_count = 0
            for position in range(incident_count):
                incident_clause = incident_clauses[position]
                clause_states[incident_clause] = _NOT_INCIDENT
                incident_clauses[violation_count] = incident_clause
                violation_count += not is_satisfied(index, values, incident_clause)
    return len(models), work


@force_inline
def _randomise_values(values: Values, rng_state: RngState) -> None:
    for start in range(0, len(values), 32):
        word, block = draw_uint32(rng_state), values[start : start + 32]
        for position in range(uint64(len(block))):
            block[position] = (word >> position) & ONE


@force_inline
def _build_resampling_set(
    index: ClauseIndex, scratch: _Round, values: Values, violation_count: int
) -> tuple[int, int, Any]:
    """Grow the set from the violated clauses. Return its size, its incident clause count, and the work."""
    incident_clauses, clause_states, set_variables, in_set = scratch
    for clause in incident_clauses[:violation_count]:
        clause_states[clause] = _OPEN
    set_size = head = work = 0
    incident_count = violation_count
    while head < incident_count:
        clause = incident_clauses[head]
        head += 1
        work += len(get_clause_literals(index, clause))
        if clause_states[clause] == _SATISFIED:
            continue
        for literal in get_clause_literals(index, clause):
            variable = literal >> ONE
            if in_set[variable]:
                continue
            in_set[variable], set_variables[set_size] = True, variable
            set_size += 1
            satisfied_literal = get_true_literal(values, variable)
            for polarity_literal, min_state in (
                (satisfied_literal, _SATISFIED),
                (satisfied_literal ^ ONE, _OPEN),
            ):
                neighbours = get_literal_occurrences(index, polarity_literal)
                work += len(neighbours)
                for neighbour in neighbours:
                    incident_clauses[incident_count] = neighbour
                    incident_count += clause_states[neighbour] == _NOT_INCIDENT
                    clause_states[neighbour] = max(clause_states[neighbour], min_state)
    return set_size, incident_count, work
