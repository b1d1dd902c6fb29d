"""Unit propagation with backtracking, and the search for a decision tree over a set of variables.

Literals use the encoding of `ClauseIndex`.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf
from portfolio.problems.circuit import AigLiterals, as_literals, make_literals
from portfolio.problems.clause_index import ClauseIndex
from portfolio.problems.explanation import Backdoor
from portfolio.solvers.jit import force_inline, jit_subroutine
from portfolio.solvers.units import get_unit_literals

_ASSIGNED, _UNSATISFIED_WEIGHT, _WORK_DONE = range(3)
_UNRESOLVED, _CLOSED, _SATISFIED, _LIMIT_REACHED = range(4)
_LEAF, _MAX_NODES = -1, 1 << 20

CONFLICT = -1


class _State(NamedTuple):
    values: NDArray[np.int8]
    """Indexed by literal: 1 if true, -1 if false, 0 if unassigned."""

    clause_counters: AigLiterals
    """Three entries per clause: non-false literal count, true literal count, and weight."""

    trail: AigLiterals
    counters: NDArray[np.int64]


class TreeSearchResult(NamedTuple):
    backdoor: Backdoor | None
    unresolved_branch: AigLiterals | None = None
    """The decisions of a branch with neither a conflict nor a model. None if a limit was reached first."""


class UnitPropagator:
    def __init__(self, formula: Cnf) -> None:
        self._index, clause_lengths = ClauseIndex.from_cnf(formula), formula.clause_lengths()
        clause_counters = make_literals(
            np.stack([clause_lengths, np.zeros_like(clause_lengths), np.ones_like(clause_lengths)], axis=1)
        )
        trail = np.zeros(formula.variables + 1, np.int32)
        self.values = np.zeros(2 * formula.variables, np.int8)
        self.occurrences = np.diff(self._index.occurrence_starts[:-1])
        self._occurs = (self.occurrences[::2] + self.occurrences[1::2] > 0).repeat(2)
        self._state = _State(self.values, clause_counters, trail, np.array([0, len(clause_lengths), 0]))
        self._tree, self._path = np.zeros(_MAX_NODES, np.int32), np.zeros(2 * len(trail), np.int32)
        self.refuted = self.assume_literals(make_literals(get_unit_literals(self._index))) is None

    @property
    def trail_size(self) -> int:
        return int(self._state.counters[_ASSIGNED])

    @property
    def satisfied(self) -> bool:
        return not self._state.counters[_UNSATISFIED_WEIGHT]

    def assume_literals(self, literals: AigLiterals) -> AigLiterals | None:
        """Return the `literals` assigned as decisions before all clauses were satisfied; None on conflict."""
        decisions = literals.copy()
        decision_count = _assume_literals(self._index, self._state, decisions)
        return None if decision_count == CONFLICT else decisions[:decision_count]

    def backtrack_to(self, trail_size: int) -> None:
        _backtrack_to(self._index, self._state, trail_size)

    def bump_unsatisfied_weights(self) -> None:
        clause_counters = self._state.clause_counters
        clause_counters[2::3] += (unsatisfied := clause_counters[1::3] == 0)
        self._state.counters[_UNSATISFIED_WEIGHT] += np.count_nonzero(unsatisfied)

    def get_unassigned_literals(self) -> AigLiterals:
        return make_literals(np.flatnonzero((self.values == 0) & self._occurs))

    def compute_gains(self, literals: AigLiterals) -> NDArray[np.int64]:
        """Per literal: the clause weight satisfied and the number of variables assigned, or `CONFLICT`."""
        gains = np.empty((len(literals), 2), np.int64)
        _probe_literals(self._index, self._state, literals, gains)
        return gains

    def build_decision_tree(self, variables: AigLiterals, strong: bool, work_limit: int) -> TreeSearchResult:
        """Branch on `variables`. Unless `strong`, stop at the first branch that satisfies the formula."""
        trail_size = self.trail_size
        outcome, tree_size = _build_decision_tree(
            self._index, self._state, 2 * variables, strong, work_limit, self._tree, self._path
        )
        self.backtrack_to(trail_size)
        tree, path = self._tree[:tree_size], self._path[1 : 2 * tree_size : 2]
        if outcome == _CLOSED:
            return TreeSearchResult(Backdoor(np.where(tree == _LEAF, 0, as_literals(tree)), strong=True))
        path = np.maximum(path, ~path)
        if outcome == _SATISFIED:
            return TreeSearchResult(Backdoor(as_literals(path)))
        return TreeSearchResult(None, path if outcome == _UNRESOLVED else None)


@force_inline
def _propagate_literal(index: ClauseIndex, state: _State, decision: int) -> bool:
    values, clause_counters, trail, starts = (
        state.values,
        state.clause_counters,
        state.trail,
        index.occurrence_starts,
    )
    if values[decision]:
        return bool(values[decision] > 0)
    head = tail = state.counters[_ASSIGNED]
    values[decision], values[decision ^ 1], trail[tail], tail, consistent = 1, -1, decision, tail + 1, True
    while head < tail and consistent:
        literal, head = uint32(trail[head]), head + 1
        state.counters[_WORK_DONE] += 1 + starts[(literal | 1) + 1] - starts[literal & ~1]
        for offset in range(starts[literal], starts[literal + 1]):
            counter_index = uint32(3 * index.occurrences[offset] + 1)
            state.counters[_UNSATISFIED_WEIGHT] -= (clause_counters[counter_index] == 0) * clause_counters[
                counter_index + 1
            ]
            clause_counters[counter_index] += 1
        for offset in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
            clause = index.occurrences[offset]
            clause_counters[uint32(3 * clause)] -= 1
            if clause_counters[uint32(3 * clause)] < 2 and not clause_counters[uint32(3 * clause + 1)]:
                consistent &= clause_counters[uint32(3 * clause)] > 0
                for literal_offset in range(index.clause_starts[clause], index.clause_starts[clause + 1]):
                    unit = index.literals[literal_offset]
                    if not values[unit]:
                        values[unit], values[unit ^ 1], trail[tail], tail = 1, -1, unit, tail + 1
    for offset in range(head, tail):
        values[trail[offset]] = values[trail[offset] ^ 1] = 0
    state.counters[_ASSIGNED] = head
    return consistent


@force_inline
def _unassign_trail(index: ClauseIndex, state: _State, trail_size: int) -> None:
    clause_counters, starts = state.clause_counters, index.occurrence_starts
    for position in range(trail_size, state.counters[_ASSIGNED]):
        literal = uint32(state.trail[position])
        state.values[literal] = state.values[literal ^ 1] = 0
        for offset in range(starts[literal], starts[literal + 1]):
            counter_index = uint32(3 * index.occurrences[offset] + 1)
            clause_counters[counter_index] -= 1
            state.counters[_UNSATISFIED_WEIGHT] += (clause_counters[counter_index] == 0) * clause_counters[
                counter_index + 1
            ]
        for offset in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
            clause_counters[uint32(3 * index.occurrences[offset])] += 1
    state.counters[_ASSIGNED] = trail_size


@jit_subroutine
def _probe_literal(index: ClauseIndex, state: _State, literal: int) -> tuple[int, int]:
    trail_size, previous_weight = state.counters[_ASSIGNED], state.counters[_UNSATISFIED_WEIGHT]
    consistent = _propagate_literal(index, state, literal)
    gain = previous_weight - state.counters[_UNSATISFIED_WEIGHT], state.counters[_ASSIGNED] - trail_size
    _unassign_trail(index, state, trail_size)
    return gain if consistent else (CONFLICT, CONFLICT)


@compiled
def _backtrack_to(index: ClauseIndex, state: _State, trail_size: int) -> None:
    _unassign_trail(index, state, trail_size)


@compiled
def _assume_literals(index: ClauseIndex, state: _State, literals: AigLiterals) -> int:
    decision_count = 0
    for literal in literals:
        if state.counters[_UNSATISFIED_WEIGHT]:
            literals[decision_count], decision_count = literal, decision_count + (state.values[literal] == 0)
            if not _propagate_literal(index, state, literal):
                return CONFLICT
    return decision_count


@compiled
def _probe_literals(
    index: ClauseIndex, state: _State, literals: AigLiterals, gains: NDArray[np.int64]
) -> None:
    for offset, literal in enumerate(literals):
        gains[offset, 0], gains[offset, 1] = _probe_literal(index, state, literal)


@compiled
def _build_decision_tree(
    index: ClauseIndex,
    state: _State,
    branch_literals: AigLiterals,
    strong: bool,
    work_limit: int,
    tree: AigLiterals,
    path: AigLiterals,
) -> tuple[int, int]:
    """Return the outcome and the length of `tree` or the depth of `path`.

    `path` stores a trail size and a literal per decision. The literal of a second branch is bitwise
    inverted.
    """
    tree_size = depth = 0
    consistent, unresolved, max_work = True, False, state.counters[_WORK_DONE] + work_limit
    while tree_size < len(tree) and state.counters[_WORK_DONE] < max_work:
        best_literal, best_score = _LEAF, 0
        for literal in branch_literals[
            : len(branch_literals) * (consistent and state.counters[_UNSATISFIED_WEIGHT] > 0)
        ]:
            if not state.values[literal] and best_score >= 0:
                score = (
                    _probe_literal(index, state, literal)[1] * _probe_literal(index, state, literal ^ 1)[1]
                )
                if score < 0 or score > best_score:
                    best_literal, best_score = literal, score
        tree[tree_size], tree_size = best_literal, tree_size + 1
        if best_literal == _LEAF:
            unresolved |= consistent and state.counters[_UNSATISFIED_WEIGHT] > 0
            if strong and unresolved:
                return _UNRESOLVED, depth
            if consistent and not strong and not state.counters[_UNSATISFIED_WEIGHT]:
                return _SATISFIED, depth
            while depth and path[2 * depth - 1] < 0:
                depth -= 1
            if not depth:
                return (_UNRESOLVED, 0) if unresolved else (_CLOSED, tree_size)
            _unassign_trail(index, state, path[2 * depth - 2])
            best_literal = path[2 * depth - 1] ^ 1
            path[2 * depth - 1] = ~best_literal
        else:
            path[2 * depth], path[2 * depth + 1], depth = state.counters[_ASSIGNED], best_literal, depth + 1
        consistent = _propagate_literal(index, state, best_literal)
    return _LIMIT_REACHED, 0
