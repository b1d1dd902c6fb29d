"""Verifies a refutation in binary LRAT (Cruz-Filipe, Heule, Hunt, Kaufmann and Schneider-Kamp).

Each added clause lists hints: earlier clauses that, under its negation, become unit and finally conflict
(RUP). Otherwise its resolvent with each clause that contains the negated pivot, its first literal, must pass
that test (RAT). Numbers are base-128 varints of twice the magnitude, plus 1 if negative.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import helper, kernel
from portfolio.problems import Cnf, Literals

Bytes = NDArray[np.uint8]

_ADD, _DELETE = b"ad"
_MALFORMED, _UNJUSTIFIED, _UNFINISHED, _REFUTED = range(4)
_ERROR_MESSAGES = {
    _MALFORMED: "is malformed at byte {}",
    _UNJUSTIFIED: "adds a clause that fails the RUP and RAT checks, before byte {}",
    _UNFINISHED: "never derives the empty clause",
}


class InvalidRefutationError(Exception):
    pass


def verify_refutation(formula: Cnf, proof: Bytes) -> int:
    """The clauses of `formula` are numbered from 1. Return the number of bytes of `proof` consumed."""
    # Each step ends with one or two zero bytes, which bounds the number of new clauses and variables.
    max_steps = len(proof) - np.count_nonzero(proof) + 1024
    literal_count = 2 * (formula.variables + max_steps)
    # These arrays are oversized, but pages use no physical memory until they are touched.
    arena = np.zeros(len(formula.literals) + len(proof) + 2, np.uint32)
    clause_starts = np.zeros(formula.clause_count + 2 * max_steps, np.int64)
    occurrence_counts = np.zeros(literal_count, np.int32)
    trail = np.zeros(literal_count, np.uint32)
    is_false = np.zeros(literal_count, np.uint8)
    arena_top = _load_clauses(formula.literals, arena, clause_starts, occurrence_counts, is_false)
    outcome, offset = _check_steps(proof, arena, arena_top, clause_starts, occurrence_counts, trail, is_false)
    if outcome != _REFUTED:
        raise InvalidRefutationError(f"the proof {_ERROR_MESSAGES[outcome].format(offset)}")
    return offset


@kernel
def _load_clauses(
    literals: Literals,
    arena: NDArray[np.uint32],
    clause_starts: NDArray[np.int64],
    occurrence_counts: NDArray[np.int32],
    seen: Bytes,
) -> int:
    """Copy each clause into `arena`, without duplicate literals and terminated by 0."""
    clause = arena_top = clause_starts[1] = 1
    for dimacs_literal in literals:
        literal = 2 * abs(dimacs_literal) + (dimacs_literal < 0)
        if dimacs_literal == 0:
            for offset in range(clause_starts[clause], arena_top):
                seen[arena[offset]] = 0
            clause, arena_top = clause + 1, arena_top + 1
            clause_starts[clause] = arena_top
        elif not seen[literal]:
            seen[literal], arena[arena_top], arena_top = 1, literal, arena_top + 1
            occurrence_counts[literal] += 1
    clause_starts[clause] = 0
    return arena_top


@helper
def read_varint(proof: Bytes, offset: int) -> tuple[int, int]:
    """Return the varint at `offset` and the offset after it. A truncated or overlong varint is -1."""
    value = shift = 0
    while offset < len(proof) and shift < 56:
        byte, offset = proof[offset], offset + 1
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            return value, offset
    return -1, offset


@kernel
def _check_steps(
    proof: Bytes,
    arena: NDArray[np.uint32],
    arena_top: int,
    clause_starts: NDArray[np.int64],
    occurrence_counts: NDArray[np.int32],
    trail: NDArray[np.uint32],
    is_false: Bytes,
) -> tuple[int, int]:
    offset = 0
    while offset < len(proof):
        tag = proof[offset]
        id_code, offset = read_varint(proof, offset + 1)
        while tag == _DELETE and id_code > 0:
            cursor = clause_starts[id_code >> 1] if id_code >> 1 < len(clause_starts) else 0
            if cursor:
                clause_starts[id_code >> 1] = 0
            while arena[cursor]:
                occurrence_counts[arena[cursor]] -= 1
                cursor += 1
            id_code, offset = read_varint(proof, offset)
        if tag == _DELETE and id_code == 0:
            continue
        if (
            tag != _ADD
            or id_code & 1
            or not 0 < id_code >> 1 < len(clause_starts)
            or clause_starts[id_code >> 1]
        ):
            return _MALFORMED, offset
        trail_size, conflict = 0, False
        literal, offset = read_varint(proof, offset)
        while 1 < literal < len(is_false):
            conflict |= is_false[literal ^ 1] != 0
            if not is_false[literal]:
                is_false[literal], trail[trail_size], arena[arena_top + trail_size], trail_size = (
                    1,
                    literal,
                    literal,
                    trail_size + 1,
                )
            literal, offset = read_varint(proof, offset)
        if literal != 0:
            return _MALFORMED, offset
        # The RAT candidates, the clauses with `negated_pivot`, share `shared_size` trail entries.
        clause_size, negated_pivot, shared_size, candidate_count, last_candidate = (
            trail_size,
            arena[arena_top] ^ 1,
            -1,
            0,
            0,
        )
        hint, offset = read_varint(proof, offset)
        while hint > 1:
            cursor = clause_starts[hint >> 1] if hint >> 1 < len(clause_starts) else 0
            if not cursor:
                return _UNJUSTIFIED, offset
            if hint & 1 and not (conflict and shared_size < 0):
                if hint <= last_candidate or (shared_size >= 0 and not conflict):
                    return _UNJUSTIFIED, offset
                shared_size, last_candidate, conflict = (
                    trail_size if shared_size < 0 else shared_size,
                    hint,
                    False,
                )
                while trail_size > shared_size:
                    trail_size -= 1
                    is_false[trail[trail_size]] = 0
                while arena[cursor]:
                    hint_literal, cursor = arena[cursor], cursor + 1
                    candidate_count += hint_literal == negated_pivot
                    conflict |= hint_literal != negated_pivot and is_false[hint_literal ^ 1] != 0
                    if hint_literal != negated_pivot and not is_false[hint_literal] and not conflict:
                        is_false[hint_literal], trail[trail_size], trail_size = (
                            1,
                            hint_literal,
                            trail_size + 1,
                        )
            elif not conflict:
                non_false_count = unit = 0
                while arena[cursor]:
                    if not is_false[arena[cursor]]:
                        non_false_count, unit = non_false_count + 1, arena[cursor]
                    cursor += 1
                if non_false_count > 1:
                    return _UNJUSTIFIED, offset
                conflict = non_false_count == 0
                if non_false_count and not is_false[unit ^ 1]:
                    is_false[unit ^ 1], trail[trail_size], trail_size = 1, unit ^ 1, trail_size + 1
            hint, offset = read_varint(proof, offset)
        if hint != 0:
            return _MALFORMED, offset
        all_candidates_checked = clause_size > 0 and candidate_count == occurrence_counts[negated_pivot]
        if not (
            (conflict and all_candidates_checked)
            if shared_size >= 0
            else (conflict or all_candidates_checked)
        ):
            return _UNJUSTIFIED, offset
        if clause_size == 0:
            return _REFUTED, offset
        for cursor in range(trail_size):
            is_false[trail[cursor]] = 0
            occurrence_counts[trail[cursor]] += cursor < clause_size
        clause_starts[id_code >> 1], arena_top = arena_top, arena_top + clause_size + 1
    return _UNFINISHED, offset
