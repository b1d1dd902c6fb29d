"""The bit layout of data types, and slang's constants as terms.

Every type is laid out as its bit stream: the leftmost element or the first member is the most significant.
"""

import re
from typing import Any

import pyslang
from pyslang import ast

from portfolio.frontends.systemverilog.errors import NotIntegralError, SourceError
from portfolio.frontends.systemverilog.netlist import HIGH_Z, UNDEFINED, create_undefined
from portfolio.wordlevel.operators import CONCAT, CONST, EXTRACT, SEXT
from portfolio.wordlevel.system import MAX_WIDTH
from portfolio.wordlevel.terms import Term, concat, const, replicate

_RUN = re.compile(r"[01]+|x+|z+")


def get_width(data_type: ast.Type, location: Any = None) -> int:
    if data_type.isIntegral:
        return int(data_type.bitWidth)
    data_type = data_type.canonicalType
    if isinstance(data_type, ast.FixedSizeUnpackedArrayType):
        width = int(data_type.range.width) * get_width(data_type.elementType, location)
        if width > MAX_WIDTH:
            raise SourceError(f"array width {width:,} is over the limit of {MAX_WIDTH:,} bits", location)
        return width
    if data_type.isUnpackedStruct:
        return sum(get_width(field.type, location) for field in get_fields(data_type))
    if data_type.isUnpackedUnion and not data_type.isTaggedUnion:
        widths = {get_width(field.type, location) for field in get_fields(data_type)}
        if len(widths) == 1:
            return widths.pop()
    raise NotIntegralError(
        f"the type {data_type} is not supported, except in a constant expression", location
    )


def get_fields(data_type: ast.Type) -> list[ast.FieldSymbol]:
    return [member for member in data_type.canonicalType if isinstance(member, ast.FieldSymbol)]


def get_field_offset(data_type: ast.Type, field: ast.FieldSymbol) -> int:
    if data_type.isTaggedUnion:
        raise SourceError(f"tagged unions are not supported: field {field.name!r:.40}", field.location)
    if data_type.isIntegral:
        return int(field.bitOffset)
    if data_type.isUnpackedUnion:
        return 0
    return sum(get_width(next_field.type) for next_field in get_fields(data_type)[field.fieldIndex + 1 :])


def split_dimensions(data_type: ast.Type) -> tuple[list[list[int]], ast.Type]:
    """Return the left and right index of each unpacked dimension, and the type of a word."""
    dimensions = []
    while isinstance(data_type := data_type.canonicalType, ast.FixedSizeUnpackedArrayType):
        dimensions.append([data_type.range.left, data_type.range.right])
        data_type = data_type.elementType
    return dimensions, data_type


def create_default(data_type: ast.Type) -> Term:
    """Return the value of a variable that was never assigned: x, or 0 for a two-state type."""
    width, word_type = get_width(data_type), split_dimensions(data_type)[1]
    if word_type.isUnpackedStruct:
        return concat(
            [convert_constant(word_type.defaultValue) for _ in range(width // get_width(word_type))]
        )
    return create_undefined(width) if word_type.isFourState else const(0, width)


def convert_constant(constant: pyslang.ConstantValue, location: Any = None) -> Term:
    value = constant.value
    if isinstance(value, pyslang.SVInt):
        return convert_integer(value)
    if isinstance(value, list):
        return concat([convert_constant(element, location) for element in reversed(value)])
    raise NotIntegralError(
        f"real and string values are supported only in constant expressions, got {type(value).__name__}",
        location,
    )


def convert_integer(value: pyslang.SVInt) -> Term:
    width = value.bitWidth
    if not value.hasUnknown:
        return const(int(value), width)
    digits = "".join([str(value[bit]) for bit in reversed(range(width))])
    return convert_digits(digits)


def convert_digits(digits: str) -> Term:
    """`digits` are 0, 1, x and z, most significant first."""
    return concat(
        [
            const(int(run, 2), len(run))
            if run[0] in "01"
            else Term(UNDEFINED if run[0] == "x" else HIGH_Z, len(run))
            for run in reversed(_RUN.findall(digits))
        ]
    )


def get_literal_mask(term: Term, ops: tuple[str, ...]) -> int:
    """Return the mask of the bits that are an x or a z literal, as `ops` selects."""
    op = term.op
    if op is CONST:
        return 0
    if op in ops:
        return (1 << term.width) - 1
    if op is CONCAT:
        return sum(
            get_literal_mask(arg, ops) << shift for arg, shift in zip(term.args, term.value, strict=True)
        )
    if op is EXTRACT:
        return int(get_literal_mask(term.args[0], ops) >> term.value & (1 << term.width) - 1)
    if op is SEXT:
        operand = term.args[0]
        mask = get_literal_mask(operand, ops)
        extension = replicate(const(mask >> (operand.width - 1), 1), term.width - operand.width)
        return int(mask | extension.value << operand.width)
    return 0
