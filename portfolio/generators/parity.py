"""Tseitin's parity formulas. On a random regular graph, which is an expander, they are Urquhart's."""

import itertools

import numpy as np

from portfolio.problems import Cnf


def generate_tseitin(variable_count: int, degree: int = 4, satisfiable: bool = False, seed: int = 0) -> Cnf:
    """A variable per edge and a parity constraint per vertex. Unsatisfiable iff the total charge is odd."""
    vertex_count = 2 * variable_count // degree
    if degree % 2 or not 2 <= degree <= 10 or vertex_count < 3:
        raise ValueError(
            "expected an even degree from 2 to 10 and at least 3 vertices (2 * variables / degree),"
            f" got degree={degree}, variables={variable_count}"
        )
    rng = np.random.default_rng(seed)
    # The graph is a union of random cycles through all the vertices.
    edges = np.empty((vertex_count, degree), np.int64)
    for cycle in range(degree // 2):
        cycle_edges, vertex_order = (
            cycle * vertex_count + np.arange(1, vertex_count + 1),
            rng.permutation(vertex_count),
        )
        edges[vertex_order, 2 * cycle], edges[vertex_order, 2 * cycle + 1] = (
            cycle_edges,
            np.roll(cycle_edges, 1),
        )
    charges = rng.integers(0, 2, vertex_count)
    charges[0] ^= (charges.sum() + (not satisfiable)) % 2
    signs = np.array(list(itertools.product([1, -1], repeat=degree)))
    is_forbidden = (signs < 0).sum(axis=1) % 2 != charges[:, None]
    return Cnf.of((edges[:, None] * signs)[is_forbidden].tolist())
