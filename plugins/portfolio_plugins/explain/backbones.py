"""Backbone computation by chunked testing (Janota, Lynce and Marques-Silva; Biere and others).

Each SAT call requires some candidate of the chunk to be false. If it is UNSAT, the entire chunk is in the
backbone. A model eliminates the candidates that it falsifies, and those that a short local search can flip.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import helper, kernel
from portfolio.problems import Cnf, Literals, Model
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.solvers.oracle import Oracle, add_units, list_variables, to_signed_literals

Flags = NDArray[np.uint8]
Integers = NDArray[np.int32]

_MAX_ATTEMPTS, _MAX_FLIPS = 2, 60


def search_backbone(formula: Cnf, model: Model, oracle: Oracle, growth_factor: int) -> Iterator[Literals]:
    """Yield growing subsets of the backbone; the last is complete. `oracle` must contain `formula`.

    The chunk size is multiplied by `growth_factor` after each UNSAT call.
    """
    index, variables = ClauseIndex.from_cnf(formula), list_variables(formula)
    literals, true_counts = to_signed_literals(variables, model), np.zeros(formula.clause_count, np.int32)
    is_candidate, is_proved = np.ones(len(model), np.uint8), np.zeros(len(model), np.bool_)
    new_model: Model | None = model.copy()
    scratch = np.zeros_like(is_candidate), np.zeros(_MAX_FLIPS, np.int32), np.zeros_like(is_candidate)
    chunk_size, activation_literal = 1, formula.variables
    while True:
        if new_model is not None:
            is_candidate &= new_model == model
            _filter_by_local_search(
                index.literals,
                index.clause_starts,
                index.occurrence_starts,
                index.occurrences,
                new_model.view(np.uint8),
                true_counts,
                is_candidate,
                *scratch,
            )
        candidates = literals[is_candidate > is_proved]
        if not len(chunk := candidates[:chunk_size]):
            return
        activation_literal += 1
        oracle.add(Cnf(activation_literal, np.append(-chunk, np.array([-activation_literal, 0], np.int32))))
        oracle.set_phases(-candidates)
        if (satisfiable := oracle.solve_assuming(np.array([activation_literal], np.int32))) is None:
            raise RuntimeError("expected SAT or UNSAT from an oracle call with no limit, got None")
        new_model = oracle.get_values(variables) if satisfiable else None
        oracle.clear_phases(candidates)
        add_units(oracle, np.append(np.int32(-activation_literal), chunk[: len(chunk) * (new_model is None)]))
        if new_model is None:
            is_proved[np.abs(chunk) - 1], chunk_size = True, chunk_size * growth_factor
            yield literals[is_proved]
        else:
            chunk_size = max(1, len(chunk) // 2)


@kernel
def _filter_by_local_search(
    literals: Indices,
    clause_starts: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
    values: Flags,
    true_counts: Integers,
    is_candidate: Flags,
    attempt_counts: Flags,
    flipped_literals: Integers,
    is_flipped: Flags,
) -> None:
    """Flip each candidate and repair the falsified clauses with more flips; on failure, revert them."""
    for clause in range(len(true_counts)):
        true_count = 0
        for offset in range(clause_starts[clause], clause_starts[clause + 1]):
            true_count += values[literals[offset] >> 1] != literals[offset] & 1
        true_counts[clause] = true_count
    for variable in range(len(values)):
        max_flips = (
            len(flipped_literals)
            if is_candidate[variable] and attempt_counts[variable] < _MAX_ATTEMPTS
            else 1
        )
        attempt_counts[variable] += max_flips > 1
        true_literal = 2 * variable + 1 - values[variable]
        if max_flips == 1 and _count_breaks(occurrence_starts, occurrences, true_counts, true_literal):
            continue
        _flip_literal(occurrence_starts, occurrences, values, true_counts, true_literal)
        flipped_literals[0], is_flipped[variable], flip_count, head, failed = true_literal, 1, 1, 0, False
        while head < flip_count and not failed:
            for offset in range(
                occurrence_starts[flipped_literals[head]], occurrence_starts[flipped_literals[head] + 1]
            ):
                clause = occurrences[offset]
                if not (failed or true_counts[clause]):
                    best_literal, min_breaks = -1, 3
                    for literal_offset in range(clause_starts[clause], clause_starts[clause + 1]):
                        if not is_flipped[literals[literal_offset] >> 1] and min_breaks:
                            break_count = _count_breaks(
                                occurrence_starts, occurrences, true_counts, literals[literal_offset] ^ 1
                            )
                            best_literal, min_breaks = (
                                (literals[literal_offset] ^ 1, break_count)
                                if break_count < min_breaks
                                else (best_literal, min_breaks)
                            )
                    failed = best_literal < 0 or flip_count == max_flips
                    if not failed:
                        _flip_literal(occurrence_starts, occurrences, values, true_counts, best_literal)
                        flipped_literals[flip_count], is_flipped[best_literal >> 1], flip_count = (
                            best_literal,
                            1,
                            flip_count + 1,
                        )
            head += 1
        for offset in range(flip_count):
            is_flipped[flipped_literals[offset] >> 1] = 0
            if failed:
                _flip_literal(
                    occurrence_starts, occurrences, values, true_counts, flipped_literals[offset] ^ 1
                )
            else:
                is_candidate[flipped_literals[offset] >> 1] = 0


@helper
def _count_breaks(
    occurrence_starts: Indices, occurrences: Indices, true_counts: Integers, true_literal: int
) -> int:
    """Count the clauses in which `true_literal` is the only true literal, saturating at 2."""
    break_count, offset = 0, occurrence_starts[true_literal]
    while offset < occurrence_starts[true_literal + 1] and break_count < 2:
        break_count, offset = break_count + (true_counts[occurrences[offset]] == 1), offset + 1
    return break_count


@helper
def _flip_literal(
    occurrence_starts: Indices, occurrences: Indices, values: Flags, true_counts: Integers, true_literal: int
) -> None:
    values[true_literal >> 1] = true_literal & 1
    for offset in range(occurrence_starts[true_literal], occurrence_starts[true_literal + 1]):
        true_counts[occurrences[offset]] -= 1
    for offset in range(occurrence_starts[true_literal ^ 1], occurrence_starts[(true_literal ^ 1) + 1]):
        true_counts[occurrences[offset]] += 1
