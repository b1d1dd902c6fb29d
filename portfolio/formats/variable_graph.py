"""A drawable subgraph of the variable interaction graph, which joins variables that share a clause."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf

Integers = NDArray[np.int32]

MAX_NODES, MAX_EDGES = 900, 2500
_MAX_BFS_LEVELS, _LAYOUT_ITERATIONS, _CURVE_POINTS = 12, 50, 100
_NEVER = 2**31 - 1


class GraphLayout:
    """A large formula is reduced to one neighbourhood. A clause is drawn as a cycle over its variables."""

    def __init__(self, formula: Cnf) -> None:
        self._formula, self._clause_indices = formula, formula.owners()
        variables, rng = np.abs(formula.literals), np.random.default_rng(0)
        self.nodes = self._select_neighbourhood(variables)
        positions = np.flatnonzero(np.isin(variables, self.nodes))
        node_indices, clauses = (
            np.searchsorted(self.nodes, variables[positions]),
            self._clause_indices[positions],
        )
        is_clause_end = np.append(clauses[1:] != clauses[:-1], True)[: len(clauses)]
        successors = np.where(
            is_clause_end, np.searchsorted(clauses, clauses), np.arange(len(node_indices)) + 1
        )
        pairs = np.sort([node_indices, node_indices[successors]], axis=0)
        self._clauses, pairs = clauses[pairs[0] != pairs[1]], pairs[:, pairs[0] != pairs[1]]
        edge_keys, self._edge_indices = np.unique(pairs[0] * MAX_NODES + pairs[1], return_inverse=True)
        self._drawn_edges = rng.permutation(len(edge_keys))[:MAX_EDGES]
        self._edges, self._edge_count = (
            np.stack(np.divmod(edge_keys[self._drawn_edges], MAX_NODES), axis=1),
            len(edge_keys),
        )
        self._points = _compute_layout(len(self.nodes), self._edges, rng)

    def to_json(self, decision_levels: Integers | None = None) -> dict[str, Any]:
        """With per-literal `decision_levels`, add the level at which each edge is removed."""
        graph = {
            "points": self._points.round(3).tolist(),
            "edges": self._edges.tolist(),
            "edges_in_all": self._edge_count,
        }
        if decision_levels is None:
            return graph
        literals, max_level = self._formula.literals, int(decision_levels.max(initial=0))
        literal_levels = np.append(np.where(decision_levels < 0, _NEVER, decision_levels), [_NEVER, _NEVER])
        occurrence_levels = literal_levels[2 * np.abs(literals) - 2 + (literals < 0)]
        clause_levels = np.minimum.reduceat(
            occurrence_levels, np.append(0, np.flatnonzero(literals == 0)[:-1] + 1)
        )
        node_levels = literal_levels.reshape(-1, 2).min(axis=1)[self.nodes - 1]
        edge_levels = np.zeros(self._edge_count, np.int64)
        np.maximum.at(edge_levels, self._edge_indices, clause_levels[self._clauses])
        removal_levels = np.minimum(edge_levels[self._drawn_edges], node_levels[self._edges].min(axis=1))
        sampled_levels = np.unique(np.linspace(0, max_level, _CURVE_POINTS).astype(int))
        open_counts = len(clause_levels) - np.searchsorted(np.sort(clause_levels), sampled_levels, "right")
        return graph | {
            "edges_gone": removal_levels.tolist(),
            "open_clauses": np.stack([sampled_levels, open_counts], axis=1).tolist(),
        }

    def _select_neighbourhood(self, variables: Integers) -> NDArray[np.intp]:
        degrees = np.bincount(variables[variables > 0], minlength=1)
        if np.count_nonzero(degrees) <= MAX_NODES:
            return np.flatnonzero(degrees)
        is_selected, is_adjacent = (
            np.zeros(len(degrees), np.bool_),
            np.zeros(self._formula.clause_count, np.bool_),
        )
        for _ in range(_MAX_BFS_LEVELS):
            frontier = np.unique(variables[is_adjacent[self._clause_indices]])
            frontier = frontier[~is_selected[frontier] & (frontier > 0)]
            is_selected[
                (frontier if len(frontier) else [(degrees * ~is_selected).argmax()])[
                    : MAX_NODES - is_selected.sum()
                ]
            ] = True
            if is_selected.sum() == MAX_NODES:
                break
            is_adjacent[self._clause_indices[is_selected[variables]]] = True
        return np.flatnonzero(is_selected)


def _compute_layout(
    node_count: int, edges: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Fruchterman and Reingold's layout, in the unit square. Points are complex numbers."""
    points = (rng.random(node_count) + 1j * rng.random(node_count) - (0.5 + 0.5j)).astype(np.complex64)
    spacing = 1 / np.sqrt(node_count + 1)
    for temperature in np.geomspace(0.2, 0.005, _LAYOUT_ITERATIONS):
        displacements = points[:, None] - points
        force = (
            spacing**2
            * (displacements / (displacements.real**2 + displacements.imag**2 + np.float32(1e-6))).sum(axis=1)
            - 3 * points
        )
        edge_vectors = points[edges[:, 0]] - points[edges[:, 1]]
        np.subtract.at(force, edges[:, 0], edge_vectors * np.abs(edge_vectors) / spacing)
        np.add.at(force, edges[:, 1], edge_vectors * np.abs(edge_vectors) / spacing)
        points += force * np.minimum(1, temperature / (np.abs(force) + 1e-9))
    coordinates = np.stack([points.real, points.imag], axis=1).astype(np.float64)
    coordinates -= coordinates.min(axis=0, initial=np.inf)
    return np.asarray(coordinates / coordinates.max(axis=0, initial=1e-9))
