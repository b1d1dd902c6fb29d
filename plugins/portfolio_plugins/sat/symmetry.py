"""Breaks symmetries one orbit at a time, with Schreier-Sims cuts.

If each literal of an orbit is mapped to a representative by some symmetry, a model with any of them true maps
to a model with the representative true. That implication is added, and the search repeats on the simplified
formula. Symmetries are found by colour refinement with random individualisation, and each is verified on the
clauses.
"""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf
from portfolio.problems.circuit import as_literals
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.units import Propagator

Colours = NDArray[np.uint64]
IndexArray = NDArray[np.intp]

_MAX_WORK = 1e8
_WORK_PER_PASS = 5000
_MAX_FAILURES = 3


class _WorkLimitError(Exception):
    pass


def break_symmetries(formula: Cnf, seed: int) -> Cnf | None:
    """Return `formula` with symmetry-breaking clauses, or None if no symmetry was found."""
    rng, work, units, has_symmetry = np.random.default_rng(seed), 0.0, list[int](), False
    with suppress(_WorkLimitError):
        while True:
            if not (propagator := Propagator(formula)).consistent:
                return Cnf.of([[]], variables=formula.variables)
            forced_literals = propagator.get_true_literals()
            units += forced_literals.tolist()
            formula = formula.given(forced_literals)
            if not len(formula.literals):
                break
            graph = _Graph(formula, rng, work)
            if not (cuts := graph.find_cuts()):
                break
            formula, work, has_symmetry = formula.with_clauses(cuts), graph.work, True
    return formula.with_clauses([unit] for unit in units) if has_symmetry else None


