"""The PyTorch backend of the forward pass.

The two edge operations are each other's derivatives. Custom autograd functions avoid a vector per edge.
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from portfolio_plugins.neural.graph import Graph
from portfolio_plugins.neural.network import Array, Edges


class TorchEdges:
    def __init__(self, incidence: Array, device: torch.device) -> None:
        edge_indices = incidence.astype(np.int64)
        edge_indices.data = np.arange(incidence.nnz)
        transposed = edge_indices.T.tocsr()
        self.pattern, self.transposed_pattern = (
            _make_sparse_pattern(edge_indices, device),
            _make_sparse_pattern(transposed, device),
        )
        self.transposed_order = torch.as_tensor(transposed.data, device=device)
        self.ones = self.pattern.values()
        self.zeros = torch.zeros(incidence.shape[0], 1, device=device)

    def compute_dot_products(self, queries: Array, keys: Array) -> Array:
        return _DotProducts.apply(self, queries, keys)

    def aggregate_messages(self, edge_weights: Array, messages: Array) -> Array:
        return _Aggregation.apply(self, edge_weights, messages)

    def aggregate_transposed(self, edge_weights: Array, messages: Array) -> Array:
        return _aggregate_messages(
            self.transposed_pattern, edge_weights.index_select(0, self.transposed_order), messages
        )


class TorchBackend:
    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.to_clauses: Edges = TorchEdges(graph.incidence, device)
        self.to_literals: Edges = TorchEdges(graph.incidence.T.tocsr(), device)
        self.membership: Array = torch.as_tensor(graph.membership, device=device)

    def apply_sigmoid(self, values: Array) -> Array:
        return values.sigmoid()

    def apply_relu(self, values: Array) -> Array:
        return values.relu()

    def apply_layer_norm(self, rows: Array) -> Array:
        return functional.layer_norm(rows, rows.shape[1:])

    def concatenate_arrays(self, arrays: list[Array], axis: int) -> Array:
        return torch.cat(arrays, axis)


class _DotProducts(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, edges: TorchEdges, queries: Array, keys: Array) -> Array:
        context.inputs = edges, queries, keys
        return _compute_dot_products(edges.pattern, queries, keys)

    @staticmethod
    def backward(context: Any, gradients: Array) -> Any:
        edges, queries, keys = context.inputs
        return (
            None,
            _aggregate_messages(edges.pattern, gradients, keys),
            edges.aggregate_transposed(gradients, queries),
        )


class _Aggregation(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, edges: TorchEdges, edge_weights: Array, messages: Array) -> Array:
        context.inputs = edges, edge_weights, messages
        return _aggregate_messages(edges.pattern, edge_weights, messages)

    @staticmethod
    def backward(context: Any, gradients: Array) -> Any:
        edges, edge_weights, messages = context.inputs
        weight_gradients = (
            _compute_dot_products(edges.pattern, gradients, messages) if edge_weights.requires_grad else None
        )
        return None, weight_gradients, edges.aggregate_transposed(edge_weights, gradients)


def _make_sparse_pattern(matrix: Array, device: torch.device) -> Array:
    indices = (torch.as_tensor(array, dtype=torch.int32) for array in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns that sparse tensors are in beta.
        return torch.sparse_csr_tensor(*indices, torch.ones(matrix.nnz), matrix.shape, device=device)


def _compute_dot_products(pattern: Array, queries: Array, keys: Array) -> Array:
    return torch.sparse.sampled_addmm(pattern, queries, keys.T, beta=0).values()


def _aggregate_messages(pattern: Array, edge_weights: Array, messages: Array) -> Array:
    return functional.embedding_bag(
        pattern.col_indices(),
        messages.detach(),
        pattern.crow_indices(),
        mode="sum",
        per_sample_weights=edge_weights.detach(),
        include_last_offset=True,
    )
