"""The operators and the built-in functions of SystemVerilog that are not single word-level operators."""

from collections.abc import Callable, Sequence

from portfolio.frontends.systemverilog.netlist import create_undefined
from portfolio.wordlevel.bounds import get_bounds
from portfolio.wordlevel.operators import CONST
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    add,
    and_,
    concat,
    const,
    eq,
    extract,
    get_runs,
    is_nonzero,
    ite,
    mul,
    negate,
    not_,
    or_,
    resize,
    shl,
    slt,
    udiv,
    ult,
    urem,
    xor,
)


def get_sign(a: Term, signed: bool = True) -> Term:
    return extract(a, a.width - 1, 1) if signed else FALSE


def is_less(a: Term, b: Term, signed: bool) -> Term:
    return slt(a, b) if signed else ult(a, b)


def divide_terms(a: Term, b: Term, signed: bool, remainder: bool) -> Term:
    """Truncate towards zero. Division by zero gives x."""
    a_sign, b_sign = get_sign(a, signed), get_sign(b, signed)
    result = (urem if remainder else udiv)(ite(a_sign, negate(a), a), ite(b_sign, negate(b), b))
    result = ite(a_sign if remainder else xor(a_sign, b_sign), negate(result), result)
    return ite(is_nonzero(b), result, create_undefined(a.width))


def compute_power(base: Term, exponent: Term, base_signed: bool, exponent_signed: bool) -> Term:
    """As in table 11-4 of IEEE 1800."""
    width = base.width
    result = one = const(1, width)
    if base.op is CONST and base.value == 2:
        result = shl(one, exponent)
    else:
        square = base
        for bit in range(get_bounds(exponent)[1].bit_length()):
            result = ite(extract(exponent, bit, 1), square if result is one else mul(result, square), result)
            square = mul(square, square)
    reciprocal = ite(eq(base, one), one, ite(is_nonzero(base), const(0, width), create_undefined(width)))
    if base_signed:
        reciprocal = ite(eq(base, const(-1, width)), ite(extract(exponent, 0, 1), base, one), reciprocal)
    return ite(get_sign(exponent, exponent_signed), reciprocal, result)


def reduce_tree(operator: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    midpoint = len(terms) // 2
    return operator(reduce_tree(operator, terms[:midpoint]), reduce_tree(operator, terms[midpoint:]))


def split_words(a: Term, width: int) -> list[Term]:
    """Least significant first. The last word may be narrower."""
    return [extract(a, offset, min(width, a.width - offset)) for offset in range(0, a.width, width)]


def count_ones(a: Term) -> Term:
    def add_without_overflow(left: Term, right: Term) -> Term:
        width = max(left.width, right.width) + 1
        return add(resize(left, width), resize(right, width))

    return resize(reduce_tree(add_without_overflow, split_words(a, 1)), 32)


def has_at_most_one_bit(a: Term) -> Term:
    any_set = multiple_set = FALSE
    for bit in split_words(a, 1):
        any_set, multiple_set = or_(any_set, bit), or_(multiple_set, and_(any_set, bit))
    return not_(multiple_set)


def compute_clog2(a: Term) -> Term:
    if a.op is CONST:
        return const(max(0, a.value - 1).bit_length(), 32)
    result = const(0, 32)
    for bit in range(a.width):
        result = ite(ult(const(1 << bit, a.width), a), const(bit + 1, 32), result)
    return result


def match_masked_bits(a: Term, b: Term, wildcards: int, compare: Callable[[Term, Term], Term] = eq) -> Term:
    """Compare the bits that are not in the mask `wildcards`."""
    if not wildcards:
        return compare(a, b)
    runs = get_runs(~wildcards & (1 << a.width) - 1)
    if not runs:
        return TRUE
    return compare(*(concat([extract(term, *run) for run in runs]) for term in (a, b)))


def reverse_slices(a: Term, slice_width: int, inverse: bool = False) -> Term:
    """The `<<` streaming operator. The `inverse` differs if the last slice is narrower."""
    if not slice_width:
        return a
    head_width = a.width % slice_width if inverse else 0
    return concat(
        [
            *split_words(extract(a, head_width, a.width - head_width), slice_width)[::-1],
            extract(a, 0, head_width),
        ]
    )
