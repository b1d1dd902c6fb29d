"""Interval analysis of terms. It ends loops whose bound is a signal, and removes redundant range checks."""

from functools import cache

from portfolio.wordlevel.operators import (
    ADD,
    AND,
    CONCAT,
    CONST,
    EQ,
    EXTRACT,
    ITE,
    MUL,
    NOT,
    OR,
    SLT,
    SUB,
    ULT,
)
from portfolio.wordlevel.terms import BRANCH, KNOWN, Term

_INTERPRETED = {ADD, AND, BRANCH, CONCAT, EQ, EXTRACT, ITE, KNOWN, MUL, NOT, OR, SLT, SUB, ULT}


@cache
def get_bounds(term: Term) -> tuple[int, int]:
    """Return a lower and an upper bound on the unsigned value."""
    if term.op is CONST:
        return term.value, term.value
    limit = (1 << term.width) - 1
    if term.op not in _INTERPRETED:
        return 0, limit
    low, high = _combine_bounds(term, [get_bounds(arg) for arg in term.args], limit)
    return (low, high) if low >= 0 and high <= limit else (0, limit)


def get_signed_bounds(term: Term, signed: bool = True) -> tuple[int, int]:
    low, high = get_bounds(term)
    sign_bit = 1 << (term.width - 1)
    if not signed or high < sign_bit:
        return low, high
    return (low - 2 * sign_bit, high - 2 * sign_bit) if low >= sign_bit else (-sign_bit, sign_bit - 1)


def _combine_bounds(term: Term, bounds: list[tuple[int, int]], limit: int) -> tuple[int, int]:
    op = term.op
    if op is SLT:
        bounds = [get_signed_bounds(arg) for arg in term.args]
    (low, high), (rhs_low, rhs_high) = bounds[0], bounds[-1]
    if op is CONCAT:
        shifted = [
            (low << shift, high << shift) for (low, high), shift in zip(bounds, term.value, strict=True)
        ]
        return sum(low for low, _ in shifted), sum(high for _, high in shifted)
    if op is ITE or op is BRANCH:
        return min(bounds[1][0], rhs_low), max(bounds[1][1], rhs_high)
    if op is ULT or op is SLT:
        return int(high < rhs_low), int(low < rhs_high)
    if op is EQ:
        return 0, int(low <= rhs_high and rhs_low <= high)
    if op is EXTRACT:
        return low >> term.value, high >> term.value
    if op is NOT:
        return limit - high, limit - low
    if op is AND:
        return (low & rhs_low if limit == 1 else 0), min(high, rhs_high)
    if op is OR:
        return max(low, rhs_low), min(limit, high + rhs_high)
    if op is ADD:
        return low + rhs_low, high + rhs_high
    if op is SUB:
        return low - rhs_high, high - rhs_low
    return (low * rhs_low, high * rhs_high) if op is MUL else (low, high)
