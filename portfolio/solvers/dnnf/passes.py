"""Kernels over a `Dnnf`'s edges: bottom-up for weighted counts, top-down for marginals and sampling."""

import math

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Samples
from portfolio.solvers.dnnf.array_types import Floats, Integers

_ZERO_EXPONENT = -(1 << 40)
_MIN_SHIFT = -2000


@compiled
def compute_masses(
    conjunctions: NDArray[np.bool_],
    root: int,
    sources: Integers,
    targets: Integers,
    label_starts: Integers,
    labels: Integers,
    probabilities: Floats,
) -> tuple[float, int, Floats]:
    """Each mass is a mantissa with a separate integer exponent, to prevent underflow."""
    masses, exponents = np.zeros(len(conjunctions)), np.zeros(len(conjunctions), np.int64)
    edge_probabilities, edge_exponents = np.zeros(len(sources)), np.zeros(len(sources), np.int64)
    for node in range(len(conjunctions)):
        masses[node], exponents[node] = (1.0, 0) if conjunctions[node] else (0.0, _ZERO_EXPONENT)

    def scale_mass(mass: float, shift: int) -> float:
        return math.ldexp(mass, max(shift, _MIN_SHIFT)) if mass else 0.0

    for edge in range(len(sources)):
        source, mass, exponent = sources[edge], masses[targets[edge]], exponents[targets[edge]]
        for label in labels[label_starts[edge] : label_starts[edge + 1]]:
            mass, shift = math.frexp(mass * probabilities[int(label < 0), abs(label) - 1])
            exponent += shift
        edge_probabilities[edge], edge_exponents[edge] = mass, exponent
        if conjunctions[source]:
            mass, exponent = mass * masses[source], exponent + exponents[source]
        else:
            max_exponent = max(exponent, exponents[source])
            mass, exponent = (
                scale_mass(mass, exponent - max_exponent)
                + scale_mass(masses[source], exponents[source] - max_exponent),
                max_exponent,
            )
        masses[source], shift = math.frexp(mass)
        exponents[source] = exponent + shift if mass else _ZERO_EXPONENT
    for edge in range(len(sources)):
        source = sources[edge]
        if conjunctions[source]:
            edge_probabilities[edge] = 1.0
        elif edge_probabilities[edge]:
            edge_probabilities[edge] = scale_mass(
                edge_probabilities[edge] / masses[source], edge_exponents[edge] - exponents[source]
            )
    return masses[root], exponents[root] if masses[root] else 0, edge_probabilities


@compiled
def compute_flows(
    node_count: int, root: int, sources: Integers, targets: Integers, edge_probabilities: Floats
) -> Floats:
    """Return, per edge, the probability that a model selects it."""
    reach_probabilities, flows = np.zeros(node_count), np.zeros(len(sources))
    reach_probabilities[root] = 1.0
    for edge in range(len(sources) - 1, -1, -1):
        flows[edge] = reach_probabilities[sources[edge]] * edge_probabilities[edge]
        reach_probabilities[targets[edge]] += flows[edge]
    return flows


@compiled
def sample_models(
    conjunctions: NDArray[np.bool_],
    root: int,
    edge_starts: Integers,
    targets: Integers,
    edge_probabilities: Floats,
    label_ranges: Integers,
    labels: Integers,
    rng: np.random.Generator,
    samples: Samples,
) -> None:
    """Write the literals of a random traversal into each of `samples`. Edges must be grouped by source."""
    stack = np.empty(len(conjunctions) + len(targets), np.int64)
    for sample in samples:
        stack[0], stack_size = root, 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            first_edge, end_edge = edge_starts[node], edge_starts[node + 1]
            if not conjunctions[node]:
                variate = rng.random()
                while first_edge + 1 < end_edge and variate >= edge_probabilities[first_edge]:
                    variate, first_edge = variate - edge_probabilities[first_edge], first_edge + 1
                end_edge = first_edge + 1
            for edge in range(first_edge, end_edge):
                stack[stack_size] = targets[edge]
                stack_size += 1
                for index in range(label_ranges[edge, 0], label_ranges[edge, 1]):
                    sample[abs(labels[index]) - 1] = labels[index] > 0
