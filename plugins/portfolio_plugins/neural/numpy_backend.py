"""The NumPy and SciPy backend of the forward pass."""

import numpy as np
from scipy.special import expit

from portfolio_plugins.neural.graph import Graph
from portfolio_plugins.neural.network import Array, Edges


class NumpyEdges:
    def __init__(self, incidence: Array) -> None:
        self._matrix, self.ones = incidence.copy(), incidence.data
        self._degrees = np.diff(incidence.indptr)
        self.zeros = np.zeros((len(self._degrees), 1), np.float32)

    def compute_dot_products(self, queries: Array, keys: Array) -> Array:
        return np.einsum("ij,ij->i", queries.repeat(self._degrees, 0), keys.take(self._matrix.indices, 0))

    def aggregate_messages(self, edge_weights: Array, messages: Array) -> Array:
        self._matrix.data = edge_weights
        return self._matrix @ messages


class NumpyBackend:
    def __init__(self, graph: Graph) -> None:
        self.to_clauses: Edges = NumpyEdges(graph.incidence)
        self.to_literals: Edges = NumpyEdges(graph.incidence.T.tocsr())
        self.membership = graph.membership

    def apply_sigmoid(self, values: Array) -> Array:
        return expit(values)

    def apply_relu(self, values: Array) -> Array:
        return np.maximum(values, 0)

    def apply_layer_norm(self, rows: Array) -> Array:
        centred = rows - rows.mean(1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(1, keepdims=True) + 1e-5)

    def concatenate_arrays(self, arrays: list[Array], axis: int) -> Array:
        return np.concatenate(arrays, axis)
