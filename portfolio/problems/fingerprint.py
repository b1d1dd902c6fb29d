"""A content hash of a formula that is invariant under reordering of clauses and literals.

A clause's hash is the hash of the sum of its literals' hashes, and a formula's is the sum of its
clauses' hashes. Two such 62-bit sums are computed. They are keyed with `secret`, so that a collision
cannot be constructed without it.
"""

from portfolio.kernel import kernel
from portfolio.problems.cnf import Cnf, Literals

# Python's integers do not wrap and Numba's do; masking makes the results equal.
_MASK = 2**62 - 1
_FIRST_MULTIPLIER, _SECOND_MULTIPLIER = 0x3F58476D1CE4E5B9, 0x14D049BB133111EB


def compute_fingerprint(formula: Cnf, secret: bytes) -> str:
    first_key, second_key = (int.from_bytes(key_bytes) & _MASK for key_bytes in (secret[:8], secret[8:16]))
    hash_sums = (
        *_sum_clauses(formula.literals, first_key, second_key),
        *_sum_clauses(formula.xor_literals, first_key, second_key),
    )
    return "-".join(f"{component:x}" for component in (formula.variables, *hash_sums))


@kernel
def _sum_clauses(literals: Literals, first_key: int, second_key: int) -> tuple[int, int]:
    def mix_bits(value: int) -> int:
        value = ((value ^ (value >> 31)) * _FIRST_MULTIPLIER) & _MASK
        value = ((value ^ (value >> 29)) * _SECOND_MULTIPLIER) & _MASK
        return value ^ (value >> 32)

    first_total = second_total = first_hash = second_hash = 0
    for literal in literals:
        if literal != 0:
            first_hash = (first_hash + mix_bits((literal + first_key) & _MASK)) & _MASK
            second_hash = (second_hash + mix_bits((literal + second_key) & _MASK)) & _MASK
        else:
            first_total = (first_total + mix_bits(first_hash ^ second_key)) & _MASK
            second_total = (second_total + mix_bits(second_hash ^ first_key)) & _MASK
            first_hash = second_hash = 0
    return first_total, second_total
