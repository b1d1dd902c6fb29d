"""The shared local-search kernel. Policies differ only in which variable they flip.

Each clause stores its number of true literals and the XOR of their variables. When that number is 1 the XOR
is the clause's critical variable, so every variable's break count (the clauses that flipping it would
violate) is updated without reading any clause.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32, uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Model
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.clauses import Values, get_clause_literals, get_literal_occurrences, get_true_literal
from portfolio.solvers.jit import (
    HALF_WORD_BITS,
    LOW_HALF_MASK,
    ONE,
    ZERO,
    RngState,
    advance_xorshift,
    create_rng_state,
    force_inline,
    scale_to_bound,
)
from portfolio.solvers.walk_policy import Policy

_ONE_TRUE = np.uint64(1 << 32)


class _State(NamedTuple):
    values: Values
    support: NDArray[np.uint64]
    """For each clause, the true literal count in the high 32 bits and their variables' XOR in the low 32."""
    breaks: Indices
    violated: Indices
    positions: Indices
    """The index of each violated clause in `violated`."""
    scores: NDArray[np.float64]


class Walk:
    def __init__(self, formula: Cnf, policy: Policy, seed: int | np.random.Generator) -> None:
        clause_count, variable_count = formula.clause_count, formula.variables
        self.flips = 0
        """The total number of moves, including rejected proposals."""
        self._index = ClauseIndex.from_cnf(formula)
        self.set_policy(policy)
        self._rng = np.random.default_rng(seed)
        self._bits = create_rng_state(self._rng)
        self._state = _State(
            values=np.empty(variable_count, np.uint8),
            support=np.empty(clause_count, np.uint64),
            breaks=np.empty(variable_count, np.uint32),
            violated=np.empty(clause_count + 1, np.uint32),
            positions=np.empty(clause_count, np.uint32),
            scores=np.empty(variable_count, np.float64),
        )
        self.restart_search()

    @property
    def model(self) -> Model:
        return self._state.values.astype(np.bool_)

    def set_policy(self, policy: Policy) -> None:
        # Copy the arrays: an unpickled array may be read-only, which would make Numba recompile.
        arrays = policy.weights.copy(), policy.acceptance.copy()
        self._policy_arguments = *arrays, policy.noise, policy.annealing, policy.greedy, policy.resample

    def restart_search(self, start: Model | None = None) -> None:
        """Restart from the assignment `start`, or from a random assignment if it is None."""
        values = self._state.values
        values[:] = self._rng.integers(0, 2, len(values), np.uint8) if start is None else start
        self._violations = _initialize_state(self._index, self._state)

    def run_flips(self, flips: int, mixing_moves: int = 0) -> bool:
        """Make at most `flips` moves, and return whether the assignment is a model.

        The walk stops at a model only after it has made `mixing_moves` moves from satisfying assignments.
        """
        self._violations, move_count = _run_walk(
            self._index,
            self._state,
            self._violations,
            flips,
            mixing_moves,
            *self._policy_arguments,
            self._bits,
        )
        self.flips += move_count
        return self._violations == 0


@compiled
def _initialize_state(index: ClauseIndex, state: _State) -> int:
    """Compute `state` from `state.values`, and return the number of violated clauses."""
    values, supports, breaks, violated, positions, _ = state
    for variable in range(len(breaks)):
        breaks[variable] = 0
    violation_count = 0
    for clause in range(uint64(len(supports))):
        support = ZERO
        for literal in get_clause_literals(index, clause):
            is_true = uint64(values[literal >> ONE]) ^ (literal & ONE)
            support = (support + is_true * _ONE_TRUE) ^ (is_true * (literal >> ONE))
        supports[clause] = support
        if support == ZERO:
            violated[violation_count], positions[clause] = clause, violation_count
            violation_count += 1
        elif support >> HALF_WORD_BITS == ONE:
            breaks[support & LOW_HALF_MASK] += 1
    return violation_count


