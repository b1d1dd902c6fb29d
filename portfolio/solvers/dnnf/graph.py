"""A d-DNNF graph: each model matches one traversal from the root, and unvisited variables are free.

A disjunction selects one of its edges, which have disjoint model sets. A conjunction selects all of its
edges, which have disjoint variable sets. Each variable's weights are normalised to sum to 1, so a free
variable has weight 1 and no smoothing is needed.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Counting
from portfolio.solvers.dnnf.array_types import Floats, Integers

_ROUNDING_TOLERANCE = 1e-13


class WeightedCount(NamedTuple):
    mass: Fraction
    """The probability that an assignment with independently sampled variables is a model."""

    edge_probabilities: Floats
    """Per edge, the probability that a model selects it, conditioned on reaching its source."""


@dataclass(frozen=True, eq=False)
class Dnnf:
    """A node's out-edges precede its in-edges. An empty conjunction is true, an empty disjunction false."""

    conjunctions: NDArray[np.bool_]
    root: int
    sources: Integers
    targets: Integers
    label_edges: Integers
    """The edge index of each label, in ascending order."""

    labels: Integers
    """Literals, in which variable v is the v-th counted one."""

    @classmethod
    def from_constant(cls, value: bool) -> "Dnnf":
        empty = np.empty(0, np.int64)
        return cls(np.array([value]), 0, empty, empty, empty, empty)

    def rename_variables(self, old_indices: NDArray[np.intp], new_indices: NDArray[np.intp]) -> "Dnnf":
        """Map the variables at `old_indices` to `new_indices`, and drop the labels of all other variables."""
        variables = np.abs(self.labels)
        variable_map = np.zeros(max(variables.max(initial=0), old_indices.max(initial=0) + 1) + 1, np.int64)
        variable_map[old_indices + 1] = new_indices + 1
        labels = variable_map[variables] * np.sign(self.labels)
        return replace(self, label_edges=self.label_edges[labels != 0], labels=labels[labels != 0])

    def compute_label_starts(self) -> Integers:
        return np.append(0, np.bincount(self.label_edges, minlength=len(self.sources)).cumsum())

    def compute_weighted_count(self, probabilities: Floats) -> WeightedCount:
        # Lazy import: listing engines must not load Numba.
        from portfolio.solvers.dnnf.passes import compute_masses

        mantissa, exponent, edge_probabilities = compute_masses(
            self.conjunctions,
            self.root,
            self.sources,
            self.targets,
            self.compute_label_starts(),
            self.labels,
            probabilities,
        )
        return WeightedCount(Fraction(mantissa) * Fraction(2) ** exponent, edge_probabilities)

    def compute_marginals(self, problem: Counting) -> Floats:
        from portfolio.solvers.dnnf.passes import compute_flows

        probabilities = problem.chances()
        flows = compute_flows(
            len(self.conjunctions),
            self.root,
            self.sources,
            self.targets,
            self.compute_weighted_count(probabilities).edge_probabilities,
        )
        true_mass, false_mass = (
            np.bincount(sign * self.labels[mask] - 1, flows[self.label_edges[mask]], len(problem.counted))
            for sign, mask in ((1, self.labels > 0), (-1, self.labels < 0))
        )
        free_mass = 1 - true_mass - false_mass
        return np.asarray(true_mass + free_mass * (free_mass > _ROUNDING_TOLERANCE) * probabilities[0]).clip(
            0, 1
        )