def _mix_hash(values: Colours) -> Colours:
    values = (values ^ values >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return (values ^ values >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)


class _Graph:
    """The literal-clause incidence graph of the occurring variables, numbered densely."""

    def __init__(self, formula: Cnf, rng: np.random.Generator, work: float) -> None:
        self.work, self._rng = work, rng
        index = ClauseIndex.from_cnf(formula)
        self._variables, dense_indices = np.unique(index.literals >> 1, return_inverse=True)
        self._literals = 2 * dense_indices + (index.literals & 1)
        self._starts = index.clause_starts[:-1].astype(np.intp)
        self._lengths = formula.clause_lengths()
        self._clauses = np.repeat(np.arange(len(self._starts)), self._lengths)
        self._all_literals = np.arange(2 * len(self._variables))
        self._literal_hashes = rng.integers(0, 2**64, len(self._all_literals), np.uint64)
        self._canonical_form = self._canonicalize_clauses(self._literals)

    def find_cuts(self) -> list[list[int]]:
        colours = self._refine_colours(np.zeros(len(self._all_literals), np.uint64))
        _, cells, cell_sizes = np.unique(colours, return_inverse=True, return_counts=True)
        occurrence_cells = cells[self._literals]
        is_single_cell = np.minimum.reduceat(occurrence_cells, self._starts) == np.maximum.reduceat(
            occurrence_cells, self._starts
        )
        # Sort descending by the longest clause contained in the literal's cell, then by `exclusion_counts`.
        exclusion_counts = np.bincount(
            self._literals[self._lengths[self._clauses] == 2] ^ 1, minlength=len(self._all_literals)
        )
        clause_widths = np.zeros(len(self._all_literals), np.intp)
        np.maximum.at(
            clause_widths,
            self._literals,
            (self._lengths * is_single_cell * (self._lengths > 2))[self._clauses],
        )
        order = np.lexsort((cell_sizes[cells], exclusion_counts, clause_widths))[::-1]
        order = order[cell_sizes[cells[order]] > 1]
        cell_representatives = order[np.sort(np.unique(cells[order], return_index=True)[1])]
        for literal in cell_representatives[:_MAX_FAILURES].tolist():
            if (orbit := self._find_orbit(literal, colours)).sum() > 1:
                return self._build_cuts(literal, orbit)
        return []

    def _build_cuts(self, literal: int, orbit: NDArray[np.bool_]) -> list[list[int]]:
        dimacs_literals = as_literals(
            2 * self._variables[self._all_literals >> 1].astype(np.intp) + (self._all_literals & 1)
        )
        if orbit[literal ^ 1] or np.logical_and.reduceat(orbit[self._literals], self._starts).any():
            return [[int(dimacs_literals[literal])]]
        binary_clauses = self._literals[self._starts[self._lengths == 2, None] + np.arange(2)] ^ 1
        excluded_literals = set(binary_clauses[(binary_clauses == literal).any(axis=1)].ravel().tolist())
        other_literals = [
            other_literal for other_literal in np.flatnonzero(orbit).tolist() if other_literal != literal
        ]
        return [
            [
                -int(dimacs_literals[other_literal]),
                *[int(dimacs_literals[literal])] * (other_literal not in excluded_literals),
            ]
            for other_literal in other_literals
        ]

    def _find_orbit(self, literal: int, colours: Colours) -> NDArray[np.bool_]:
        """Return a mask of the literals found to be in the orbit of `literal`, possibly a subset."""
        orbit, is_candidate, symmetries, failure_count = (
            self._all_literals == literal,
            colours == colours[literal],
            [],
            0,
        )
        reference_leaf = self._find_leaf(colours, literal)
        while failure_count < _MAX_FAILURES and (is_candidate := is_candidate & ~orbit).any():
            other_literal = self._rng.choice(np.flatnonzero(is_candidate))
            is_candidate[other_literal] = False
            images = np.empty_like(reference_leaf)
            images[reference_leaf] = self._find_leaf(colours, other_literal)
            if not self._is_symmetry(images):
                failure_count += 1
                continue
            symmetries.append(images)
            orbit_size = 0
            while orbit_size < orbit.sum():
                orbit_size = int(orbit.sum())
                for symmetry in symmetries:
                    orbit[symmetry[orbit]] = True
        return np.asarray(orbit)

    def _find_leaf(self, colours: Colours, literal: int) -> IndexArray:
        """Individualise and refine until `colours` is discrete. Return the literals sorted by colour."""
        colours = colours.copy()
        while True:
            colours[literal] += np.uint64(1)
            colours = self._refine_colours(colours)
            order = np.argsort(colours)
            if not len(ties := np.flatnonzero(np.diff(colours[order]) == 0)):
                return order
            literal = self._rng.choice(np.flatnonzero(colours == colours[order[ties[0]]]))

    def _refine_colours(self, colours: Colours) -> Colours:
        split_count = np.count_nonzero(np.diff(np.sort(colours)))
        while True:
            self.work += len(self._literals) + _WORK_PER_PASS
            if self.work > _MAX_WORK:
                raise _WorkLimitError
            hashes = _mix_hash(colours)
            new_colours: Colours = hashes[self._all_literals ^ 1] * np.uint64(3) + _mix_hash(hashes)
            clause_hashes = _mix_hash(np.add.reduceat(hashes[self._literals], self._starts))
            np.add.at(new_colours, self._literals, clause_hashes[self._clauses])
            old_split_count, colours, split_count = (
                split_count,
                new_colours,
                np.count_nonzero(np.diff(np.sort(new_colours))),
            )
            if split_count <= old_split_count:
                return colours

    def _is_symmetry(self, images: IndexArray) -> bool:
        if (images[self._all_literals ^ 1] != images ^ 1).any():
            return False
        return np.array_equal(self._canonicalize_clauses(images[self._literals]), self._canonical_form)

    def _canonicalize_clauses(self, literals: IndexArray) -> IndexArray:
        """Return a key that is equal only for equal clause sets. Random literal hashes order the clauses."""
        ranks = np.argsort(np.argsort(np.add.reduceat(self._literal_hashes[literals], self._starts)))
        return np.sort(ranks[self._clauses] * len(self._all_literals) + literals)
