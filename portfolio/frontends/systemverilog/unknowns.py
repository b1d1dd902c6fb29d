"""The second rail: which bits of a linked term are x or z. It is built only where a design reads it.

The first rail keeps an unknown bit free. A statement with an unknown condition takes either arm, and
inputs are always known.
"""

from functools import cache

from portfolio.frontends.systemverilog.netlist import (
    ABSTRACT,
    HIGH_Z,
    UNDEFINED,
    UNDRIVEN,
    StateVariable,
    View,
    defer_term,
)
from portfolio.wordlevel.operators import (
    ADD,
    AND,
    ASHR,
    CONCAT,
    CONST,
    EQ,
    EXTRACT,
    ITE,
    LSHR,
    MUL,
    NOT,
    OR,
    PARITY,
    READ,
    SEXT,
    SHL,
    SLT,
    STATE,
    SUB,
    ULT,
    WRITE,
    XOR,
)
from portfolio.wordlevel.terms import (
    BRANCH,
    KNOWN,
    Term,
    and_,
    branch,
    const,
    eq,
    intern_term,
    is_nonzero,
    is_zero,
    mark_known,
    not_,
    or_,
    rebuild_term,
    replicate,
    sort_topologically,
    write,
    xor,
)

DRIVING = frozenset({CONST, NOT, AND, OR, XOR, EQ, ULT, SLT, ADD, SUB, MUL, PARITY, KNOWN})
"""Operators whose result is never z."""

_RELEASED = HIGH_Z, UNDRIVEN
_REARRANGING = (CONCAT, EXTRACT, SEXT)
_INDEXED = (READ, SHL, LSHR, ASHR)


@cache
def get_unknown_mask(term: Term) -> Term:
    op, zero = term.op, const(0, term.width)
    if op is STATE and term.value.can_be_unknown:
        state = term.value
        return _create_shadow(state, ~state.known, defer_unknown_mask(state.next))
    if op is ABSTRACT:
        return _create_free_mask(term)
    if op is KNOWN or not term.args:
        return not_(zero) if op in (UNDEFINED, HIGH_Z, UNDRIVEN) else zero
    args = term.args
    if op is BRANCH:
        return branch(args[0], get_unknown_mask(args[1]), get_unknown_mask(args[2]))
    if op is WRITE:
        return _write_mask(term, get_unknown_mask(args[0]), get_unknown_mask(args[2]))
    masks = [get_unknown_mask(arg) for arg in args]
    if all(map(is_zero, masks)):
        return zero
    if op in _REARRANGING:
        return rebuild_term(term, masks)
    if op in _INDEXED:
        return or_(rebuild_term(term, (masks[0], args[1])), replicate(is_nonzero(masks[1]), term.width))
    if op is NOT:
        return masks[0]
    if op is ITE:
        merged = or_(or_(masks[1], masks[2]), xor(args[1], args[2]))
        return branch(masks[0], merged, branch(args[0], masks[1], masks[2]))
    union_mask = or_(masks[0], masks[-1])
    if op is XOR:
        return union_mask
    if op is AND or op is OR:
        # A known controlling value decides the result.
        left_mask, right_mask = (
            or_(mask, arg if op is AND else not_(arg)) for mask, arg in zip(masks, args, strict=True)
        )
        return and_(union_mask, and_(left_mask, right_mask))
    if op is EQ:
        return and_(is_nonzero(union_mask), _compare_unmasked_bits(args[0], args[1], union_mask))
    return replicate(is_nonzero(union_mask), term.width)


@cache
def get_carried_mask(term: Term, ops: tuple[str, ...] = _RELEASED) -> Term:
    """Return the bits that are a leaf of one of `ops`, propagated only by wires, selects and multiplexers."""
    op, args, zero = term.op, term.args, const(0, term.width)
    if op in ops:
        return not_(zero)
    if op is ABSTRACT:
        return and_(get_unknown_mask(term), _create_free_mask(term))
    if op is STATE and UNDEFINED not in ops and (storage := term.value.storage):
        if any(leaf.op is HIGH_Z for leaf in sort_topologically([driver.term for driver in storage.drivers])):
            return _create_shadow(term.value, 0, defer_high_z_mask(term.value.next))
    elif op in _REARRANGING:
        return rebuild_term(term, [get_carried_mask(arg, ops) for arg in args])
    elif op in _INDEXED:
        mask = get_carried_mask(args[0], ops)
        return zero if is_zero(mask) else rebuild_term(term, (mask, args[1]))
    elif op is WRITE:
        return _write_mask(term, *(get_carried_mask(arg, ops) for arg in args[::2]))
    elif op is ITE or op is BRANCH:
        then_mask, else_mask = (get_carried_mask(arg, ops) for arg in args[1:])
        mask = branch(args[0], then_mask, else_mask)
        if op is ITE and then_mask is not else_mask:
            return branch(get_unknown_mask(args[0]), and_(then_mask, else_mask), mask)
        return mask
    return zero


def drive_result(term: Term) -> Term:
    """An operator turns z into x, even where it folds to its operand. The linker removes redundant gates."""
    return term if term.op in DRIVING else intern_term(AND, term.width, (term, term))


def match_pattern(a: Term, pattern: Term, ops: tuple[str, ...]) -> Term:
    """Compare, ignoring the wildcards that reach `pattern` through a wire or a multiplexer."""

    def compute_term(view: View) -> Term:
        linked = view.link_term(pattern)
        return _compare_unmasked_bits(view.link_term(a), linked, mark_known(get_carried_mask(linked, ops)))

    return eq(a, pattern) if pattern.op in DRIVING else defer_term(1, compute_term)


def _create_free_mask(term: Term) -> Term:
    return mark_known(Term(ABSTRACT, term.width, (), term.value))


def _write_mask(term: Term, memory: Term, data: Term) -> Term:
    return memory if is_zero(memory) and is_zero(data) else write(memory, term.args[1], data, term.args[3])


def _create_shadow(state: StateVariable, initial: int, next_mask: Term) -> Term:
    ones = (1 << state.term.width) - 1
    shadow = StateVariable(state.term.width, initial & ones, ones)
    shadow.next, shadow.word_width = next_mask, state.word_width
    return shadow.term


def _compare_unmasked_bits(a: Term, b: Term, mask: Term) -> Term:
    return eq(and_(a, not_(mask)), and_(b, not_(mask)))


def defer_unknown_mask(term: Term) -> Term:
    if term.op is CONST:
        return const(0, term.width)
    return defer_term(term.width, lambda view: mark_known(get_unknown_mask(view.link_term(term))))


def defer_high_z_mask(term: Term) -> Term:
    if term.op is CONST:
        return const(0, term.width)
    return defer_term(term.width, lambda view: mark_known(get_carried_mask(view.link_term(term))))


def compare_four_state(a: Term, b: Term, has_literal: bool) -> Term:
    """`===`. A net with no driver counts as z beside an x or z literal, and otherwise as x."""

    def compute_term(view: View) -> Term:
        left, right = view.link_term(a), view.link_term(b)
        masks = get_unknown_mask(left), get_unknown_mask(right)
        result = and_(eq(*masks), _compare_unmasked_bits(left, right, masks[0]))
        if not any(map(is_zero, masks)):
            ops = _RELEASED if has_literal else (HIGH_Z,)
            result = and_(result, eq(get_carried_mask(left, ops), get_carried_mask(right, ops)))
        return mark_known(result)

    return eq(a, b) if a.op is CONST and b.op is CONST else defer_term(1, compute_term)
