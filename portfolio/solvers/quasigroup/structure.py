"""Recovers a partial Latin square from CNF, under any renaming, negation and reordering.

After unit propagation only exactly-one groups may remain: a clause, plus a binary clause that excludes each
pair in it. Each variable is a placement of a symbol in a cell, and is in one group of each of three kinds:
cell, (row, symbol) and (column, symbol). Any assignment of the kinds is valid, since permuting the
three kinds maps a Latin square to a Latin square.
"""

import itertools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pysat.solvers import Solver
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from portfolio.problems import Cnf, Literals
from portfolio.solvers.units import Propagator

IntArray = NDArray[np.int64]
Clause = frozenset[int]

_CONFLICT_BUDGET = 100_000


class Structure(NamedTuple):
    consistent: bool
    unit_literals: Literals
    """The literals implied by unit propagation, if `consistent`."""

    placements: IntArray
    """The literal of each placement."""

    groups: IntArray
    """For each placement, its group of each kind. Groups are numbered by kind, cells first."""


def recover_structure(formula: Cnf) -> Structure | None:
    propagator = Propagator(formula)
    consistent = propagator.consistent and bool(formula.clause_lengths().all())
    clauses = set(
        map(frozenset, formula.given(propagator.get_true_literals()).clauses() if consistent else ())
    )
    placements = _find_placement_literals(clauses)
    groups = sorted(sorted(clause) for clause in clauses if clause <= placements)
    # The two count checks reject a missing pair exclusion, an extra clause, and groups sharing two literals.
    if len(clauses) != sum(1 + math.comb(len(group), 2) for group in groups):
        return None
    pairs = {frozenset((-a, -b)) for group in groups for a, b in itertools.combinations(group, 2)}
    if len(pairs & clauses) + len(groups) != len(clauses):
        return None
    groups_by_literal: dict[int, list[int]] = {literal: [] for literal in sorted(placements)}
    for group_index, group in enumerate(groups):
        for literal in group:
            groups_by_literal[literal].append(group_index)
    if any(len(group_indices) != 3 for group_indices in groups_by_literal.values()):
        return None
    triples = np.array(list(groups_by_literal.values()), np.int64).reshape(-1, 3)
    if (kinds := _colour_groups(triples, len(groups))) is None:
        return None
    renumbered_groups = np.sort(np.argsort(np.argsort(kinds, kind="stable"))[triples], axis=1)
    return Structure(
        consistent,
        propagator.get_true_literals(),
        np.array(list(groups_by_literal), np.int64),
        renumbered_groups,
    )


def _find_placement_literals(clauses: set[Clause]) -> set[int]:
    """Select each variable's less frequent literal. If all its groups are pairs, use its XOR neighbours."""
    occurrence_counts, xor_neighbours = Counter(itertools.chain.from_iterable(clauses)), defaultdict(list)
    for clause in clauses:
        if len(clause) == 2 and frozenset(-literal for literal in clause) in clauses:
            for literal, neighbour in itertools.permutations(clause):
                xor_neighbours[literal].append(neighbour)
    placements: set[int] = set()
    for root_literal in sorted(
        occurrence_counts,
        key=lambda literal: (occurrence_counts[literal] >= occurrence_counts[-literal], literal),
    ):
        stack = [root_literal]
        while stack:
            if (literal := stack.pop()) not in placements and -literal not in placements:
                placements.add(literal)
                stack += xor_neighbours[literal]
    return placements


def _colour_groups(triples: IntArray, group_count: int) -> IntArray | None:
    """Colour the groups so that each placement has all three colours. Kind 0 has the most uniform sizes.

    Two groups with two common neighbours are opposite sides of a rectangle, and so of one kind. Without this
    constraint, a row's cell groups and symbol groups could swap colours.
    """
    edges = triples.ravel(), np.roll(triples, 1, axis=1).ravel()
    adjacency = csr_array((np.ones(triples.size), edges), (group_count, group_count))
    _, classes = connected_components(
        (adjacency + adjacency.T) @ (adjacency + adjacency.T) > 1, directed=False
    )
    colour_variables = 3 * classes[:, None] + np.arange(1, 4)
    with Solver(name="cadical153") as solver:
        for one_hot_group in np.unique(
            [*colour_variables, *colour_variables[triples].transpose(0, 2, 1).reshape(-1, 3)], axis=0
        ).tolist():
            solver.append_formula(
                [one_hot_group, *([-a, -b] for a, b in itertools.combinations(one_hot_group, 2))]
            )
        solver.append_formula(colour_variables[triples[:1], np.arange(3)].reshape(-1, 1).tolist())
        solver.conf_budget(_CONFLICT_BUDGET)
        if not solver.solve_limited():
            return None
        colours = np.reshape(solver.get_model(), (-1, 3)).argmax(axis=1)[classes]
    squared_size_sums = np.bincount(colours, np.bincount(triples.ravel()) ** 2, 3)
    return np.asarray(np.argsort(np.argsort(squared_size_sums))[colours], np.int64)
