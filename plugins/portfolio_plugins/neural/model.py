"""A trained network: serialisation and inference."""

import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from portfolio.problems import Cnf, Literals
from portfolio_plugins.neural.graph import Graph
from portfolio_plugins.neural.network import (
    Logits,
    Weights,
    compute_logits,
    get_weight_shapes,
    iterate_embeddings,
)
from portfolio_plugins.neural.numpy_backend import NumpyBackend

DEFAULT_MODEL_PATH = Path(__file__).with_name("sr.npz")

_ROUNDS_PER_READOUT = 4


class Prediction(NamedTuple):
    satisfiable: float
    """The probability that the formula is satisfiable."""

    literals: Literals
    """Both literals of each variable that occurs: all the positive ones, then their negations."""

    logits: NDArray[np.float32]
    """For each literal, the log-odds that some model contains it, given that the formula is satisfiable."""

    @property
    def phases(self) -> Literals:
        """The more probable literal of each variable."""
        positive_logits, negative_logits = self.logits.reshape(2, -1)
        return (
            np.where(positive_logits > negative_logits, 1, -1).astype(np.int32)
            * self.literals[: len(positive_logits)]
        )


class Model(NamedTuple):
    weights: Weights
    rounds: int = 128
    """The maximum message-passing rounds, at least 4. Using more than in training improves accuracy."""

    @classmethod
    def from_file(cls, path: str | Path = DEFAULT_MODEL_PATH) -> "Model":
        """Raise `ValueError` if the file at `path` is missing or invalid."""
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as arrays:
                weights = {name: arrays[name].astype(np.float32, casting="same_kind") for name in arrays}
            expected_shapes = get_weight_shapes(len(weights["start"]), "key" in weights)
        except Exception as error:  # A corrupt archive can raise many exception types.
            raise ValueError(f"cannot read the model {path}: {error}") from error
        shapes = {name: array.shape for name, array in weights.items()}
        if shapes != expected_shapes or not len(weights["start"]):
            raise ValueError(
                f"model {path}: expected non-empty arrays {expected_shapes}, got {shapes!s:.500}"
            )
        if invalid_names := [name for name, array in weights.items() if not np.isfinite(array).all()]:
            raise ValueError(f"the model {path} has NaN or infinite weights in {invalid_names!r:.80}")
        return cls(weights)

    def save_weights(self, path: str | Path) -> None:
        with open(f"{path}.partial", "wb") as file:
            np.savez(file, allow_pickle=False, **self.weights)
        os.replace(file.name, path)

    def run_inference(self, formula: Cnf) -> Prediction:
        """`formula` must contain at least one literal."""
        graph = Graph.from_formulas([formula])
        backend = NumpyBackend(graph)
        # Overflow degrades the heuristic but cannot affect soundness.
        with np.errstate(all="ignore"):
            embeddings = iterate_embeddings(self.weights, backend)
            for literals in islice(embeddings, _ROUNDS_PER_READOUT - 1, self.rounds, _ROUNDS_PER_READOUT):
                if _is_confident(logits := compute_logits(self.weights, backend, literals)):
                    break
        return Prediction(float(expit(logits.satisfiable[0])), graph.literals, logits.in_some_model)


def _is_confident(logits: Logits) -> bool:
    """Return whether `logits` predict UNSAT, or SAT and one model literal, with high confidence."""
    return bool(logits.satisfiable[0] < -2 or (logits.satisfiable[0] > 3 and logits.in_some_model.max() > 5))
