"""The values that a process has assigned so far, under symbolic control flow.

Each arm of a branch executes on the same table and is then undone from a trail, so a branch costs time in
proportion to what it assigns.
"""

from collections.abc import Sequence
from typing import NamedTuple

from portfolio.frontends.systemverilog.netlist import Signal, Variable
from portfolio.wordlevel.operators import CONCAT, WRITE
from portfolio.wordlevel.terms import (
    FALSE,
    TRUE,
    Term,
    branch,
    concat,
    extract,
    gate_mask,
    not_,
    or_,
    splice_bits,
    write,
)


class Target:
    """A variable, as the target of the blocking or the nonblocking assignments of one process."""

    __slots__ = ("base", "cells", "hold", "is_released", "ranges", "variable")

    def __init__(self, variable: Variable, base: Term, hold: Signal | None = None) -> None:
        self.variable = variable
        self.base = base
        """Its value where nothing is assigned."""

        self.hold = hold
        self.cells: set[int] = set()
        """The cells that were assigned on their own, on any path."""

        self.ranges: set[tuple[int, int]] = set()
        """The offset and the width of all that it may assign."""

        self.is_released = False


Key = Target | tuple[Target, int]
"""A whole variable, or one cell, which overrides that part of the whole."""

Changes = dict[Key, Term | None]


class Arm(NamedTuple):
    condition: Term
    """Selects it if no earlier arm is selected."""

    exclusive_condition: Term
    changes: Changes
    path: Term
    """The path condition at its end."""