@compiled
def _run_walk(
    index: ClauseIndex,
    state: _State,
    violation_count: int,
    flips: int,
    mixing_moves: int,
    weights: NDArray[np.float64],
    acceptance: NDArray[np.float64],
    noise: float,
    annealing: float,
    greedy: bool,
    resample: bool,
    rng_state: RngState,
) -> tuple[int, int]:
    clause_starts, literals, occurrence_starts, occurrences = index
    values, support, breaks, violated, positions, scores = state
    violated_count = uint64(violation_count)
    bits = rng_state[0]
    move_count, resample_position, resample_end = 0, ZERO, ZERO
    while move_count < flips:
        if violated_count == ZERO and resample_position == resample_end:
            if mixing_moves == 0:
                break
            mixing_moves -= 1
        move_count += 1
        bits = advance_xorshift(bits)
        uniform = _to_uniform(bits)
        if resample and (violated_count != ZERO or resample_position != resample_end):
            if resample_position == resample_end:
                clause = violated[scale_to_bound(bits >> HALF_WORD_BITS, violated_count)]
                resample_position, resample_end = (
                    uint64(clause_starts[clause]),
                    uint64(clause_starts[clause + ONE]),
                )
            variable, resample_position = literals[resample_position] >> ONE, resample_position + ONE
            if uniform < 0.5:
                continue
        elif greedy:
            variable = _pick_greedy_variable(index, violated[:violated_count], breaks, scores, bits)
        elif violated_count == ZERO or uniform < annealing:
            bits = advance_xorshift(bits)
            variable = scale_to_bound(bits >> HALF_WORD_BITS, uint64(len(values)))
            cost_delta: Any = np.int64(breaks[variable])
            if violated_count != ZERO:
                cost_delta -= _count_makes(index, support, get_true_literal(values, variable) ^ ONE)
            if _to_uniform(bits) >= acceptance[min(max(cost_delta, 0), len(acceptance) - 1)]:
                continue
        else:
            if annealing:
                bits = advance_xorshift(bits)
                uniform = _to_uniform(bits)
            clause = violated[scale_to_bound(bits >> HALF_WORD_BITS, violated_count)]
            clause_start, clause_end = uint64(clause_starts[clause]), uint64(clause_starts[clause + ONE])
            if len(weights):
                selected_index = _pick_weighted_literal(
                    literals, clause_start, clause_end, breaks, weights, scores, uniform
                )
            else:
                bits = advance_xorshift(bits)
                selected_index = _pick_min_break_literal(
                    literals, clause_start, clause_end, breaks, uniform < noise, bits >> HALF_WORD_BITS
                )
            variable = literals[selected_index] >> ONE
        false_literal = get_true_literal(values, variable)
        true_literal = false_literal ^ ONE
        values[variable] ^= 1

        # These two loops are branchless: their conditions are random, so branches would be mispredicted.
        make_count = ZERO
        for position in range(occurrence_starts[true_literal], occurrence_starts[true_literal + ONE]):
            clause = occurrences[uint64(position)]
            old_support = support[clause]
            support[clause] = (old_support + _ONE_TRUE) ^ variable
            is_critical = old_support >> HALF_WORD_BITS == ONE
            breaks[old_support & LOW_HALF_MASK if is_critical else variable] -= uint32(is_critical)
            if old_support == ZERO:
                make_count += ONE
                violated_count -= ONE
                last_clause = violated[violated_count]
                violated[positions[clause]], positions[last_clause] = last_clause, positions[clause]
        previous_count = violated_count
        for position in range(occurrence_starts[false_literal], occurrence_starts[false_literal + ONE]):
            clause = occurrences[uint64(position)]
            new_support = (support[clause] - _ONE_TRUE) ^ variable
            support[clause] = new_support
            is_critical = new_support >> HALF_WORD_BITS == ONE
            breaks[new_support & LOW_HALF_MASK if is_critical else variable] += uint32(is_critical)
            violated[violated_count] = clause
            violated_count += uint64(new_support == ZERO)
        for position in range(previous_count, violated_count):
            positions[violated[position]] = position
        breaks[variable] = make_count
    rng_state[0] = bits
    return int(violated_count), move_count


@force_inline
def _count_makes(index: ClauseIndex, support: NDArray[np.uint64], literal: Any) -> int:
    make_count = 0
    for clause in get_literal_occurrences(index, literal):
        make_count += support[clause] == ZERO
    return make_count


@force_inline
def _pick_weighted_literal(
    literals: Indices,
    clause_start: Any,
    clause_end: Any,
    breaks: Indices,
    weights: NDArray[np.float64],
    scores: NDArray[np.float64],
    uniform: float,
) -> Any:
    weight_sum = 0.0
    for position in range(clause_start, clause_end):
        weight_sum += weights[min(breaks[literals[position] >> ONE], uint32(len(weights) - 1))]
        scores[position - clause_start] = weight_sum
    selected_index = clause_start
    for position in range(clause_start, clause_end - ONE):
        selected_index += uint64(scores[position - clause_start] <= uniform * weight_sum)
    return selected_index


@force_inline
def _pick_min_break_literal(
    literals: Indices, clause_start: Any, clause_end: Any, breaks: Indices, is_random_move: bool, bits: Any
) -> Any:
    """Return a min-break literal index, or a random index if `is_random_move` and the minimum is nonzero."""
    min_breaks = LOW_HALF_MASK
    for position in range(clause_start, clause_end):
        min_breaks = min(min_breaks, uint64(breaks[literals[position] >> ONE]))
    max_breaks = LOW_HALF_MASK if is_random_move and min_breaks != ZERO else min_breaks
    tie_count = ZERO
    for position in range(clause_start, clause_end):
        tie_count += uint64(breaks[literals[position] >> ONE] <= max_breaks)
    target_rank, rank, selected_index = scale_to_bound(bits, tie_count), ZERO, clause_start
    for position in range(clause_start, clause_end):
        rank += uint64(breaks[literals[position] >> ONE] <= max_breaks)
        selected_index += uint64(rank <= target_rank)
    return selected_index


@force_inline
def _pick_greedy_variable(
    index: ClauseIndex, violated: Indices, breaks: Indices, cost_deltas: NDArray[np.float64], bits: Any
) -> Any:
    for variable in range(len(breaks)):
        # The fractional part breaks ties at random.
        bits = advance_xorshift(bits)
        cost_deltas[variable] = breaks[variable] + _to_uniform(bits)
    for clause in violated:
        for literal in get_clause_literals(index, clause):
            cost_deltas[literal >> ONE] -= 1
    best_variable: Any = ZERO
    for variable in range(uint64(len(breaks))):
        best_variable = variable if cost_deltas[variable] < cost_deltas[best_variable] else best_variable
    return best_variable


@force_inline
def _to_uniform(bits: Any) -> Any:
    return (bits & LOW_HALF_MASK) / 2.0**32
