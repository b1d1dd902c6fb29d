"""Backtracking with Brélaz's rule: select the cell with the smallest domain, then the most open neighbours.

Remaining ties and the symbol are random. A refuted symbol is removed from the domain, and selection repeats.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from portfolio.engine import compiled
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.dpll.progress import (
    BACKTRACKS,
    BASE_COUNTER_COUNT,
    EXHAUSTED,
    PAUSED,
    SATISFIED,
    STEPS,
    TREE_FEATURES,
    Counters,
    count_leaf,
    record_observation,
)
from portfolio.solvers.instrumented import InstrumentedSolver, ObservationTable
from portfolio.solvers.jit import ONE, RngState, create_rng_state, draw_uint32, force_inline, scale_to_bound
from portfolio.solvers.quasigroup.matching import (
    MAX_LINE_WIDTH,
    TRAIL,
    MatchingState,
    create_matching_state,
    find_lowest_bit,
    is_balanced,
    propagate_removals,
    remove_placements,
    undo_removals,
)
from portfolio.solvers.quasigroup.structure import IntArray, Structure, recover_structure

_DEPTH, _REMOVED, _COUNTER_COUNT = range(BASE_COUNTER_COUNT, BASE_COUNTER_COUNT + 3)
_LOG2_TABLE = np.log2(np.arange(MAX_LINE_WIDTH + 1).clip(1))


class _SearchPath(NamedTuple):
    decisions: IntArray
    cells: IntArray
    symbols: IntArray
    """`cells` and `symbols` are indexed by depth. A symbol is stored as its slot."""

    open_cells: IntArray
    """The number of open cells in each line."""

    counters: Counters


class BrelazSolver(InstrumentedSolver):
    feature_names = (
        *TREE_FEATURES,
        "open cells",
        "mean domain size",
        "variance of domain sizes",
        "cells with two symbols",
        "log2 of the ways to fill the cells",
        "variance of open cells across rows",
        "variance of open cells across symbols",
        "variance of open cells across columns",
        "most open cells in a line",
        "placements removed by the last decision",
        "chosen cell's domain size",
        "chosen cell's open neighbours",
        "cells tied for the choice",
    )

    def __init__(self, variable_count: int, structure: Structure, state: MatchingState, seed: int) -> None:
        self._variable_count, self._structure, self._state = variable_count, structure, state
        self._consistent = structure.consistent and is_balanced(state) and _propagate_removals(state, 0)
        self._root_trail_size = int(state.pointers[TRAIL])
        lengths = *[len(state.trail) + 1] * 3, len(state.widths), _COUNTER_COUNT
        self._path = _SearchPath(*(np.zeros(length, np.int64) for length in lengths))
        self.restart_search(seed)

    @classmethod
    def from_formula(cls, formula: Cnf, seed: int = 0) -> "BrelazSolver | None":
        """Return None unless `formula` encodes a partial Latin square."""
        structure = recover_structure(formula)
        if structure is None or (state := create_matching_state(structure.groups)) is None:
            return None
        return cls(formula.variables, structure, state, seed)

    def restart_search(self, seed: int | None = None) -> None:
        if seed is not None:
            self._rng_state = create_rng_state(np.random.default_rng(seed))
        _undo_removals(self._state, self._root_trail_size)
        self._path.counters[:] = 0
        self.answer, self.steps, self.backtracks = None if self._consistent else Unsat(), 0, 0
        self.run_search(0)

    def _run_steps(self, max_steps: int, observations: ObservationTable) -> None:
        state, counters = self._state, self._path.counters
        outcome = _run_search(state, self._path, self._rng_state, max_steps, observations)
        self.steps, self.backtracks = int(counters[STEPS]), int(counters[BACKTRACKS])
        if outcome == SATISFIED:
            literals = self._structure.placements.copy()
            literals[state.trail[: state.pointers[TRAIL]]] *= -1
            self.answer = Sat.of([*self._structure.unit_literals, *literals], self._variable_count)
        elif outcome == EXHAUSTED:
            self.answer = Unsat()


@compiled
def _propagate_removals(state: MatchingState, trail_start: int) -> bool:
    return propagate_removals(state, trail_start)


@compiled
def _undo_removals(state: MatchingState, trail_size: int) -> None:
    undo_removals(state, trail_size)


@compiled
def _run_search(
    state: MatchingState,
    path: _SearchPath,
    rng_state: RngState,
    max_steps: int,
    observations: ObservationTable,
) -> int:
    counters, decisions, step_count, consistent = path.counters, path.decisions, 0, True
    while True:
        depth = counters[_DEPTH]
        if consistent:
            if state.pointers[TRAIL] + len(state.sizes) // 3 == len(state.trail):
                return SATISFIED
            if step_count >= max_steps:
                return PAUSED
            cell, neighbour_count, tie_count = _select_cell(state, path, rng_state)
            if step_count < len(observations):
                _record_features(state, path, cell, neighbour_count, tie_count, observations[step_count])
            symbols = state.domains[cell]
            for _ in range(scale_to_bound(draw_uint32(rng_state), uint64(state.sizes[cell]))):
                symbols &= symbols - ONE
            decisions[depth] = state.pointers[TRAIL]
            path.cells[depth], path.symbols[depth] = cell, find_lowest_bit(symbols)
            removed_slots = state.domains[cell] ^ ONE << find_lowest_bit(symbols)
            counters[_DEPTH], counters[STEPS], step_count = depth + 1, counters[STEPS] + 1, step_count + 1
        else:
            count_leaf(counters, depth)
            while depth and decisions[depth - 1] < 0:
                depth -= 1
            if not depth:
                return EXHAUSTED
            undo_removals(state, decisions[depth - 1])
            counters[_DEPTH], decisions[depth - 1] = depth, ~decisions[depth - 1]
            cell, removed_slots = path.cells[depth - 1], ONE << uint64(path.symbols[depth - 1])
        trail_size = state.pointers[TRAIL]
        remove_placements(state, cell, removed_slots)
        consistent = _propagate_removals(state, trail_size)
        counters[_REMOVED] = state.pointers[TRAIL] - trail_size


@force_inline
def _select_cell(state: MatchingState, path: _SearchPath, rng_state: RngState) -> tuple[int, int, int]:
    """Return the selected cell, its open neighbour count, and the number of tied cells."""
    cell_count, domain_sizes, lines, open_cells = (
        len(state.sizes) // 3,
        state.sizes,
        state.lines,
        path.open_cells,
    )
    open_cells[:] = 0
    min_size, best_cell, max_neighbours, tie_count = MAX_LINE_WIDTH, 0, -1, 0
    for cell in range(cell_count):
        open_cells[uint64(lines[0, cell])] += domain_sizes[cell] > 1
        open_cells[uint64(lines[1, cell])] += domain_sizes[cell] > 1
        min_size = min(min_size, domain_sizes[cell] if domain_sizes[cell] > 1 else MAX_LINE_WIDTH)
    for cell in range(cell_count):
        neighbour_count = open_cells[uint64(lines[0, cell])] + open_cells[uint64(lines[1, cell])] - 2
        if (domain_sizes[cell] == min_size) & (neighbour_count >= max_neighbours):
            max_neighbours, tie_count = (
                neighbour_count,
                tie_count + 1 if neighbour_count == max_neighbours else 1,
            )
            if scale_to_bound(draw_uint32(rng_state), uint64(tie_count)) == 0:
                best_cell = cell
    return best_cell, max_neighbours, tie_count


@force_inline
def _record_features(
    state: MatchingState,
    path: _SearchPath,
    cell: int,
    neighbour_count: int,
    tie_count: int,
    row: ObservationTable,
) -> None:
    cell_count, open_cells = len(state.sizes) // 3, path.open_cells
    open_count = size_sum = sum_of_squares = binary_domain_count = log_domain_product = 0.0
    for index in range(cell_count):
        domain_size = state.sizes[index] * (state.sizes[index] > 1)
        open_count, size_sum, sum_of_squares = (
            open_count + (domain_size > 0),
            size_sum + domain_size,
            sum_of_squares + domain_size * domain_size,
        )
        binary_domain_count, log_domain_product = (
            binary_domain_count + (domain_size == 2),
            log_domain_product + _LOG2_TABLE[domain_size],
        )
        # `_select_cell` has filled `open_cells` for rows and columns, but not for symbols.
        open_cells[state.lines[0, cell_count + index]] += state.sizes[cell_count + index] > 1
    max_open_cells = 0
    for line_open_count in open_cells:
        max_open_cells = max(max_open_cells, line_open_count)
    solver_features = (
        open_count,
        size_sum / open_count,
        sum_of_squares / open_count - (size_sum / open_count) ** 2,
        binary_domain_count,
        log_domain_product,
        _compute_line_variance(state, open_cells, 0),
        _compute_line_variance(state, open_cells, 1),
        _compute_line_variance(state, open_cells, 2),
        float(max_open_cells),
        float(path.counters[_REMOVED]),
        float(state.sizes[cell]),
        float(neighbour_count),
        float(tie_count),
    )
    record_observation(row, path.counters, path.decisions, path.counters[_DEPTH], solver_features)


@force_inline
def _compute_line_variance(state: MatchingState, open_cells: IntArray, kind: int) -> float:
    """The variance of `open_cells` over the lines of `kind`, which have consecutive indices."""
    cell_count = len(state.sizes) // 3
    first_line = state.lines[0, kind * cell_count]
    end_line = state.lines[0, (kind + 1) * cell_count] if kind < 2 else len(open_cells)
    count_sum = sum_of_squares = 0.0
    for line in range(first_line, end_line):
        count_sum, sum_of_squares = count_sum + open_cells[line], sum_of_squares + open_cells[line] ** 2
    return float(sum_of_squares / (end_line - first_line) - (count_sum / (end_line - first_line)) ** 2)
