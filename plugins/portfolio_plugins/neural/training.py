"""Trains the network with PyTorch."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numba  # noqa: F401 (with Numba loaded, the kernels that generate examples run compiled)
import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from portfolio_plugins.neural.examples import Example, SolvedFormula
from portfolio_plugins.neural.graph import Graph
from portfolio_plugins.neural.network import (
    Array,
    Weights,
    compute_logits,
    get_weight_shapes,
    iterate_embeddings,
)
from portfolio_plugins.neural.torch_backend import TorchBackend

_BATCH_SIZE = 16
_MATRIX_LEARNING_RATE, _VECTOR_LEARNING_RATE = 0.01, 0.003
_SATISFIABLE_WEIGHT = 0.2


def train_network(
    dataset: Sequence[SolvedFormula], step_count: int, width: int, attention: bool, seed: int
) -> Iterator[tuple[float, Weights]]:
    """Yield the loss and weights after each step. Formula size and round count increase with the step."""
    rng = np.random.default_rng(seed)
    dataset = sorted(dataset, key=lambda solved: solved.formula.variables)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    weights = {
        name: torch.tensor(
            _initialise_weights(name, shape, rng), dtype=torch.float32, device=device
        ).requires_grad_()
        for name, shape in get_weight_shapes(width, attention).items()
    }
    matrices, vectors = ([tensor for tensor in weights.values() if tensor.ndim == rank] for rank in (2, 1))
    optimisers = {
        torch.optim.Muon(matrices, weight_decay=0.02, momentum=0.9): _MATRIX_LEARNING_RATE,
        torch.optim.Adam(vectors): _VECTOR_LEARNING_RATE,
    }
    for step in range(step_count):
        progress = step / step_count
        difficulty = min(1, 0.2 + 1.2 * progress)
        batch_indices = rng.integers(1 + int(difficulty * (len(dataset) - 1)), size=_BATCH_SIZE)
        round_count = int(rng.uniform(6 + 6 * difficulty, 8 + 16 * difficulty))
        loss = _compute_loss(
            weights, [dataset[index].sample_example(rng) for index in batch_indices], round_count, device
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        for optimiser, learning_rate in optimisers.items():
            optimiser.param_groups[0]["lr"] = learning_rate * min((step + 1) / 30, 1 - progress)
            optimiser.step()
            optimiser.zero_grad()
        yield loss.item(), {name: tensor.detach().cpu().numpy().copy() for name, tensor in weights.items()}


def _initialise_weights(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    standard_deviation = 1 if name == "start" else 0.5 * shape[0] ** -0.5 if len(shape) == 2 else 0.02
    return rng.normal(0, standard_deviation, shape)


def _compute_loss(
    weights: Weights, examples: Sequence[Example], round_count: int, device: torch.device
) -> Array:
    """Average over several late rounds to stabilise the output. The policy loss covers SAT formulas only."""
    graph = Graph.from_formulas([example.formula for example in examples])
    backend = TorchBackend(graph, device)
    labels = [
        examples[formula_index].in_some_model[literal]
        for formula_index, literal in zip(graph.membership.argmax(0), graph.literals, strict=True)
    ]
    targets = torch.tensor(np.array(labels), dtype=torch.float32, device=device)
    satisfiable = (backend.membership @ targets > 0).float()
    policy_mask = satisfiable @ backend.membership
    late_embeddings = list(islice(iterate_embeddings(weights, backend), round_count))[: round_count // 2 : -3]
    readouts = (compute_logits(weights, backend, literals) for literals in late_embeddings)
    losses = [
        cross_entropy(logits.in_some_model, targets, policy_mask, reduction="sum")
        / policy_mask.sum().clamp(min=1)
        + cross_entropy(logits.satisfiable, satisfiable) * _SATISFIABLE_WEIGHT
        for logits in readouts
    ]
    return sum(losses) / len(losses)
