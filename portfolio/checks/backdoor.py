"""Verifies a backdoor by replaying its decisions with unit propagation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import helper, kernel
from portfolio.problems import Cnf, Model
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.problems.explanation import Backdoor

Integers = NDArray[np.int32]

_MALFORMED, _UNDECIDED, _CONFLICT, _SATISFIED = range(4)
_TRAIL_SIZE, _QUEUE_HEAD, _UNSATISFIED_COUNT = range(3)


class InvalidBackdoorError(Exception):
    pass


class BackdoorResult(NamedTuple):
    model: Model | None
    """None if every branch ends in a conflict."""

    steps: Integers
    """For each `ClauseIndex` literal, the decision count at which the first branch assigns it, or -1."""


def verify_backdoor(formula: Cnf, backdoor: Backdoor) -> BackdoorResult:
    """`formula` must be normalised. Propagation is monotonic: later decisions preserve implied literals."""
    decisions, variable_count = np.asarray(backdoor.decisions), formula.variables
    if (
        decisions.dtype != np.int32
        or decisions.ndim != 1
        or (np.abs(decisions.astype(int)) > variable_count).any()
    ):
        raise InvalidBackdoorError(
            f"expected decisions to be a 1-D int32 array of literals over {variable_count} variables, "
            f"got dtype {decisions.dtype} and shape {decisions.shape}"
        )
    if not backdoor.strong and not decisions.all():
        raise InvalidBackdoorError(
            "expected one branch for strong=False, got a 0 terminator in decisions"
            f" at index {np.flatnonzero(decisions == 0)[0]}"
        )
    # A 0 terminates a branch, and is encoded as -2. A weak backdoor omits its single terminator.
    nodes = 2 * np.abs(decisions) - 2 + (decisions < 0)
    tree = np.append(nodes, [] if backdoor.strong else [-2]).astype(np.int32)
    index, clause_lengths = ClauseIndex.from_cnf(formula), formula.clause_lengths().astype(np.int32)
    units = index.literals[index.clause_starts[:-1][clause_lengths == 1]]
    is_true, model = np.zeros(2 * variable_count, np.uint8), np.zeros(variable_count, np.uint8)
    decision_steps = np.full(2 * variable_count, -1, np.int32)
    trail, stack = np.zeros(variable_count + 1, np.int32), np.zeros(2 * len(tree), np.int32)
    literal_counts, counters = (
        np.append(clause_lengths, np.zeros_like(clause_lengths)),
        np.array([0, 0, len(clause_lengths)]),
    )
    state = is_true, literal_counts, trail, counters
    outcome = _traverse_tree(
        index.literals,
        index.clause_starts,
        index.occurrence_starts,
        index.occurrences,
        *state,
        units,
        tree,
        backdoor.strong,
        stack,
        model,
        decision_steps,
    )
    if outcome in (_MALFORMED, _UNDECIDED) or (outcome == _CONFLICT and not backdoor.strong):
        cause = {_MALFORMED: "the tree is malformed", _UNDECIDED: "a branch is undecided"}.get(
            outcome, "the branch has a conflict"
        )
        raise InvalidBackdoorError(
            "the backdoor's decision tree is malformed, or unit propagation does not solve a branch "
            f"(strong={backdoor.strong}, {len(decisions)} decisions): "
            f"{cause}"
        )
    return BackdoorResult(model.view(np.bool_) if outcome == _SATISFIED else None, decision_steps)


@helper
def _update_counts(
    occurrence_starts: Indices,
    occurrences: Indices,
    literal_counts: Integers,
    counters: NDArray[np.int64],
    literal: int,
    delta: int,
) -> None:
    """`literal_counts` is each clause's non-false literal count, then each clause's true literal count."""
    clause_count = len(literal_counts) // 2
    for index in range(occurrence_starts[literal], occurrence_starts[literal + 1]):
        clause = clause_count + occurrences[index]
        literal_counts[clause] += delta
        if literal_counts[clause] == (delta > 0):
            counters[_UNSATISFIED_COUNT] -= delta
    for index in range(occurrence_starts[literal ^ 1], occurrence_starts[(literal ^ 1) + 1]):
        literal_counts[occurrences[index]] -= delta


@helper
def _enqueue_literal(
    is_true: NDArray[np.uint8], trail: Integers, counters: NDArray[np.int64], literal: int
) -> bool:
    if not (is_true[literal] or is_true[literal ^ 1]):
        is_true[literal], trail[counters[_TRAIL_SIZE]] = 1, literal
        counters[_TRAIL_SIZE] += 1
    return bool(is_true[literal])


@kernel
def _traverse_tree(
    literals: Indices,
    clause_starts: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
    is_true: NDArray[np.uint8],
    literal_counts: Integers,
    trail: Integers,
    counters: NDArray[np.int64],
    units: Indices,
    tree: Integers,
    strong: bool,
    stack: Integers,
    model: NDArray[np.uint8],
    decision_steps: Integers,
) -> int:
    consistent, outcome, depth, first_branch = True, _CONFLICT, 0, True
    for unit in units:
        consistent &= _enqueue_literal(is_true, trail, counters, unit)
    for node in range(len(tree)):
        while consistent and counters[_QUEUE_HEAD] < counters[_TRAIL_SIZE]:
            literal = trail[counters[_QUEUE_HEAD]]
            counters[_QUEUE_HEAD] += 1
            decision_steps[literal] = node if first_branch else decision_steps[literal]
            _update_counts(occurrence_starts, occurrences, literal_counts, counters, literal, 1)
            for index in range(occurrence_starts[literal ^ 1], occurrence_starts[(literal ^ 1) + 1]):
                clause = occurrences[index]
                consistent &= literal_counts[clause] > 0
                for literal_index in range(
                    clause_starts[clause], clause_starts[clause + (literal_counts[clause] == 1)]
                ):
                    _enqueue_literal(is_true, trail, counters, literals[literal_index])
        if tree[node] >= 0:
            if strong and not consistent:
                return _MALFORMED
            stack[depth], stack[depth + 1], depth = counters[_TRAIL_SIZE], tree[node] ^ 1, depth + 2
            consistent &= _enqueue_literal(is_true, trail, counters, tree[node])
            continue
        if consistent and counters[_UNSATISFIED_COUNT]:
            return _UNDECIDED
        if consistent and outcome == _CONFLICT:
            outcome = _SATISFIED
            for variable in range(len(model)):
                model[variable] = is_true[2 * variable]
        if not (strong and depth):
            return outcome if node == len(tree) - 1 else _MALFORMED
        depth, first_branch = depth - 2, False
        while counters[_TRAIL_SIZE] > stack[depth]:
            counters[_TRAIL_SIZE] -= 1
            is_true[trail[counters[_TRAIL_SIZE]]] = 0
            if counters[_TRAIL_SIZE] < counters[_QUEUE_HEAD]:
                _update_counts(
                    occurrence_starts, occurrences, literal_counts, counters, trail[counters[_TRAIL_SIZE]], -1
                )
        counters[_QUEUE_HEAD] = counters[_TRAIL_SIZE]
        consistent = _enqueue_literal(is_true, trail, counters, stack[depth + 1])
    return _MALFORMED