class Store:
    def __init__(self) -> None:
        self.path = TRUE
        """The current path condition. `FALSE` after a jump."""

        self.values: Changes = {}
        self.trail: list[tuple[Key, Term | None]] = []

    def read_bits(self, target: Target, offset: int, width: int) -> Term:
        values, cells = self.values, target.cells
        full_value = values.get(target) or target.base
        if not cells:
            return extract(full_value, offset, width)
        cell_width, end = target.variable.cell_width, offset + width
        indices = range(offset // cell_width, (end - 1) // cell_width + 1)
        parts = []
        for index in indices if len(indices) <= len(cells) else sorted(filter(indices.__contains__, cells)):
            if (cell := values.get((target, index))) is not None:
                start = index * cell_width
                if start > offset:
                    parts.append(extract(full_value, offset, start - offset))
                    offset = start
                parts.append(extract(cell, offset - start, min(end, start + cell.width) - offset))
                offset += parts[-1].width
        if offset < end:
            parts.append(extract(full_value, offset, end - offset))
        return parts[0] if len(parts) == 1 else concat(parts)

    def write_bits(self, target: Target, offset: int, data: Term) -> None:
        values, variable = self.values, target.variable
        cell_width, end = variable.cell_width, offset + data.width
        if data.width == variable.width:
            self._set_value(target, data)
            for index in target.cells:
                if values.get((target, index)) is not None:
                    self._set_value((target, index), None)
        elif cell_width == variable.width:
            self._set_value(target, splice_bits(values.get(target) or target.base, offset, data))
        else:
            for index in range(offset // cell_width, (end - 1) // cell_width + 1):
                start = index * cell_width
                low, high = max(start, offset), min(start + cell_width, end)
                cell = extract(data, low - offset, high - low)
                if cell.width < cell_width:
                    cell = splice_bits(self._get_value((target, index), values), low - start, cell)
                target.cells.add(index)
                self._set_value((target, index), cell)

    def is_split(self, target: Target, offset: int, width: int) -> bool:
        """Return whether the range should have one driver per cell, which is false for a memory."""
        cell_width, values = target.variable.cell_width, self.values
        if not target.cells or values.get(target) is None:
            return cell_width < target.variable.width and values.get(target) is None
        return all(
            values.get((target, index))
            for index in range(offset // cell_width, (offset + width) // cell_width)
        )

    def get_changes(self, trail_mark: int) -> Changes:
        """Return the assignments after the trail index `trail_mark`."""
        values = self.values
        return {key: values[key] for key, _ in self.trail[trail_mark:]}

    def undo_writes(self, trail_mark: int) -> None:
        self.values.update(reversed(self.trail[trail_mark:]))
        del self.trail[trail_mark:]

    def compact_trail(self, trail_mark: int) -> None:
        """Deduplicate the trail by key from `trail_mark` on. No later mark may be in use."""
        self.trail[trail_mark:] = dict(reversed(self.trail[trail_mark:])).items()

    def close_arm(self, trail_mark: int, condition: Term, exclusive_condition: Term) -> Arm:
        arm = Arm(condition, exclusive_condition, self.get_changes(trail_mark), self.path)
        self.undo_writes(trail_mark)
        return arm

    def join_arms(self, arms: Sequence[Arm], path: Term | None = None) -> None:
        """Apply the changes of the selected arm. `path` is the union of the arms' paths, if known."""
        arms = [arm for arm in arms if arm.path is not FALSE]
        if path is None:
            path = FALSE
            for arm in arms:
                path = or_(path, arm.path)
        self.path = path
        writers: dict[Key, list[Arm]] = {}
        for arm in arms:
            for key in arm.changes:
                writers.setdefault(key, []).append(arm)
        joined_values: list[tuple[Key, Term | None]] = []
        for key, key_arms in writers.items():
            target = key if type(key) is Target else key[0]  # type: ignore[index]
            if target.is_released:
                continue
            if key is not target and target in writers:
                # An assignment to the whole variable also changes this cell.
                key_arms = arms
                if not any(arm.changes.get(key, self.values.get(key)) for arm in arms):
                    joined_values.append((key, None))
                    continue
            joined_values.append((key, self._join_key(key, key_arms, len(key_arms) == len(arms))))
        for key, value in joined_values:
            self._set_value(key, value)

    def _join_key(self, key: Key, arms: list[Arm], is_complete: bool) -> Term:
        if is_complete:
            value = self._get_value(key, arms[-1].changes)
            for arm in arms[-2::-1]:
                value = merge_values(arm.condition, self._get_value(key, arm.changes), value)
        else:
            value = self._get_value(key, self.values)
            for arm in reversed(arms):
                value = merge_values(arm.exclusive_condition, self._get_value(key, arm.changes), value)
        return value

    def _get_value(self, key: Key, changes: Changes) -> Term:
        value = changes[key] if key in changes else self.values.get(key)
        if value is not None:
            return value
        if isinstance(key, Target):
            return key.base
        target, index = key
        cell_width = target.variable.cell_width
        full_value = self._get_value(target, changes)
        return extract(full_value, index * cell_width, min(cell_width, full_value.width - index * cell_width))

    def _set_value(self, key: Key, value: Term | None) -> None:
        self.trail.append((key, self.values.get(key)))
        self.values[key] = value


def merge_values(condition: Term, a: Term, b: Term) -> Term:
    """Like `branch`, but with no multiplexer on the bits and memory words that are equal in `a` and `b`."""
    if a is b:
        return a
    if (a.op is WRITE or b.op is WRITE) and (merged := _merge_writes(condition, a, b)):
        return merged
    concatenation = a if a.op is CONCAT else b
    if concatenation.op is CONCAT:
        if a.op is b.op and a.value == b.value:
            pairs = list(zip(a.args, b.args, strict=True))
        else:
            pairs = [
                (extract(a, offset, part.width), extract(b, offset, part.width))
                for offset, part in zip(concatenation.value, concatenation.args, strict=True)
            ]
        if any(left is right for left, right in pairs):
            return concat(
                [left if left is right else branch(condition, left, right) for left, right in pairs]
            )
    return branch(condition, a, b)


def _merge_writes(condition: Term, a: Term, b: Term) -> Term | None:
    """Return one chain of writes with gated masks, if both terms are writes to the same memory."""
    chains = [_list_writes(a), _list_writes(b)]
    memory = None
    while chains[0] and chains[1] and chains[0][-1] is chains[1][-1]:
        memory = chains[0].pop()
        chains[1].pop()
    if memory is None:
        return None
    for chain, enable in zip(chains, (condition, not_(condition)), strict=True):
        for term in reversed(chain):
            _, index, data, mask = term.args
            memory = write(memory, index, data, gate_mask(mask, enable))
    return memory


def _list_writes(term: Term) -> list[Term]:
    chain = [term]
    while term.op is WRITE:
        chain.append(term := term.args[0])
    return chain
