"""BTOR2's bit-vector operators in terms of ours. Division by zero follows SMT-LIB."""

from collections.abc import Callable
from functools import partial

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.builder import NodeBuilder

Lowering = Callable[..., int]
"""Maps a builder and operand nodes to the result's node."""


def _lower_to(op: str, is_swapped: bool = False, is_inverted: bool = False) -> Lowering:
    def lower_operator(builder: NodeBuilder, *args: int) -> int:
        result = builder.add_operation(op, *(args[::-1] if is_swapped else args))
        return builder.add_operation(ops.NOT, result) if is_inverted else result

    return lower_operator


def _apply_with_constant(op: str, value: int, builder: NodeBuilder, a: int) -> int:
    return builder.add_operation(op, a, builder.add_constant(value, builder.get_width(a)))


def _negate(builder: NodeBuilder, a: int) -> int:
    return builder.add_operation(ops.SUB, builder.add_constant(0, builder.get_width(a)), a)


def _is_nonzero(builder: NodeBuilder, a: int) -> int:
    return builder.add_operation(ops.NOT, _apply_with_constant(ops.EQ, 0, builder, a))


def _get_sign(builder: NodeBuilder, a: int) -> int:
    return builder.extract_bits(a, builder.get_width(a) - 1, 1)


def _signs_differ(builder: NodeBuilder, a: int, b: int) -> int:
    return builder.add_operation(ops.XOR, _get_sign(builder, a), _get_sign(builder, b))


def _negate_if(builder: NodeBuilder, condition: int, a: int) -> int:
    return builder.add_operation(ops.ITE, condition, _negate(builder, a), a)


def _apply_to_magnitudes(builder: NodeBuilder, op: str, *args: int) -> int:
    return builder.add_operation(op, *(_negate_if(builder, _get_sign(builder, arg), arg) for arg in args))


def _lower_sdiv(builder: NodeBuilder, a: int, b: int) -> int:
    return _negate_if(builder, _signs_differ(builder, a, b), _apply_to_magnitudes(builder, ops.UDIV, a, b))


def _lower_srem(builder: NodeBuilder, a: int, b: int) -> int:
    return _negate_if(builder, _get_sign(builder, a), _apply_to_magnitudes(builder, ops.UREM, a, b))


def _lower_smod(builder: NodeBuilder, a: int, b: int) -> int:
    remainder = _lower_srem(builder, a, b)
    has_wrong_sign = builder.add_operation(
        ops.AND, _is_nonzero(builder, remainder), _signs_differ(builder, a, b)
    )
    return builder.add_operation(
        ops.ITE, has_wrong_sign, builder.add_operation(ops.ADD, remainder, b), remainder
    )


def _rotate(shift: str, opposite_shift: str, builder: NodeBuilder, a: int, b: int) -> int:
    width = builder.add_constant(builder.get_width(a), builder.get_width(a))
    amount = builder.add_operation(ops.UREM, b, width)
    wrapped_bits = builder.add_operation(opposite_shift, a, builder.add_operation(ops.SUB, width, amount))
    return builder.add_operation(ops.OR, builder.add_operation(shift, a, amount), wrapped_bits)


def _overflows(op: str, signed: bool, builder: NodeBuilder, a: int, b: int) -> int:
    """Whether the exact result differs from the truncated one."""
    width = builder.get_width(a)
    exact_width = 2 * width if op == ops.MUL else width + 1
    exact = builder.add_operation(
        op, builder.resize_word(a, exact_width, signed), builder.resize_word(b, exact_width, signed)
    )
    truncated = builder.resize_word(builder.resize_word(exact, width), exact_width, signed)
    return builder.add_operation(ops.NOT, builder.add_operation(ops.EQ, exact, truncated))


def _lower_sdivo(builder: NodeBuilder, a: int, b: int) -> int:
    is_minimum = _apply_with_constant(ops.EQ, 1 << builder.get_width(a) - 1, builder, a)
    return builder.add_operation(ops.AND, is_minimum, _apply_with_constant(ops.EQ, -1, builder, b))


UNARY: dict[str, Lowering] = {
    "not": _lower_to(ops.NOT),
    "inc": partial(_apply_with_constant, ops.ADD, 1),
    "dec": partial(_apply_with_constant, ops.SUB, 1),
    "neg": _negate,
}

REDUCTIONS: dict[str, Lowering] = {
    "redand": partial(_apply_with_constant, ops.EQ, -1),
    "redor": _is_nonzero,
    "redxor": _lower_to(ops.PARITY),
}

BINARY: dict[str, Lowering] = {
    **{op: _lower_to(op) for op in (ops.AND, ops.OR, ops.XOR, ops.ADD, ops.SUB, ops.MUL, ops.UDIV, ops.UREM)},
    "nand": _lower_to(ops.AND, is_inverted=True),
    "nor": _lower_to(ops.OR, is_inverted=True),
    "xnor": _lower_to(ops.XOR, is_inverted=True),
    "sll": _lower_to(ops.SHL),
    "srl": _lower_to(ops.LSHR),
    "sra": _lower_to(ops.ASHR),
    "rol": partial(_rotate, ops.SHL, ops.LSHR),
    "ror": partial(_rotate, ops.LSHR, ops.SHL),
    "sdiv": _lower_sdiv,
    "srem": _lower_srem,
    "smod": _lower_smod,
}

BOOLEAN: dict[str, Lowering] = {
    "iff": _lower_to(ops.EQ),
    "implies": lambda builder, a, b: builder.add_operation(ops.OR, builder.add_operation(ops.NOT, a), b),
}

EQUALITIES: dict[str, Lowering] = {"eq": _lower_to(ops.EQ), "neq": _lower_to(ops.EQ, is_inverted=True)}

PREDICATES: dict[str, Lowering] = {
    **{
        prefix + name: _lower_to(op, is_swapped=name in ("gt", "lte"), is_inverted=name.endswith("e"))
        for prefix, op in (("u", ops.ULT), ("s", ops.SLT))
        for name in ("lt", "gt", "lte", "gte")
    },
    **{
        f"{prefix}{op}o": partial(_overflows, op, prefix == "s")
        for prefix in "us"
        for op in (ops.ADD, ops.SUB, ops.MUL)
    },
    "sdivo": _lower_sdivo,
    "udivo": lambda builder, a, b: builder.add_constant(0, 1),
}

LOWERINGS: dict[str, Lowering] = {
    **UNARY,
    **REDUCTIONS,
    **BINARY,
    **BOOLEAN,
    **EQUALITIES,
    **PREDICATES,
    "concat": _lower_to(ops.CONCAT, is_swapped=True),
    "ite": _lower_to(ops.ITE),
    "write": lambda builder, array, index, data: builder.add_operation(
        ops.WRITE, array, index, data, builder.add_constant(-1, builder.get_width(data))
    ),
}
