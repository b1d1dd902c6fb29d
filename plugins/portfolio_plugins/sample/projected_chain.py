"""Glauber dynamics on the marked variables, with rejection sampling for the unmarked variables.

The clauses not satisfied by marked variables form components, connected by unmarked variables. Conditioned
on the marked values the components are independent, so rejection sampling on a single one is exact. A step
unassigns one marked variable and resamples its component; at the end all components are resampled.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Model
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.clauses import (
    Values,
    get_clause_literals,
    get_literal_occurrences,
    get_true_literal,
    get_variable_occurrences,
    is_satisfied,
)
from portfolio.solvers.jit import (
    ONE,
    TWO,
    RngState,
    create_rng_state,
    draw_bit,
    draw_uint32,
    force_inline,
    prefetch,
    scale_to_bound,
)

_PREFETCH_STEPS = 32
"""The variables of this many steps are selected together, so that their cache misses overlap."""


class _State(NamedTuple):
    values: Values
    unvisited: NDArray[np.bool_]
    """The unmarked variables not yet added to a component."""
    true_counts: Indices
    """Per clause, the number of true marked literals, or 1 while the clause is in a visited component."""
    variables: Indices
    clauses: Indices
    """`variables` and `clauses` list the current component. `len(clauses)` is its size limit."""


class ProjectedChain:
    def __init__(
        self,
        index: ClauseIndex,
        marks: NDArray[np.bool_],
        max_component_size: int,
        max_attempts: int,
        rng: np.random.Generator,
    ) -> None:
        self.work = 0
        self._index, self._unmarked, self._max_attempts = index, ~marks, max_attempts
        self._marked_variables = np.flatnonzero(marks).astype(np.uint32)
        self._rng_state = create_rng_state(rng)
        self._state = _State(
            values=np.empty(index.variables, np.uint8),
            unvisited=np.empty(index.variables, np.bool_),
            true_counts=np.empty(index.clause_count, np.uint32),
            variables=np.empty(index.variables, np.uint32),
            clauses=np.empty(min(max_component_size, index.clause_count), np.uint32),
        )

    def run_steps(self, initial_model: Model, step_count: int) -> Model | None:
        """Run from the marked values of `initial_model`. Return None if the size or attempt limit is hit."""
        state = self._state
        state.values[:], state.unvisited[:], state.true_counts[:] = initial_model, self._unmarked, 0
        finished, work = _run_chain(
            self._index, state, self._marked_variables, step_count, self._max_attempts, self._rng_state
        )
        self.work += work
        return state.values.astype(np.bool_) if finished else None


@compiled
def _run_chain(
    index: ClauseIndex,
    state: _State,
    marked_variables: Indices,
    step_count: int,
    max_attempts: int,
    rng_state: RngState,
) -> tuple[bool, int]:
    values, unvisited, true_counts, variables, clauses = state
    for variable in marked_variables:
        _update_true_counts(index, state, variable, 1)
    work = 0
    next_variables = np.empty(_PREFETCH_STEPS, np.uint32)
    for step in range(step_count):
        if step % _PREFETCH_STEPS == 0:
            _prefetch_variables(index, state, marked_variables, next_variables, rng_state)
        variable = next_variables[step % _PREFETCH_STEPS]
        _update_true_counts(index, state, variable, -1)
        variable_count, clause_count, component_work = _resample_component(
            index, state, variable, max_attempts, rng_state
        )
        if not component_work:
            return False, work
        work += component_work
        for position in range(1, variable_count):
            unvisited[variables[position]] = True
        for position in range(clause_count):
            true_counts[clauses[position]] = 0
        _update_true_counts(index, state, variable, 1)
    # These components remain visited, so that each is sampled once.
    for unmarked_variable in range(len(values)):
        if unvisited[unmarked_variable]:
            component_work = _resample_component(
                index, state, uint32(unmarked_variable), max_attempts, rng_state
            )[2]
            if not component_work:
                return False, work
            work += component_work
    return True, work


@force_inline
def _prefetch_variables(
    index: ClauseIndex, state: _State, marked_variables: Indices, next_variables: Indices, rng_state: RngState
) -> None:
    for position in range(_PREFETCH_STEPS):
        next_variables[position] = marked_variables[
            scale_to_bound(draw_uint32(rng_state), uint64(len(marked_variables)))
        ]
    for variable in next_variables:
        prefetch(state.values, variable)
        prefetch(index.occurrences, index.occurrence_starts[TWO * variable])
        prefetch(index.occurrences, index.occurrence_starts[TWO * variable + TWO])


@force_inline
def _update_true_counts(index: ClauseIndex, state: _State, variable: Any, delta: int) -> None:
    for clause in get_literal_occurrences(index, get_true_literal(state.values, variable)):
        state.true_counts[clause] += delta


@force_inline
def _resample_component(
    index: ClauseIndex, state: _State, start_variable: Any, max_attempts: int, rng_state: RngState
) -> tuple[int, int, int]:
    """Resample the component of `start_variable`. Return (variables, clauses, work); work is 0 at a limit."""
    values, unvisited, true_counts, variables, clauses = state
    variables[0], unvisited[start_variable] = start_variable, False
    variable_count, clause_count, head, work = 1, 0, 0, 0
    while head < variable_count:
        incident_clauses = get_variable_occurrences(index, variables[head])
        head += 1
        work += len(incident_clauses)
        for clause in incident_clauses:
            if true_counts[clause]:
                continue
            if clause_count == len(clauses):
                return variable_count, clause_count, 0
            true_counts[clause], clauses[clause_count] = 1, clause
            clause_count += 1
            for literal in get_clause_literals(index, clause):
                if unvisited[literal >> ONE]:
                    unvisited[literal >> ONE], variables[variable_count] = False, literal >> ONE
                    variable_count += 1
    for _ in range(max_attempts):
        work += variable_count + clause_count
        for variable in variables[:variable_count]:
            values[variable] = draw_bit(rng_state)
        for clause in clauses[:clause_count]:
            if not is_satisfied(index, values, clause):
                break
        else:
            return variable_count, clause_count, work
    return variable_count, clause_count, 0
