"""Randomised DPLL that supports pausing, observation, restarts and external decisions. Imports Numba."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.problems.circuit import as_literals
from portfolio.solvers.dpll.branching import (
    RULES,
    SATZ,
    OccurrenceCounts,
    count_occurrences,
    propagate_literal,
    run_lookahead,
    select_literal,
)
from portfolio.solvers.dpll.progress import (
    BACKTRACKS,
    BASE_COUNTER_COUNT,
    EXHAUSTED,
    PAUSED,
    SATISFIED,
    STEPS,
    TREE_FEATURES,
    Counters,
    count_leaf,
    record_observation,
)
from portfolio.solvers.dpll.trail import (
    CONFLICT,
    SHORTENING_FACTOR,
    State,
    create_state,
    flip_last_decision,
    is_within_size_limit,
)
from portfolio.solvers.instrumented import InstrumentedSolver, ObservationTable
from portfolio.solvers.jit import RngState, create_rng_state, jit_subroutine

_NEXT_LITERAL, _IMPLIED, _PROBED, _FIXED, _COUNTER_COUNT = range(BASE_COUNTER_COUNT, BASE_COUNTER_COUNT + 5)


class DpllSolver(InstrumentedSolver):
    """Solves one formula, in which no clause may repeat a variable. `noise` applies only to the rule `satz`.

    solver = DpllSolver(formula, "jw-os", seed=1)
    solver.run_search(1000)                              # Sat, Unsat, or None after 1,000 steps
    solver.restart_search()
    while solver.answer is None:                  # external decisions
        solver.decide_literal(solver.suggested_literal)   # or any unassigned literal
    """

    feature_names = (
        *TREE_FEATURES,
        "log2 of the assignments ruled out",
        "open variables",
        "true variables",
        "open literals in open clauses",
        "binary clauses",
        "ternary clauses",
        "interaction of binary clauses",
        "variables forced by the last decision",
        "variables tried by look-ahead",
        "variables fixed by look-ahead",
        "log of the choice's score",
    )

    def __init__(self, formula: Cnf, branching: str = "satz", seed: int = 0, noise: float = 0.4) -> None:
        if branching not in RULES:
            raise ValueError(f"branching must be one of {', '.join(RULES)}, got {branching}")
        if not 0 <= noise <= 1:
            raise ValueError(f"noise must be from 0 to 1, got {noise}")
        if not is_within_size_limit(formula):
            raise ValueError(
                "formula is too large for DPLL: the sum of squared clause lengths exceeds 2**26 "
                f"({formula.clause_count} clauses, {len(formula.literals)} literals)"
            )
        self._rule, self._noise = RULES.index(branching), float(noise) * (branching == "satz")
        self._state, self._consistent = create_state(formula)
        self._state.tightness[:] = 1 / SHORTENING_FACTOR  # A new binary clause then has weight 1.
        self._root_trail_size = int(self._state.sizes[0])
        self._occurrence_counts = OccurrenceCounts(*np.zeros((3, 2 * formula.variables), np.int64))
        self._counters = np.zeros(_COUNTER_COUNT, np.int64)
        self.restart_search(seed)

    def restart_search(self, seed: int | None = None) -> None:
        if seed is not None:
            self._rng_state = create_rng_state(np.random.default_rng(seed))
        state = self._state
        state.values[state.trail[self._root_trail_size : state.sizes[0], None] ^ [0, 1]] = 0
        state.sizes[:], self._counters[:], self._counters[_NEXT_LITERAL] = (self._root_trail_size, 0), 0, -1
        self.answer, self.steps, self.backtracks = None if self._consistent else Unsat(), 0, 0
        self.run_search(0)

    @property
    def assignment(self) -> NDArray[np.int8]:
        """At index v - 1: 1 if variable v is true, -1 if it is false, and 0 if it is unassigned."""
        return self._state.values[0::2].copy()

    @property
    def suggested_literal(self) -> int:
        """The DIMACS literal that the branching rule would decide next."""
        return int(as_literals(self._counters[_NEXT_LITERAL]))

    def decide_literal(self, literal: int) -> Sat | Unsat | None:
        """Decide `literal` as one step. Its negation, if tried after a conflict, counts as the same step."""
        values = self._state.values
        encoded_literal = 2 * (abs(literal) - 1) + (literal < 0)
        if self.answer is not None or not 0 <= encoded_literal < len(values) or values[encoded_literal]:
            raise ValueError(
                f"expected an unassigned literal of an unfinished search, got {literal}"
                f" (is_finished={self.answer is not None}, variables={len(values) // 2})"
            )
        self._counters[_NEXT_LITERAL] = encoded_literal
        return self.run_search(1)

    def _run_steps(self, max_steps: int, observations: ObservationTable) -> None:
        state, counters = self._state, self._counters
        outcome = _run_search(
            state,
            self._occurrence_counts,
            counters,
            self._rng_state,
            self._rule,
            self._noise,
            max_steps,
            observations,
        )
        self.steps, self.backtracks = int(counters[STEPS]), int(counters[BACKTRACKS])
        if outcome != PAUSED:
            self.answer = Sat(self.assignment > 0) if outcome == SATISFIED else Unsat()


@compiled
def _run_search(
    state: State,
    occurrence_counts: OccurrenceCounts,
    counters: Counters,
    rng_state: RngState,
    rule: int,
    noise: float,
    max_steps: int,
    observations: ObservationTable,
) -> int:
    stack_sizes, step_count, conflict = state.sizes, 0, False
    while True:
        if conflict:
            count_leaf(counters, stack_sizes[1])
            literal = flip_last_decision(state)
            if literal < 0:
                return EXHAUSTED
        elif counters[_NEXT_LITERAL] < 0:
            if not count_occurrences(state, occurrence_counts, rule):
                return SATISFIED
            probed_count, fixed_count, conflict = (
                run_lookahead(state, occurrence_counts) if rule == SATZ else (0, 0, False)
            )
            counters[_PROBED] += probed_count
            counters[_FIXED] += fixed_count
            if not conflict and not fixed_count:
                counters[_NEXT_LITERAL] = select_literal(state.scores, noise, rng_state)
            continue
        elif step_count >= max_steps:
            return PAUSED
        else:
            if step_count < len(observations):
                _record_features(state, occurrence_counts, counters, observations[step_count])
            literal, step_count = counters[_NEXT_LITERAL], step_count + 1
            counters[_NEXT_LITERAL], counters[_PROBED], counters[_FIXED] = -1, 0, 0
            counters[STEPS] += 1
            state.decisions[stack_sizes[1]] = stack_sizes[0]
            stack_sizes[1] += 1
        trail_size = stack_sizes[0]
        conflict = propagate_literal(state, literal) == CONFLICT
        counters[_IMPLIED] = stack_sizes[0] - trail_size - 1


@jit_subroutine
def _record_features(
    state: State, occurrence_counts: OccurrenceCounts, counters: Counters, row: ObservationTable
) -> None:
    variable_count, depth = len(state.values) // 2, state.sizes[1]
    true_count = literal_count = binary_count = ternary_count = interaction_count = 0
    for literal in range(2 * variable_count):
        true_count += literal % 2 == 0 and state.values[literal] > 0
        literal_count += occurrence_counts.occurrences[literal]
        binary_count += occurrence_counts.binary[literal]
        ternary_count += occurrence_counts.ternary[literal]
        interaction_count += occurrence_counts.binary[literal] * occurrence_counts.binary[literal ^ 1]
    log_refuted_assignments = -1.0
    for level in range(depth):
        if state.decisions[level] < 0:
            log_refuted_assignments = np.logaddexp2(
                log_refuted_assignments, variable_count - ~state.decisions[level] - 1.0
            )
    solver_features = (
        log_refuted_assignments,
        float(variable_count - state.sizes[0]),
        float(true_count),
        float(literal_count),
        binary_count / 2,
        ternary_count / 3,
        interaction_count / max(1, binary_count),
        float(counters[_IMPLIED]),
        float(counters[_PROBED]),
        float(counters[_FIXED]),
        np.log1p(state.scores[counters[_NEXT_LITERAL]]),
    )
    record_observation(row, counters, state.decisions, depth, solver_features)
