"""Régin's all-different filtering, on bitsets.

The groups of two consecutive kinds partition into lines: rows, symbols and columns. In a line, the placements
must form a perfect matching between the groups of the first kind and those of the next, called slots. A
placement is in some perfect matching iff it is in the stored matching or on an alternating cycle.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from portfolio.solvers.jit import ONE, ZERO, force_inline
from portfolio.solvers.quasigroup.structure import IntArray

MAX_LINE_WIDTH = 64
TRAIL, HEAD, TAIL = range(3)


class MatchingState(NamedTuple):
    groups: IntArray
    """As in `Structure`."""

    lines: IntArray
    """For each group, the line in which it is matched to a slot, and the line in which it is a slot."""

    slot_bits: NDArray[np.uint64]
    """For each group, the bit that represents it as a slot."""

    placements: IntArray
    """Indexed by group and slot."""

    domains: NDArray[np.uint64]
    """For each group, the bitset of its remaining slots."""

    sizes: IntArray
    widths: IntArray
    """The number of slots in each line."""

    matching: IntArray
    """The group matched to each (line, slot). Always a bijection, but it may use removed placements."""

    trail: IntArray
    """The removed placements, in order."""

    queue: IntArray
    queued: NDArray[np.bool_]
    pointers: IntArray
    """The trail length and the queue's head and tail, indexed by `TRAIL`, `HEAD` and `TAIL`."""

    predecessors: IntArray
    """Scratch space for the alternating cycle search: the predecessor of each slot."""


def create_matching_state(groups: IntArray) -> MatchingState | None:
    """Return None if a line has more than `MAX_LINE_WIDTH` slots."""
    group_count = int(groups.max(initial=-1)) + 1
    sources, slots = groups.ravel(), np.roll(groups, -1, axis=1).ravel()
    graph = coo_array(
        (np.ones(len(sources)), (sources, group_count + slots)), (2 * group_count, 2 * group_count)
    )
    line_count, labels = connected_components(graph, directed=False)
    lines = labels.reshape(2, group_count).astype(np.int64)
    line_starts = [np.searchsorted(np.sort(side), side) for side in lines]
    line_offsets = np.argsort(np.argsort(lines, kind="stable")) - line_starts
    if line_offsets.max(initial=0) >= MAX_LINE_WIDTH:
        return None
    state = MatchingState(
        groups=groups,
        lines=lines,
        slot_bits=ONE << line_offsets[1].astype(np.uint64),
        placements=np.zeros((group_count, MAX_LINE_WIDTH), np.int64),
        domains=np.zeros(group_count, np.uint64),
        sizes=np.bincount(sources),
        widths=np.bincount(lines[0], minlength=line_count),
        matching=np.zeros((line_count, MAX_LINE_WIDTH), np.int64),
        trail=np.zeros(len(groups), np.int64),
        queue=np.arange(1 << int(line_count).bit_length()),
        queued=np.ones(line_count, np.bool_),
        pointers=np.array([0, 0, line_count]),
        predecessors=np.zeros(MAX_LINE_WIDTH, np.int64),
    )
    np.bitwise_or.at(state.domains, sources, state.slot_bits[slots])
    state.placements[sources, line_offsets[1, slots]] = np.arange(len(sources)) // 3
    state.matching[lines[0], line_offsets[0]] = np.arange(group_count)
    return state


def is_balanced(state: MatchingState) -> bool:
    """Whether each line has as many slots as groups to match. A precondition of the kernels."""
    return np.array_equal(*np.sort(state.lines))


@force_inline
def find_lowest_bit(slots: Any) -> Any:
    return uint64(trailing_zeros(slots))


@force_inline
def remove_placements(state: MatchingState, group: int, slots: np.uint64) -> None:
    pointers = state.pointers
    while slots:
        placement, slots = (
            uint64(state.placements[uint64(group), find_lowest_bit(slots)]),
            slots & (slots - ONE),
        )
        state.trail[uint64(pointers[TRAIL])] = placement
        pointers[TRAIL] += 1
        for kind in range(3):
            line = uint64(state.lines[0, _toggle_placement(state, placement, kind, -1)])
            state.queue[uint64(pointers[TAIL] & (len(state.queue) - 1))] = line
            pointers[TAIL] += not state.queued[line]
            state.queued[line] = True


@force_inline
def undo_removals(state: MatchingState, trail_size: int) -> None:
    for index in range(trail_size, state.pointers[TRAIL]):
        for kind in range(3):
            _toggle_placement(state, uint64(state.trail[uint64(index)]), kind, 1)
    state.pointers[TRAIL] = trail_size


