"""The operators of word-level terms, and their values on unsigned integers.

A memory is a wide bit vector that `READ` and `WRITE` address by word. All operators are total.
"""

from collections.abc import Callable, Iterator, Sequence

CONST, INPUT, STATE = "const", "input", "state"
NOT, AND, OR, XOR, PARITY = "not", "and", "or", "xor", "parity"
ADD, SUB, MUL, UDIV, UREM = "add", "sub", "mul", "udiv", "urem"
SHL, LSHR, ASHR = "shl", "lshr", "ashr"
EQ, ULT, SLT = "eq", "ult", "slt"
ITE, SEXT = "ite", "sext"

CONCAT = "concat"
"""Its operands are in order of increasing significance."""

EXTRACT = "extract"
"""Its `value` is the offset of its least significant bit."""

READ = "read"
"""Operands: memory, word index. An index past the end reads 0."""

WRITE = "write"
"""Operands: memory, word index, data, bit mask. An index past the end writes nothing."""

Evaluator = Callable[..., int]


def to_signed(value: int, width: int) -> int:
    return value - (value >> (width - 1) << width)


def create_evaluator(op: str, width: int, value: int, widths: Sequence[int]) -> Evaluator:
    """Return the function from operand values to the result, for operands of these `widths`."""
    return _FACTORIES[op](width, (1 << width) - 1, value, widths)


def _create_concat(_width: int, _mask: int, _value: int, widths: Sequence[int]) -> Evaluator:
    return lambda *values: join_bits(values, widths)


def join_bits(values: Sequence[int], widths: Sequence[int]) -> int:
    """Concatenate `values`, least significant first. Recursive halving avoids quadratic time."""
    if len(values) > 16:
        midpoint = len(values) // 2
        high_bits = join_bits(values[midpoint:], widths[midpoint:])
        return join_bits(values[:midpoint], widths[:midpoint]) | high_bits << sum(widths[:midpoint])
    result = offset = 0
    for value, width in zip(values, widths, strict=True):
        result |= value << offset
        offset += width
    return result


def iterate_nonzero_words(contents: int, word_width: int, first_index: int = 0) -> Iterator[tuple[int, int]]:
    """Yield (index, word) in index order. Recursive halving skips runs of zeros."""
    if contents >> word_width:
        low_count = (contents.bit_length() + word_width) // (2 * word_width)
        low_width = low_count * word_width
        yield from iterate_nonzero_words(contents & (1 << low_width) - 1, word_width, first_index)
        yield from iterate_nonzero_words(contents >> low_width, word_width, first_index + low_count)
    elif contents:
        yield first_index, contents


def _create_write(width: int, _mask: int, _value: int, widths: Sequence[int]) -> Evaluator:
    def write_word(memory: int, index: int, data: int, mask: int) -> int:
        offset = index * widths[2]
        if offset >= width or not mask:
            return memory
        return memory ^ (((memory >> offset) ^ data) & mask) << offset

    return write_word


_FACTORIES: dict[str, Callable[[int, int, int, Sequence[int]], Evaluator]] = {
    NOT: lambda width, mask, value, widths: mask.__xor__,
    AND: lambda width, mask, value, widths: int.__and__,
    OR: lambda width, mask, value, widths: int.__or__,
    XOR: lambda width, mask, value, widths: int.__xor__,
    PARITY: lambda width, mask, value, widths: lambda a: a.bit_count() & 1,
    ADD: lambda width, mask, value, widths: lambda a, b: (a + b) & mask,
    SUB: lambda width, mask, value, widths: lambda a, b: (a - b) & mask,
    MUL: lambda width, mask, value, widths: lambda a, b: a * b & mask,
    UDIV: lambda width, mask, value, widths: lambda a, b: a // b if b else mask,
    UREM: lambda width, mask, value, widths: lambda a, b: a % b if b else a,
    SHL: lambda width, mask, value, widths: lambda a, b: a << min(b, width) & mask,
    LSHR: lambda width, mask, value, widths: lambda a, b: a >> min(b, width),
    ASHR: lambda width, mask, value, widths: lambda a, b: to_signed(a, width) >> min(b, width) & mask,
    EQ: lambda width, mask, value, widths: lambda a, b: int(a == b),
    ULT: lambda width, mask, value, widths: lambda a, b: int(a < b),
    SLT: lambda width, mask, value, widths: (
        lambda a, b: int(to_signed(a, widths[0]) < to_signed(b, widths[0]))
    ),
    ITE: lambda width, mask, value, widths: lambda condition, a, b: a if condition else b,
    SEXT: lambda width, mask, value, widths: lambda a: to_signed(a, widths[0]) & mask,
    EXTRACT: lambda width, mask, value, widths: lambda a: a >> value & mask,
    READ: lambda width, mask, value, widths: lambda memory, index: memory >> index * width & mask,
    CONCAT: _create_concat,
    WRITE: _create_write,
}
