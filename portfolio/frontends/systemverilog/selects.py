"""Bit selects, part selects and array indices, for both reading and writing.

An index outside the declared range reads x and writes nothing.
"""

from typing import NamedTuple

from portfolio.frontends.systemverilog.netlist import Variable, create_undefined
from portfolio.wordlevel.bounds import get_signed_bounds
from portfolio.wordlevel.operators import CONST, to_signed
from portfolio.wordlevel.terms import (
    TRUE,
    Term,
    add,
    and_,
    blend_bits,
    concat,
    const,
    extract,
    gate_mask,
    ite,
    lshr,
    mul,
    not_,
    read,
    replicate,
    resize,
    shl,
    slt,
    sub,
    write,
)


class Step(NamedTuple):
    """A select of `width` bits at `position * unit`, in a value with `padding` x bits on each side."""

    position: Term
    is_valid: Term
    unit: int
    width: int
    padding: int = 0


class Reference(NamedTuple):
    """A constant range of a variable or a value, and the selects within it that depend on signals."""

    source: Variable | Term
    offset: int
    width: int
    steps: tuple[Step, ...] = ()

    @property
    def selected_width(self) -> int:
        return self.steps[-1].width if self.steps else self.width

    def select_bits(self, offset: int, width: int) -> "Reference":
        if not self.steps:
            return Reference(self.source, self.offset + offset, width)
        return self._append_step(Step(const(offset, 32), TRUE, 1, width))

    def select_elements(
        self, left: int, right: int, index: Term, signed: bool, length: int = 1, is_highest: bool = False
    ) -> "Reference":
        """Select `length` elements of `[left:right]`; `index` is the lowest or the highest selected index."""
        range_size = abs(left - right) + 1
        element_width = self.selected_width // range_size
        descending = left >= right
        # The index at which the least significant selected element is the rightmost one.
        origin = right + (length - 1) * (is_highest - (not descending))
        if index.op is CONST:
            value = to_signed(index.value, index.width) if signed else index.value
            position = value - origin if descending else origin - value
            if 0 <= position <= range_size - length:
                return self.select_bits(position * element_width, length * element_width)
        low, high = get_signed_bounds(index, signed)
        min_index, max_index = (
            (origin, origin + range_size - length) if descending else (origin - range_size + length, origin)
        )
        padding_count = 0 if min_index <= low and high <= max_index else length - 1
        min_index, max_index = min_index - padding_count, max_index + padding_count
        position_width = max(1, (max_index - min_index).bit_length())
        narrow_index = resize(index, position_width, signed)
        if descending:
            position_term = sub(narrow_index, const(min_index, position_width)) if min_index else narrow_index
        elif (max_index + 1) % (1 << position_width):
            position_term = sub(const(max_index, position_width), narrow_index)
        else:
            position_term = not_(narrow_index)
        wide_index = resize(
            index, max(index.width, min_index.bit_length(), max_index.bit_length()) + 1, signed
        )
        is_valid = and_(
            not_(slt(wide_index, const(min_index, wide_index.width))) if low < min_index else TRUE,
            not_(slt(const(max_index, wide_index.width), wide_index)) if high > max_index else TRUE,
        )
        return self._append_step(
            Step(
                position_term, is_valid, element_width, length * element_width, padding_count * element_width
            )
        )

    def merge_dimensions(self) -> "Reference":
        """Join the last two selects of an unpacked array, so that a memory is addressed by one index."""
        if len(self.steps) != 2 or self.steps[0].unit != self.steps[0].width:
            return self
        row, column = self.steps
        width = (self.width // column.width).bit_length()
        position = (
            column.position
            if column.unit == column.width
            else const(column.position.value // column.width, 32)
        )
        start = _scale_index(resize(row.position, width), row.width // column.width)
        index = add(resize(start, width), resize(position, width))
        step = Step(index, and_(row.is_valid, column.is_valid), column.width, column.width)
        return self._replace(steps=(step,))

    def _append_step(self, step: Step) -> "Reference":
        return Reference(self.source, self.offset, self.width, (*self.steps, step))


def truncate_address(left: int, right: int, index: Term, signed: bool) -> tuple[Term, bool]:
    """Return the index and its signedness. Only a variable index into a full address range is changed."""
    last_index = max(left, right)
    is_full_range = min(left, right) == 0 < last_index and not last_index & (last_index + 1)
    if is_full_range and index.op is not CONST and index.width > last_index.bit_length():
        return extract(index, 0, last_index.bit_length()), False
    return index, signed


def _scale_index(index: Term, factor: int) -> Term:
    if not factor & (factor - 1):
        return concat((const(0, factor.bit_length() - 1), index))
    width = index.width + factor.bit_length()
    return mul(resize(index, width), const(factor, width))


def read_steps(value: Term, steps: tuple[Step, ...], is_undefined_outside: bool) -> Term:
    def create_default(width: int) -> Term:
        return create_undefined(width) if is_undefined_outside else const(0, width)

    for index, is_valid, unit, width, padding in steps:
        if padding:
            value = concat((create_default(padding), value, create_default(padding)))
        value = (
            read(value, index, width)
            if unit == width
            else extract(lshr(value, _scale_index(index, unit)), 0, width)
        )
        if is_valid is not TRUE:
            value = ite(is_valid, value, create_default(width))
    return value


def expand_steps(data: Term, mask: Term, steps: tuple[Step, ...], width: int) -> tuple[Term, Term]:
    """Return the data and the mask that write `data` through `steps` into a value of `width` bits."""
    widths = [width, *(step.width for step in steps)]
    for (index, is_valid, unit, _, padding), outer_width in zip(steps[::-1], widths[-2::-1], strict=True):
        mask = gate_mask(mask, is_valid)
        if unit == data.width and index.op is not CONST:
            data, mask = (
                replicate(data, outer_width // unit),
                write(const(0, outer_width), index, mask, const(-1, unit)),
            )
        else:
            shift, padded_width = _scale_index(index, unit), outer_width + 2 * padding
            data, mask = (
                extract(shl(resize(term, padded_width), shift), padding, outer_width) for term in (data, mask)
            )
    return data, mask


def write_steps(old_value: Term, data: Term, steps: tuple[Step, ...]) -> Term:
    """Return `old_value` with `data` written through `steps`."""
    mask, first_step = const(-1, data.width), steps[0]
    if first_step.unit != first_step.width:
        return blend_bits(old_value, *expand_steps(data, mask, steps, old_value.width))
    data, mask = expand_steps(data, mask, steps[1:], first_step.width)
    return write(old_value, first_step.position, data, gate_mask(mask, first_step.is_valid))
