"""Hash-consed bit-vector terms: structurally equal terms are the same object.

The constructors fold constants. They apply no identity that fails for an unknown operand, such as
`a ^ a == 0`, because a front end derives which bits are x from the structure of a term.
The table of terms lives as long as its process.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any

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
    SUB,
    UDIV,
    ULT,
    UREM,
    WRITE,
    XOR,
    create_evaluator,
    join_bits,
)

BRANCH = "branch"
"""`ITE` for a statement. An unknown condition selects one operand, where `?:` would merge the two."""

KNOWN = "known"
"""The identity, with a result that has no unknown bit."""


class Term:
    """`value` is a constant's value, an `EXTRACT`'s offset, a `CONCAT`'s offsets, or a leaf's owner."""

    __slots__ = ("args", "op", "value", "width")

    def __init__(self, op: str, width: int, args: tuple["Term", ...] = (), value: Any = 0) -> None:
        self.op = op
        self.width = width
        self.args = args
        self.value = value

    def __repr__(self) -> str:
        return f"{self.width}'d{self.value}" if self.op is CONST else f"<{self.op} of {self.width} bits>"


_table: dict[tuple[Any, ...], Term] = {}


def intern_term(op: str, width: int, args: tuple[Term, ...], value: Any = 0) -> Term:
    """Return the unique term with these fields, with no simplification."""
    key = op, width, value, args
    term = _table.get(key)
    if term is None:
        term = _table[key] = Term(op, width, args, value)
    return term


def const(value: int, width: int) -> Term:
    """`value` is taken modulo 2 ** `width`."""
    if value >> width:
        value &= (1 << width) - 1
    key = value, width
    term = _table.get(key)
    if term is None:
        term = _table[key] = Term(CONST, width, (), value)
    return term


FALSE, TRUE = const(0, 1), const(1, 1)


def is_zero(term: Term) -> bool:
    return term.op is CONST and not term.value


def is_ones(term: Term) -> bool:
    return term.op is CONST and term.value.bit_count() == term.width


def _fold_constants(op: str, width: int, args: tuple[Term, ...]) -> Term:
    """Evaluate the operator if all operands are constants."""
    for arg in args:
        if arg.op is not CONST:
            return intern_term(op, width, args)
    evaluate = create_evaluator(op, width, 0, [arg.width for arg in args])
    return const(evaluate(*[arg.value for arg in args]), width)


def not_(a: Term) -> Term:
    if a.op is CONST:
        return const(~a.value, a.width)
    return a.args[0] if a.op is NOT else intern_term(NOT, a.width, (a,))


def and_(a: Term, b: Term) -> Term:
    if a.op is CONST:
        a, b = b, a
    if b.op is not CONST:
        return a if a is b else intern_term(AND, a.width, (a, b))
    if b is TRUE or is_ones(b):
        return a
    if a.op is CONST:
        return const(a.value & b.value, a.width)
    return intern_term(AND, a.width, (a, b)) if b.value else b


def or_(a: Term, b: Term) -> Term:
    if a.op is CONST:
        a, b = b, a
    if b.op is not CONST:
        return a if a is b else intern_term(OR, a.width, (a, b))
    if not b.value:
        return a
    if a.op is CONST:
        return const(a.value | b.value, a.width)
    return b if is_ones(b) else intern_term(OR, a.width, (a, b))


def xor(a: Term, b: Term) -> Term:
    if is_zero(a):
        return b
    return a if is_zero(b) else _fold_constants(XOR, a.width, (a, b))


def add(a: Term, b: Term) -> Term:
    if a.op is CONST and b.op is CONST:
        return const(a.value + b.value, a.width)
    return intern_term(ADD, a.width, (a, b))


def sub(a: Term, b: Term) -> Term:
    if a.op is CONST and b.op is CONST:
        return const(a.value - b.value, a.width)
    return intern_term(SUB, a.width, (a, b))


def negate(a: Term) -> Term:
    return sub(const(0, a.width), a)


def mul(a: Term, b: Term) -> Term:
    return _fold_constants(MUL, a.width, (a, b))


def udiv(a: Term, b: Term) -> Term:
    return _fold_constants(UDIV, a.width, (a, b))


def urem(a: Term, b: Term) -> Term:
    return _fold_constants(UREM, a.width, (a, b))


def parity(a: Term) -> Term:
    return a if a.width == 1 else _fold_constants(PARITY, 1, (a,))


def eq(a: Term, b: Term) -> Term:
    if a.op is CONST:
        if b.op is CONST:
            return TRUE if a is b else FALSE
        a, b = b, a
    if b.op is CONST:
        if a.width == 1:
            return a if b.value else not_(a)
        if a.op is CONCAT and (high := a.args[-1]).op is CONST:
            # A zero extension to 32 bits precedes most comparisons with a literal.
            width = a.width - high.width
            return (
                eq(extract(a, 0, width), const(b.value, width)) if b.value >> width == high.value else FALSE
            )
    return intern_term(EQ, 1, (a, b))


def ult(a: Term, b: Term) -> Term:
    return _fold_constants(ULT, 1, (a, b))


def slt(a: Term, b: Term) -> Term:
    return _fold_constants(SLT, 1, (a, b))


def is_nonzero(a: Term) -> Term:
    return a if a.width == 1 else not_(eq(a, const(0, a.width)))


def shl(a: Term, amount: Term) -> Term:
    if amount.op is not CONST:
        return intern_term(SHL, a.width, (a, amount))
    shift = min(amount.value, a.width)
    return concat((const(0, shift), extract(a, 0, a.width - shift)))


def lshr(a: Term, amount: Term) -> Term:
    if amount.op is not CONST:
        return intern_term(LSHR, a.width, (a, amount))
    shift = min(amount.value, a.width)
    return resize(extract(a, shift, a.width - shift), a.width)


def ashr(a: Term, amount: Term) -> Term:
    if amount.op is not CONST:
        return intern_term(ASHR, a.width, (a, amount))
    shift = min(amount.value, a.width - 1)
    return resize(extract(a, shift, a.width - shift), a.width, signed=True)


def ite(condition: Term, a: Term, b: Term) -> Term:
    return branch(condition, a, b, ITE)


def branch(condition: Term, a: Term, b: Term, op: str = BRANCH) -> Term:
    if condition.op is CONST:
        return a if condition.value else b
    if condition.op is NOT:
        condition, a, b = condition.args[0], b, a
    if a.op is op and a.args[0] is condition:
        a = a.args[1]
    if b.op is op and b.args[0] is condition:
        b = b.args[2]
    return a if a is b else intern_term(op, a.width, (condition, a, b))


def mark_known(a: Term) -> Term:
    return a if a.op is CONST or a.op is KNOWN else intern_term(KNOWN, a.width, (a,))


def resize(a: Term, width: int, signed: bool = False) -> Term:
    """Truncate or extend."""
    if width <= a.width:
        return a if width == a.width else extract(a, 0, width)
    if a.op is CONST:
        return const(a.value - (a.value >> (a.width - 1) << a.width) if signed else a.value, width)
    if not signed or (a.op is CONCAT and a.args[-1].op is CONST and extract(a, a.width - 1, 1) is FALSE):
        return concat((a, const(0, width - a.width)))
    return intern_term(SEXT, width, a.args if a.op is SEXT else (a,))


def replicate(a: Term, repeat_count: int) -> Term:
    return resize(a, repeat_count, signed=True) if a.width == 1 else concat([a] * repeat_count)


def concat(parts: Iterable[Term]) -> Term:
    """`parts` are in order of increasing significance. Adjacent constants and adjacent slices are joined."""
    args: list[Term] = []
    constants: list[Term] = []
    for part in parts:
        for arg in part.args if part.op is CONCAT else (part,):
            if arg.op is CONST:
                if arg.width:
                    constants.append(arg)
                continue
            if constants:
                args.append(_join_constants(constants))
                constants = []
            elif arg.op is EXTRACT and args:
                last_arg = args[-1]
                if (
                    last_arg.op is EXTRACT
                    and last_arg.args == arg.args
                    and last_arg.value + last_arg.width == arg.value
                ):
                    args[-1] = extract(arg.args[0], last_arg.value, last_arg.width + arg.width)
                    continue
            args.append(arg)
    if constants or not args:
        args.append(_join_constants(constants))
    if len(args) == 1:
        return args[0]
    key = tuple(args)
    term = _table.get(key)
    if term is None:
        offsets, width = [], 0
        for arg in args:
            offsets.append(width)
            width += arg.width
        term = _table[key] = Term(CONCAT, width, key, offsets)
    return term


def _join_constants(constants: list[Term]) -> Term:
    if len(constants) == 1:
        return constants[0]
    widths = [constant.width for constant in constants]
    return const(join_bits([constant.value for constant in constants], widths), sum(widths))


def extract(a: Term, offset: int, width: int) -> Term:
    if width == a.width:
        return a
    op = a.op
    if op is CONST or not width:
        return const(a.value >> offset if width else 0, width)
    if op is EXTRACT:
        return extract(a.args[0], a.value + offset, width)
    if op is CONCAT:
        return _extract_concat(a, offset, width)
    if op is SEXT:
        operand = a.args[0]
        start = min(offset, operand.width - 1)
        return resize(extract(operand, start, min(width, operand.width - start)), width, signed=True)
    if op is WRITE and not offset % a.args[2].width and not width % a.args[2].width:
        return _extract_write(a, offset, width)
    return intern_term(EXTRACT, width, (a,), offset)


def _extract_concat(a: Term, offset: int, width: int) -> Term:
    offsets, end = a.value, offset + width
    first_index, last_index = bisect_right(offsets, offset) - 1, bisect_left(offsets, end) - 1
    low_part = a.args[first_index]
    if first_index == last_index:
        return extract(low_part, offset - offsets[first_index], width)
    low_part = extract(low_part, offset - offsets[first_index], offsets[first_index + 1] - offset)
    return concat(
        (
            low_part,
            *a.args[first_index + 1 : last_index],
            extract(a.args[last_index], 0, end - offsets[last_index]),
        )
    )


def _extract_write(a: Term, offset: int, width: int) -> Term:
    memory, index, data, mask = a.args
    first_word, word_count = offset // data.width, width // data.width
    index = resize(index, max(index.width, (first_word + word_count).bit_length()))
    memory = extract(memory, offset, width)
    if word_count > 1:
        # An index below `first_word` wraps to an out-of-range index.
        return write(memory, sub(index, const(first_word, index.width)), data, mask)
    return blend_bits(memory, data, gate_mask(mask, eq(index, const(first_word, index.width))))


def splice_bits(old_value: Term, offset: int, data: Term) -> Term:
    """Replace the bits of `old_value` from `offset`."""
    if data.width == old_value.width:
        return data
    end = offset + data.width
    return concat((extract(old_value, 0, offset), data, extract(old_value, end, old_value.width - end)))


def gate_mask(mask: Term, condition: Term) -> Term:
    """Return `mask` if `condition` holds, and otherwise 0."""
    if condition is TRUE:
        return mask
    if mask.op is CONCAT:
        return concat([gate_mask(part, condition) for part in mask.args])
    if mask.op is CONST:
        runs = get_runs(mask.value)
        result = const(0, mask.width)
        for offset, width in runs:
            result = splice_bits(result, offset, replicate(condition, width))
        return result
    if mask.op is SEXT and mask.args[0].width == 1:
        return replicate(and_(mask.args[0], condition), mask.width)
    return and_(mask, replicate(condition, mask.width))


def blend_bits(old_value: Term, data: Term, mask: Term) -> Term:
    """Take each bit from `data` where `mask` is 1, and otherwise from `old_value`."""
    if mask.op is CONST:
        for offset, width in get_runs(mask.value):
            old_value = splice_bits(old_value, offset, extract(data, offset, width))
        return old_value
    if mask.width == 1:
        return branch(mask, data, old_value)
    if mask.op is SEXT and mask.args[0].width == 1:
        return branch(mask.args[0], data, old_value)
    if mask.op is CONCAT:
        return concat(
            [
                blend_bits(extract(old_value, offset, part.width), extract(data, offset, part.width), part)
                for offset, part in zip(mask.value, mask.args, strict=True)
            ]
        )
    # A memory of one word preserves each bit's x or z, which AND and OR would not.
    return write(old_value, FALSE, data, mask)


def get_runs(mask: int) -> list[tuple[int, int]]:
    """Return the offset and the length of each run of 1 bits."""
    runs, offset = [], 0
    while mask:
        zero_count = (mask & -mask).bit_length() - 1
        mask >>= zero_count
        length = (~mask & (mask + 1)).bit_length() - 1
        runs.append((offset + zero_count, length))
        mask >>= length
        offset += zero_count + length
    return runs


def read(memory: Term, index: Term, width: int) -> Term:
    if index.op is not CONST:
        return intern_term(READ, width, (memory, index))
    offset = index.value * width
    return extract(memory, offset, width) if offset < memory.width else const(0, width)


def write(memory: Term, index: Term, data: Term, mask: Term) -> Term:
    if is_zero(mask):
        return memory
    return _fold_constants(WRITE, memory.width, (memory, index, data, mask))


CONSTRUCTORS: dict[str, Callable[..., Term]] = {
    NOT: not_,
    AND: and_,
    OR: or_,
    XOR: xor,
    ADD: add,
    SUB: sub,
    MUL: mul,
    UDIV: udiv,
    UREM: urem,
    PARITY: parity,
    EQ: eq,
    ULT: ult,
    SLT: slt,
    SHL: shl,
    LSHR: lshr,
    ASHR: ashr,
    ITE: ite,
    BRANCH: branch,
    KNOWN: mark_known,
    WRITE: write,
}
"""Those that need only their operands."""


def rebuild_term(term: Term, args: Sequence[Term]) -> Term:
    """Apply the operator of `term` to other operands of the same widths."""
    op = term.op
    if op is EXTRACT:
        return extract(args[0], term.value, term.width)
    if op is CONCAT:
        return concat(args)
    if op is SEXT:
        return resize(args[0], term.width, signed=True)
    if op is READ:
        return read(args[0], args[1], term.width)
    return CONSTRUCTORS[op](*args)


def sort_topologically(roots: Iterable[Term], visited: set[Term] | None = None) -> list[Term]:
    """Return the subterms of `roots` that are not in `visited`, each after its operands, and add them."""
    visited = set() if visited is None else visited
    order: list[Term] = []
    stack: list[Term | None] = list(roots)[::-1]  # type: ignore[assignment]
    parents: list[Term] = []
    while stack:
        term = stack.pop()
        if term is None:
            order.append(parents.pop())
        elif term not in visited:
            visited.add(term)
            if term.args:
                parents.append(term)
                stack.append(None)
                stack += term.args
            else:
                order.append(term)
    return order


def substitute_leaves(root: Term, replace_leaf: Callable[[Term], Term]) -> Term:
    """Replace each leaf that is not a constant."""
    substituted: dict[Term, Term] = {}
    for term in sort_topologically([root]):
        if term.args:
            substituted[term] = rebuild_term(term, [substituted[arg] for arg in term.args])
        else:
            substituted[term] = term if term.op is CONST else replace_leaf(term)
    return substituted[root]


def get_constant_bits(term: Term) -> tuple[int, int]:
    """Return the value and the mask of the bits that are constant by concatenation alone."""
    parts = term.args if term.op is CONCAT else (term,)
    widths = [part.width for part in parts]
    values = [part.value if part.op is CONST else 0 for part in parts]
    masks = [(1 << part.width) - 1 if part.op is CONST else 0 for part in parts]
    return join_bits(values, widths), join_bits(masks, widths)