@force_inline
def propagate_removals(state: MatchingState, trail_start: int) -> bool:
    """Filter modified lines to a fixed point. Return False if a line has no perfect matching.

    Trail entries from `trail_start` on are unprocessed. The cheaper singleton propagation runs first.
    """
    pointers, consistent = state.pointers, True
    while pointers[HEAD] < pointers[TAIL]:
        while consistent and trail_start < pointers[TRAIL]:
            consistent, trail_start = (
                _propagate_singletons(state, uint64(state.trail[uint64(trail_start)])),
                trail_start + 1,
            )
        line = uint64(state.queue[uint64(pointers[HEAD] & (len(state.queue) - 1))])
        pointers[HEAD] += 1
        consistent = consistent and _repair_matching(state, line)
        if consistent:
            _filter_line(state, line)
        state.queued[line] = False
    return consistent


@force_inline
def _toggle_placement(state: MatchingState, placement: int, kind: int, size_delta: int) -> Any:
    group = uint64(state.groups[placement, kind])
    state.domains[group] ^= _get_slot_bit(state, placement, kind)
    state.sizes[group] += size_delta
    return group


@force_inline
def _propagate_singletons(state: MatchingState, removed_placement: int) -> bool:
    for kind in range(3):
        group = uint64(state.groups[removed_placement, kind])
        if state.sizes[group] == 0:
            return False
        if state.sizes[group] == 1:
            placement = uint64(state.placements[group, find_lowest_bit(state.domains[group])])
            for group_kind in range(3):
                containing_group = uint64(state.groups[placement, group_kind])
                remove_placements(
                    state,
                    containing_group,
                    state.domains[containing_group] & ~_get_slot_bit(state, placement, group_kind),
                )
    return True


@force_inline
def _get_slot_bit(state: MatchingState, placement: int, kind: int) -> Any:
    """Return the bit of `placement` in the domain of its group of `kind`."""
    return state.slot_bits[uint64(state.groups[placement, (kind + 1) % 3])]


@force_inline
def _get_matched_domain(state: MatchingState, line: int, slot: int) -> Any:
    """Return the domain of the group matched to `slot`."""
    return state.domains[uint64(state.matching[line, slot])]


@force_inline
def _repair_matching(state: MatchingState, line: int) -> bool:
    """Rematch each group whose matched slot was removed along an alternating cycle. False if none exists."""
    for start in range(uint64(state.widths[line])):
        target_bit = ONE << start
        if _get_matched_domain(state, line, start) & target_bit:
            continue
        reached, frontier = ZERO, target_bit
        while not reached & target_bit:
            if not frontier:
                return False
            slot = find_lowest_bit(frontier)
            new_slots = _get_matched_domain(state, line, slot) & ~reached
            reached, frontier = reached | new_slots, frontier & (frontier - ONE) | new_slots
            while new_slots:
                state.predecessors[find_lowest_bit(new_slots)], new_slots = (
                    slot,
                    new_slots & (new_slots - ONE),
                )
        slot, first_group = start, state.matching[line, start]
        while uint64(state.predecessors[slot]) != start:
            state.matching[line, slot] = state.matching[line, uint64(state.predecessors[slot])]
            slot = uint64(state.predecessors[slot])
        state.matching[line, slot] = first_group
    return True


@force_inline
def _filter_line(state: MatchingState, line: int) -> None:
    """Remove the placements that connect different strongly connected components of slots."""
    unvisited = ZERO
    for slot in range(uint64(state.widths[line])):
        unvisited |= uint64(_get_matched_domain(state, line, slot) != ONE << slot) << slot
    while unvisited:
        component = reachable = frontier = ONE << find_lowest_bit(unvisited)
        while frontier:
            new_slots = _get_matched_domain(state, line, find_lowest_bit(frontier)) & unvisited & ~reachable
            reachable, frontier = reachable | new_slots, frontier & (frontier - ONE) | new_slots
        previous_component = ZERO
        while component != previous_component:
            previous_component, frontier = component, reachable & ~component
            while frontier:
                slot, frontier = find_lowest_bit(frontier), frontier & (frontier - ONE)
                component |= uint64(_get_matched_domain(state, line, slot) & component != ZERO) << slot
        frontier, unvisited = component, unvisited & ~component
        while frontier:
            slot, frontier = find_lowest_bit(frontier), frontier & (frontier - ONE)
            remove_placements(
                state, state.matching[line, slot], _get_matched_domain(state, line, slot) & ~component
            )
