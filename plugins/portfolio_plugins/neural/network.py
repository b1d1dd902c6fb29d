"""The forward pass, generic over NumPy arrays and PyTorch tensors.

In a round each clause aggregates messages from its literals, then each literal from its clauses and its
negation. Clauses outnumber literals, so the wide layer and all message projections are on the literal side.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

Array = Any
Weights = Mapping[str, Array]

# Scale sums over a literal's clauses, and over a formula's literals, to about 1 at initialisation.
_SUM_SCALE, _DIFFERENCE_SCALE, _VOTE_SCALE = 0.05, 0.6, 0.05
# Damping factors, which prevent errors from growing across rounds and destabilising training.
_UPDATE_SCALE, _MEMORY_SCALE = 0.2, 0.3


class Edges(Protocol):
    """The graph's edges in one direction."""

    zeros: Array
    """A zero column vector with a row for each receiver."""

    ones: Array
    """A vector with a 1 for each edge."""

    def compute_dot_products(self, queries: Array, keys: Array) -> Array:
        """For each edge, the dot product of its receiver's query and its sender's key."""

    def aggregate_messages(self, edge_weights: Array, messages: Array) -> Array:
        """For each receiver, the sum of its senders' `messages`, weighted by `edge_weights`."""


class Backend(Protocol):
    """A graph in one library's array type, with the operations whose API differs between libraries."""

    to_clauses: Edges
    to_literals: Edges
    membership: Array

    def apply_sigmoid(self, values: Array) -> Array: ...

    def apply_relu(self, values: Array) -> Array: ...

    def apply_layer_norm(self, rows: Array) -> Array: ...

    def concatenate_arrays(self, arrays: list[Array], axis: int) -> Array: ...


class Logits(NamedTuple):
    satisfiable: Array
    """One logit for each formula."""

    in_some_model: Array
    """For each literal, the logit that some model contains it."""


def get_weight_shapes(width: int, attention: bool) -> dict[str, tuple[int, ...]]:
    square_shape, hidden_width = (width, width), 3 * width
    return {
        "start": (width,),
        "message": square_shape,
        "clause_memory": square_shape,
        "clause_bias": (width,),
        "even": (2 * width, hidden_width),
        "odd": (2 * width, hidden_width),
        "hidden_bias": (hidden_width,),
        "update": (hidden_width, width),
        "vote": (width,),
        "policy": (width,),
        "head_biases": (2,),
    } | ({"key": square_shape, "query": square_shape} if attention else {})


def iterate_embeddings(weights: Weights, graph: Backend) -> Iterator[Array]:
    """Yield the literal embeddings after each round. Attention is used only if `weights` has "key"."""
    width = len(weights["start"])

    def compute_attention(edges: Edges, queries: Array, keys: Array) -> Array:
        # A softmax would average the messages and discard the node degree.
        return graph.apply_sigmoid(edges.compute_dot_products(queries, keys) * width**-0.5)

    uses_attention, uniform_weights = "key" in weights, graph.to_clauses.ones / 2
    literals = graph.to_literals.zeros + weights["start"]
    clauses = graph.to_clauses.zeros + weights["clause_bias"]
    while True:
        edge_weights = (
            compute_attention(graph.to_clauses, clauses, literals @ weights["key"])
            if uses_attention
            else uniform_weights
        )
        clause_inputs = graph.to_clauses.aggregate_messages(
            edge_weights, literals @ weights["message"] + weights["clause_bias"]
        )
        clauses = graph.apply_relu(clause_inputs + clauses @ (weights["clause_memory"] * _MEMORY_SCALE))

        edge_weights = (
            compute_attention(graph.to_literals, literals @ weights["query"], clauses)
            if uses_attention
            else uniform_weights
        )
        positive_inputs, negative_inputs = graph.to_literals.aggregate_messages(
            edge_weights, clauses
        ).reshape(2, -1, width)
        positive, negative = literals.reshape(2, -1, width)
        symmetric_term = (
            graph.concatenate_arrays(
                [positive + negative, (positive_inputs + negative_inputs) * _SUM_SCALE], 1
            )
            @ weights["even"]
        )
        antisymmetric_term = (
            graph.concatenate_arrays(
                [positive - negative, (positive_inputs - negative_inputs) * _DIFFERENCE_SCALE], 1
            )
            @ weights["odd"]
        )
        hidden = graph.apply_relu(
            graph.concatenate_arrays(
                [symmetric_term + antisymmetric_term, symmetric_term - antisymmetric_term], 0
            )
            + weights["hidden_bias"]
        )
        literals = graph.apply_layer_norm(literals + hidden @ weights["update"] * _UPDATE_SCALE)
        yield literals


def compute_logits(weights: Weights, graph: Backend, literals: Array) -> Logits:
    votes = (literals @ weights["vote"] + weights["head_biases"][0]) * _VOTE_SCALE
    return Logits(graph.membership @ votes, literals @ weights["policy"] + weights["head_biases"][1])
