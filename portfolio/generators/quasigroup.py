"""Latin square completion: each symbol occurs once in every row and every column.

There is a variable for each hole and each symbol in its domain. Each hole has exactly one symbol, and each
row and column has exactly one occurrence of each missing symbol.
"""

import itertools
import random
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf

Square = NDArray[np.int64]
HOLE = -1

_MAX_ORDER = 100
_MIN_MOVES = 100


def generate_qcp(order: int, holes: int, seed: int = 0) -> Cnf:
    """QCP (Gomes and Selman): assign random non-conflicting symbols to random cells. May be unsatisfiable."""
    _validate_size(order, holes)
    rng, square, cells_to_fill = random.Random(seed), np.full((order, order), HOLE), order**2 - holes
    for cell in rng.sample(range(order**2), order**2):
        row, column = divmod(cell, order)
        if cells_to_fill and (symbols := sorted(set(range(order)) - {*square[row], *square[:, column]})):
            square[row, column], cells_to_fill = rng.choice(symbols), cells_to_fill - 1
    if cells_to_fill:
        raise ValueError(
            f"random preassignment left {holes + cells_to_fill} holes, expected {holes}: increase holes"
        )
    return encode_square(square)


def generate_qwh(order: int, holes: int, balanced: bool = True, seed: int = 0) -> Cnf:
    """QWH (Achlioptas, Gomes, Kautz and Selman): erase cells of a full square. Always satisfiable.

    If `balanced`, the numbers of holes in any two rows or columns differ by one at most.
    """
    _validate_size(order, holes)
    rng = random.Random(seed)
    square, cells = sample_latin_square(order, rng), rng.sample(range(order**2), order**2)
    if balanced:
        # Each symbol of a second square marks one cell in every row and column.
        cells.sort(key=sample_latin_square(order, rng).ravel().tolist().__getitem__)
    square.flat[cells[:holes]] = HOLE
    return encode_square(square)


def sample_latin_square(order: int, rng: random.Random) -> Square:
    """Sample near-uniformly by the Jacobson-Matthews Markov chain on 0-1 cubes whose lines all sum to 1.

    A move adds +1 and -1 at alternate corners of a subcube. The next move starts at any resulting -1 entry.
    """
    rows, columns, symbols = (rng.sample(range(order), order) for _ in range(3))
    unit_entries: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
    """Maps an axis and the other two coordinates to the indices at which that line is 1."""

    def get_lines(row: int, column: int, symbol: int) -> list[tuple[list[int], int]]:
        return [
            (unit_entries[0, column, symbol], row),
            (unit_entries[1, row, symbol], column),
            (unit_entries[2, row, column], symbol),
        ]

    for row, column in itertools.product(range(order), repeat=2):
        for line, coordinate in get_lines(rows[row], columns[column], symbols[(row + column) % order]):
            line.append(coordinate)
    # Count only moves from proper squares: stopping at the first proper one after N moves is biased.
    for _ in range(order**2 + _MIN_MOVES):
        row, column, symbol = (rng.randrange(order) for _ in range(3))
        if symbol in unit_entries[2, row, column]:
            continue
        incremented_cells = [(row, column, symbol)]
        while True:
            row2, column2, symbol2 = opposite_corner = [
                rng.choice(line) for line, _ in get_lines(row, column, symbol)
            ]
            incremented_cells += (row, column2, symbol2), (row2, column, symbol2), (row2, column2, symbol)
            decremented_cells = [(row2, column, symbol), (row, column2, symbol), (row, column, symbol2)]
            is_proper = symbol2 in unit_entries[2, row2, column2]
            for corner in decremented_cells + [(row2, column2, symbol2)] * is_proper:
                for line, coordinate in get_lines(*corner):
                    line.remove(coordinate)
            for corner in incremented_cells:
                for line, coordinate in get_lines(*corner):
                    line.append(coordinate)
            if is_proper:
                break
            (row, column, symbol), incremented_cells = opposite_corner, []
    return np.array([[unit_entries[2, row, column][0] for column in range(order)] for row in range(order)])


def encode_square(square: Square) -> Cnf:
    """The variables are in the order of row, column and symbol."""
    preassigned = square[:, :, None] == np.arange(len(square))
    unused_masks = [~preassigned.any(axis, keepdims=True) for axis in range(3)]
    is_candidate = unused_masks[0] & unused_masks[1] & unused_masks[2]
    variables = is_candidate * is_candidate.cumsum().reshape(is_candidate.shape)
    clauses: list[list[int]] = []
    for axis in (2, 1, 0):
        for line in np.moveaxis(variables, axis, -1)[unused_masks[axis].squeeze(axis)]:
            candidates = line[line > 0].tolist()
            clauses += [
                candidates,
                *([-left, -right] for left, right in itertools.combinations(candidates, 2)),
            ]
    return Cnf.of(clauses)


def _validate_size(order: int, holes: int) -> None:
    if not 1 <= order <= _MAX_ORDER:
        raise ValueError(f"order must be from 1 to {_MAX_ORDER}, got {order}")
    if not 0 <= holes <= order**2:
        raise ValueError(f"holes must be from 0 to {order**2} for order {order}, got {holes}")
